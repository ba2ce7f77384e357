services:
  base:
    build:
      dockerfile_inline: |
        FROM alpine
        ARG VERSION
        RUN echo $${VERSION}
  api:
    image: registry.example/team/api:${STAGE}
    pull_policy: build
    build:
      context: ./parts/api
      dockerfile: ../../docker/api.Dockerfile
      args: [VERSION=1]
      additional_contexts: {base: "service:base", shared: ./parts, os: "docker-image://alpine"}
      cache_from: ["registry.example/team/api:latest", "type=registry,ref=registry.example/cache"]
      cache_to: [type=inline]
