name: tiers
services:
  proxy:
    image: nginx
    networks: {front: {ipv4_address: 172.28.0.10}, back: {aliases: [gateway]}}
    extra_hosts: ["host.docker.internal:host-gateway"]
    dns: [192.0.2.1]
  sidecar:
    image: envoy
    network_mode: service:proxy
    pid: service:proxy
networks:
  front:
    driver: bridge
    driver_opts: {com.docker.network.driver.mtu: 1400}
    ipam: {config: [{subnet: 172.28.0.0/16}]}
  back: {internal: true}
