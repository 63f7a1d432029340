# The config of the image and of docker-compose.yml. docs/configuration.md lists every key.
auth:
  ingest_token: ${INGEST_TOKEN}
  read_token: ${READ_TOKEN}
  admin_token: ${ADMIN_TOKEN}
