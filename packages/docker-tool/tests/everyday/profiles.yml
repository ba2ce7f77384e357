services:
  app: {image: nginx}
  adminer:
    image: adminer
    profiles: [tools]
  monitor:
    image: cadvisor
    profiles: [monitoring]
    privileged: true
