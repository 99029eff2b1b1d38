# The agent shares a network with Belay and with nothing else. To start:
#
#   for name in APP_PASSWORD POSTGRES_PASSWORD MINIO_PASSWORD BELAY_OPERATOR_TOKEN; do
#     echo "$name=$(openssl rand -hex 24)"
#   done > .env
#   docker compose up --detach --wait
#   docker compose exec -T belay belay run start | sed -n 's/127\.0\.0\.1/172.30.74.74/; s/^export //p' > agent.env
#   docker compose run --rm agent
#   docker compose exec belay belay undo RUN
#
# The `agent` service is psql: give it your own image and command. An agent that calls a hosted model also needs a proxy on
# the `agents` network that allows only that host. MINIO_IMAGE replaces the MinIO image, which gets no further releases.
name: belay

services:
  belay:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 1m
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      BELAY_GATE: guarantee
      BELAY_BACKEND_URL: postgresql://app:${APP_PASSWORD:?set it in .env}@postgres/app
      BELAY_ADMIN_URL: postgresql://postgres:${POSTGRES_PASSWORD:?set it in .env}@postgres/app
      BELAY_S3_ENDPOINT: http://minio:9000
      BELAY_S3_VAULT: belay-vault
      BELAY_S3_ACCESS_KEY_ID: belay
      BELAY_S3_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?set it in .env}
      BELAY_OPERATOR_TOKEN: ${BELAY_OPERATOR_TOKEN:?set it in .env}
    ports: ["127.0.0.1:7480:7480"]
    volumes: ["belay:/var/lib/belay"]
    networks:
      # Given an address and not a name, S3 clients put the bucket in the path, which needs no wildcard DNS.
      agents: { ipv4_address: 172.30.74.74 }
      data: {}
      operators: {}
    depends_on:
      postgres: { condition: service_healthy }
      minio: { condition: service_healthy }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      APP_PASSWORD: ${APP_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/postgres-init.sql:/docker-entrypoint-initdb.d/app.sql:ro
    networks: [data]
    healthcheck:
      # Over TCP, since the server that runs the first-start script listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 30

  minio:
    image: ${MINIO_IMAGE:-quay.io/minio/minio:RELEASE.2025-04-22T22-12-26Z}
    command: [server, /data]
    restart: unless-stopped
    environment:
      MINIO_ROOT_USER: belay
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?set it in .env}
    volumes: ["minio:/data"]
    networks: [data]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [operator_token]
    volumes:
      - prometheus:/prometheus
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
    networks: [operators]

  # Stands in for your agent: this image has psql.
  agent:
    image: ${AGENT_IMAGE:-postgres:17}
    command: [psql]
    profiles: [agent]
    user: nobody
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    env_file: [{ path: agent.env, required: false }]
    networks: [agents]
    depends_on:
      belay: { condition: service_healthy }

networks:
  agents:
    internal: true
    # An internal network alone would still reach the host, through the bridge's own address.
    driver_opts: { com.docker.network.bridge.gateway_mode_ipv4: isolated }
    ipam: { config: [{ subnet: 172.30.74.0/24 }] }
  data: { internal: true }
  operators: {}

secrets:
  operator_token: { environment: BELAY_OPERATOR_TOKEN }

volumes: { belay: {}, postgres: {}, minio: {}, prometheus: {} }
