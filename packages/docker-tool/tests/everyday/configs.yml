services:
  proxy:
    image: nginx
    configs:
      - {source: site, target: /etc/nginx/conf.d/default.conf}
      - main
configs:
  main: {file: ./nginx.conf}
  site:
    content: |
      server {
        # ${STAGE}
        return 301 https://$$host;
      }
