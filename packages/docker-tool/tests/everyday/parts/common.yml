services:
  app:
    extends: {file: api/compose.yml, service: api}
    ports: ["8080:80"]
    labels: [tier=app]
    volumes: ["../src:/src"]
