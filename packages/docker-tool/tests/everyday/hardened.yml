services:
  api:
    image: api
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: [/run]
    volumes: [{type: tmpfs, target: /tmp, tmpfs: {size: 64m}}, "scratch:/scratch"]
    deploy:
      replicas: 2
      resources: {limits: {cpus: "0.5", memory: 256M, pids: 100}, reservations: {memory: 64M}}
      restart_policy: {condition: on-failure, max_attempts: 3}
volumes:
  scratch:
    driver_opts: {type: tmpfs, device: tmpfs, o: "size=100m,uid=1000"}
