# Two gateways that share one Redis, with Prometheus and Grafana. See docs/scaling.md.
#
#   export BRAVE_API_KEY=... AGENT_KEY=$(openssl rand -hex 24)
#   export SPENDGATE_ADMIN_TOKEN=$(openssl rand -hex 24) REDIS_PASSWORD=$(openssl rand -hex 24)
#   docker compose -f deploy/compose.yaml up --build
#
# Agents call 127.0.0.1:8080 or :8081. Grafana is at http://127.0.0.1:3000, as admin with the admin token.

name: spendgate

x-gateway: &gateway
  build: ..
  command: [serve, /etc/spendgate/app.yaml]
  environment:
    SPENDGATE_STORE: redis://:${REDIS_PASSWORD:?set REDIS_PASSWORD}@redis:6379
    SPENDGATE_ADMIN_TOKEN: ${SPENDGATE_ADMIN_TOKEN:?set SPENDGATE_ADMIN_TOKEN}
    BRAVE_API_KEY: ${BRAVE_API_KEY:?set BRAVE_API_KEY}
    AGENT_KEY: ${AGENT_KEY:?set AGENT_KEY}
  volumes:
    # A directory, since a mounted file keeps its old contents when an editor replaces it.
    - ./kubernetes/policy:/etc/spendgate:ro
  depends_on:
    redis:
      condition: service_healthy
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  # Longer than gateway.drain_timeout.
  stop_grace_period: 40s

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9464:9464"]

  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:9465:9464"]

  redis:
    image: redis:7-alpine
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --maxmemory
      - 1gb
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?set REDIS_PASSWORD}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set REDIS_PASSWORD}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      start_period: 1m
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${SPENDGATE_ADMIN_TOKEN:?set SPENDGATE_ADMIN_TOKEN}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/spendgate.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/spendgate.json:/var/lib/grafana/dashboards/spendgate.json:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  redis:
  prometheus:
