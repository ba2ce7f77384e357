x-logging: &logging
  driver: json-file
  options: {max-size: 10m, max-file: "3"}
x-env: &env
  RAILS_ENV: development
x-app: &app
  build: {context: ., target: dev}
  env_file: .env
  logging: *logging
  tty: true
  stdin_open: true
services:
  web:
    <<: *app
    environment:
      <<: *env
      PORT: 3000
  worker:
    command: >
      bundle exec
      sidekiq
    tty: false
    <<: [*app]
