services:
  search:
    image: opensearchproject/opensearch:2
    platform: linux/amd64
    environment: [discovery.type=single-node, "OPENSEARCH_JAVA_OPTS=-Xms512m -Xmx512m"]
    ulimits: {memlock: {soft: -1, hard: -1}, nofile: 65536}
    mem_limit: 1g
    volumes: ["index:/usr/share/opensearch/data"]
  cache:
    image: redis:7
    sysctls: {net.core.somaxconn: 1024}
    stop_grace_period: 30s
volumes:
  index:
    driver_opts: {type: none, o: bind, device: "${PWD}/index"}
