services:
  api:
    image: node:22
    depends_on:
      db: {condition: service_healthy, restart: true}
      migrate: {condition: service_completed_successfully}
  migrate:
    image: node:22
    restart: no
    command: npm run migrate
  db:
    image: mysql:8
    healthcheck:
      test: ["CMD-SHELL", "mysqladmin ping -h $$HOSTNAME"]
      interval: 5s
      retries: 10
      start_period: 1m30s
