services:
  app:
    image: app
    env_file:
      - .env
      - {path: ".env.${STAGE}", required: false}
      - {path: parts/api/settings, format: raw}
    label_file: parts/api/settings
    labels:
      traefik.http.routers.app.rule: Host(`app.localhost`)
    post_start: [{command: chown -R 1000 /data, user: root}]
