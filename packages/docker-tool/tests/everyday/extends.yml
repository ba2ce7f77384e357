services:
  web:
    extends: {file: parts/common.yml, service: app}
    ports: !override ["80:80"]
    labels: !reset
  worker:
    extends: web
    ports: !reset []
