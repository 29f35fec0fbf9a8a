# This has never been run: see docs/install.md.
#
#   POSTGRES_PASSWORD=letters-and-digits DISCORD_BOT_TOKEN=... OWNER=your-discord-id WORKSPACE=~/code/my-project \
#     docker compose -f deploy/compose.yaml up
name: threadbound

services:
  gateway:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      DISCORD_BOT_TOKEN: ${DISCORD_BOT_TOKEN:?}
      THREADBOUND_CONFIG: /etc/threadbound/config.toml
      THREADBOUND_DATABASE_URL: postgres://threadbound:${POSTGRES_PASSWORD:?}@postgres/threadbound?sslmode=disable
    configs:
      - source: config
        target: /etc/threadbound/config.toml
    volumes:
      # Agents store their credentials and history here.
      - home:/home/agent
      # It must be writable by user 1000.
      - ${WORKSPACE:?}:/work

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: threadbound
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, threadbound]
      interval: 2s
      retries: 30
    volumes:
      - database:/var/lib/postgresql/data

configs:
  config:
    content: |
      acp.controlPlane.store = "postgres"
      acp.controlPlane.node = "compose"
      acp.defaultCwd = "/work"
      channels.discord.allowFrom = ["${OWNER:?}"]

volumes:
  database:
  home:
