version: "3.8"
services:
  wordpress:
    image: wordpress
    container_name: blog
    links: [db]
    ports:
      - 8080:80
      - 22:22
    volumes: ["site:/var/www/html", "./theme:/var/www/html/wp-content/themes/mine:cached"]
  db:
    image: mariadb:11
    expose: [3306]
    environment: {MARIADB_RANDOM_ROOT: yes, UMASK: 0640, VERSION: 1.10, EMPTY: }
volumes:
  site: {driver: local}
