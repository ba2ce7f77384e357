services:
  vite:
    image: node:22-alpine
    user: "${UID:-1000}:${GID:-1000}"
    working_dir: /app
    init: true
    command: sh -c "npm ci && npm run dev -- --host"
    ports: [{target: 5173, published: "5173", host_ip: 127.0.0.1}, "9229-9230:9229-9230"]
    volumes: ["${PWD}:/app:z", /app/node_modules]
    develop:
      watch: [{action: sync, path: ./src, target: /app/src, ignore: [node_modules/]}]
