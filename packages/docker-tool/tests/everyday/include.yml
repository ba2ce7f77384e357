include:
  - path: ${PARTS:-parts}/api/compose.yml
    env_file: parts/api/settings
  - profiles.yml
services:
  proxy:
    image: caddy
    depends_on: [api]
