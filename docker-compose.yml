# chainslo on a ClickHouse server. No secret has a default: docs/operations.md shows how to make .env.
name: chainslo

services:
  clickhouse:
    image: clickhouse/clickhouse-server:26.11.2.4
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: chainslo
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it in .env, with openssl rand -hex 32}
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./deploy/clickhouse.xml:/etc/clickhouse-server/config.d/chainslo.xml:ro
    ulimits:
      nofile: 262144
    healthcheck:
      # Newer images have no shell or wget. The client reads the two variables above.
      test: [CMD, clickhouse-client, --host, 127.0.0.1, --query, SELECT 1]
      interval: 5s
      timeout: 5s
      retries: 12
      start_period: 30s
    stop_grace_period: 1m
    logging: &logging
      driver: local
      options: {max-size: 20m, max-file: "3"}

  chainslo:
    build: .
    restart: unless-stopped
    depends_on:
      clickhouse: {condition: service_healthy}
    # So that the config can name any other secret in it, such as a receiver's.
    env_file:
      - {path: .env, required: false}
    environment:
      CHAINSLO_CLICKHOUSE_URL: http://chainslo:${CLICKHOUSE_PASSWORD}@clickhouse:8123/chainslo
      CHAINSLO_CONFIG: /etc/chainslo/chainslo.yaml
      INGEST_TOKEN: ${INGEST_TOKEN:?set it in .env, with openssl rand -hex 32}
      READ_TOKEN: ${READ_TOKEN:?set it in .env, with openssl rand -hex 32}
      ADMIN_TOKEN: ${ADMIN_TOKEN:?set it in .env, with openssl rand -hex 32}
    ports:
      - ${CHAINSLO_BIND:-127.0.0.1}:4317:4317
      - ${CHAINSLO_BIND:-127.0.0.1}:4318:4318
    volumes:
      - chainslo:/var/lib/chainslo
      # The folder, since a mounted file stops following edits once an editor replaces it.
      - ./deploy:/etc/chainslo:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    logging: *logging

volumes:
  clickhouse:
  chainslo:
