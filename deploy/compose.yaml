# Production mode on one host. Settings go in deploy/.env: see docs/deployment.md.
name: hitl-review

x-hitl: &hitl
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  env_file:
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgres://hitl@postgres/hitl
    # Apart from the URL, so that it needs no percent-encoding.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    REDIS_URL: redis://redis:6379/0
    HITL_SECRET_KEY: ${HITL_SECRET_KEY:?Set it in deploy/.env}
    HITL_ENCRYPTION_KEY: ${HITL_ENCRYPTION_KEY:?Set it in deploy/.env}
  volumes:
    - ${HITL_PROJECT:-./project}:/project:ro
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  web:
    <<: *hitl
    ports:
      - 127.0.0.1:8000:8000
    stop_grace_period: 35s

  worker:
    <<: *hitl
    command: [worker]
    healthcheck:
      # The worker touches this file after each heartbeat that it has stored.
      test: [CMD-SHELL, "find /data/heartbeat -mmin -1 | grep -q ."]
      interval: 10s
      start_period: 60s
    # A tool that is cut off may leave an unknown outcome, so give it time to finish.
    stop_grace_period: 5m

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: hitl
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which stays closed while the image sets up a new database.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hitl]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

  redis:
    image: redis:7
    # Nothing in Redis needs to survive a restart.
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
    restart: unless-stopped

volumes:
  postgres:
