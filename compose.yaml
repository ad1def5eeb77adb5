# This file has not been run: only its syntax has been checked. It needs Compose 2.23.1 or later.
#
# A small fleet on one host: PostgreSQL, SeaweedFS's S3, and two Untaken nodes.
#
#   printf 'POSTGRES_PASSWORD=%s\nS3_SECRET=%s\n' "$(openssl rand -hex 24)" "$(openssl rand -hex 24)" > .env
#   docker compose run --rm node-1 token create --scope admin    # makes the key, and prints the first token
#   docker compose up --detach
#
# The nodes answer at http://127.0.0.1:4318 and http://127.0.0.1:4328, without TLS. Back up the volume `keys` apart
# from the other two: a lost key cannot be replaced.
name: untaken

x-node: &node
  build: .
  environment:
    UNTAKEN_CONFIG: /etc/untaken.toml
    PGPASSWORD: &postgres-password ${POSTGRES_PASSWORD:?set it in .env}
    AWS_ACCESS_KEY_ID: untaken
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in .env}
  configs:
    - { source: untaken, target: /etc/untaken.toml }
  # Every node needs the same key. Each has its own /data, which holds nothing to keep.
  volumes:
    - keys:/keys
  depends_on:
    postgres: { condition: service_healthy }
    buckets: { condition: service_completed_successfully }
  restart: unless-stopped
  stop_grace_period: 1m

services:
  node-1:
    <<: *node
    ports: ["127.0.0.1:4318:4318", "127.0.0.1:4317:4317"]

  node-2:
    <<: *node
    ports: ["127.0.0.1:4328:4318", "127.0.0.1:4327:4317"]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: untaken
      POSTGRES_PASSWORD: *postgres-password
    volumes:
      - catalog:/var/lib/postgresql/data
    healthcheck:
      # By TCP, because the server that sets up a new database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=untaken]
      interval: 2s
      retries: 30
    restart: unless-stopped

  s3:
    image: &seaweedfs chrislusf/seaweedfs:4.18
    # Only S3 asks for credentials, so the master, the volume server and the filer stay on loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=200
      - -volume.preStopSeconds=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -s3.config=/etc/s3.json
    configs:
      - { source: s3, target: /etc/s3.json }
    volumes:
      - objects:/data
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 30
    restart: unless-stopped
    stop_grace_period: 1m

  # A bucket is a folder of the filer's. The nodes' own credentials cannot make one.
  buckets:
    image: *seaweedfs
    network_mode: service:s3
    entrypoint: [sh, -ec]
    command:
      - |
        for name in tables payloads cold; do
          url=http://127.0.0.1:8888/buckets/$$name/
          curl --fail --silent --output /dev/null "$$url" || curl --fail --silent --show-error --request POST "$$url"
        done
    depends_on:
      s3: { condition: service_healthy }

configs:
  untaken:
    content: |
      key_file = "/keys/key"

      [fleet]
      catalog = "postgres://untaken@postgres/untaken?sslmode=disable"
      endpoint = "http://s3:8333"
      objects = "s3://tables"
      payloads = "s3://payloads"
      cold = "s3://cold"
  s3:
    content: |
      {"identities": [{
        "name": "untaken",
        "credentials": [{"accessKey": "untaken", "secretKey": "${S3_SECRET:?set it in .env}"}],
        "actions": ["Read", "Write", "List"]
      }]}

volumes:
  catalog:
  keys:
  objects:
