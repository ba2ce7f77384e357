services:
  db:
    image: postgres:17
    environment: {POSTGRES_PASSWORD_FILE: /run/secrets/db}
    secrets: [db, {source: api, target: api_key, mode: 0440}]
  app:
    build: {context: ., secrets: [api]}
secrets:
  db: {file: ./secrets/db.txt}
  api: {environment: DB_PASSWORD}
