# Put SPELLBOOK_URL, POSTGRES_PASSWORD and your connections' secrets in deploy/.env, with any DBT
# and EXTRAS for the Dockerfile. Then:
#   docker compose --file deploy/compose.yaml up --detach --build
name: spellbook

x-spellbook: &spellbook
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args: {DBT: "${DBT:-}", EXTRAS: "${EXTRAS:-}"}
  env_file: [{path: .env, required: false}]
  environment:
    SPELLBOOK_URL: ${SPELLBOOK_URL:?Set it to the address that people open}
    DATABASE_URL: postgresql://spellbook@postgres/spellbook
    PGPASSWORD: ${POSTGRES_PASSWORD:?Choose one}
    REDIS_URL: redis://redis
    # The port is published on loopback alone, so whoever reaches it is your proxy.
    FORWARDED_ALLOW_IPS: 172.16.0.0/12,192.168.0.0/16
  volumes:
    - home:/var/lib/spellbook
    # Your dbt project, with its profiles.yml. Without a GitHub connection, user 999 must be able
    # to write to its .git, where a fix gets its branch.
    # - /srv/analytics:/srv/analytics
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 30s
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  migrate:
    <<: *spellbook
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
  web:
    <<: *spellbook
    command: [web, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz?only=database')"]
      start_period: 30s
  worker-quick:
    <<: *spellbook
    command: [worker, quick]
  worker-slow:
    <<: *spellbook
    # Restarting it ends any dbt Core job that it has started, so pull the stop and let those end.
    command: [worker, slow]
  scheduler:
    <<: *spellbook
    command: [scheduler]

  postgres:
    # It takes 100 connections. Raise max_connections before adding a web process or a worker.
    image: postgres:17
    shm_size: 256mb
    environment:
      POSTGRES_USER: spellbook
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose one}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30
    restart: unless-stopped
  redis:
    image: valkey/valkey:8
    # It holds only nudges, so it saves nothing.
    command: [valkey-server, --save, ""]
    restart: unless-stopped

volumes:
  home:
  postgres:
