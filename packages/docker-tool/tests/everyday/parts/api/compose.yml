services:
  api:
    build: .
    env_file: settings
    hostname: ${HOST:-none}-${STAGE}
    volumes: ["./data:/data"]
