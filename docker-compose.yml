# `docker compose up` serves http://localhost:8000/mcp. Settings come from .env and config/toolgate.toml.
# `docker compose --profile replicas up balancer` serves http://localhost:8001/mcp from two replicas, with Redis
# and PostgreSQL. Give those a TOOLGATE__SERVER__STATE_SECRET and a TOOLGATE__STORE__SECRET in .env.
services:
  gateway: &gateway
    build:
      context: .
      target: ${IMAGE_TARGET:-minimal}
    init: true
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    env_file:
      - path: .env
        required: false
    environment: &listening
      TOOLGATE__SERVER__HOST: 0.0.0.0
      TOOLGATE__SERVER__PORT: "8000"
      TOOLGATE__SERVER__TRANSPORT: http
      # Docker's own networks. The gateway publishes no port, so only the proxy can reach it.
      TOOLGATE__SERVER__TRUSTED_PROXIES: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
    volumes:
      - ./config:/app/config:ro
      - ./data/inbox:/app/data/inbox:ro
      - state:/state
    # Longer than server.shutdown_delay_secs and server.shutdown_grace_secs together.
    stop_grace_period: 40s

  proxy: &proxy
    image: docker.io/library/caddy:2-alpine
    restart: unless-stopped
    depends_on:
      gateway: { condition: service_healthy }
    ports:
      - "127.0.0.1:${PORT:-8000}:8000"
    environment:
      PROXY_PREFIX: ${PROXY_PREFIX:-}
    volumes:
      - ./config/Caddyfile:/etc/caddy/Caddyfile:ro
    stop_grace_period: 40s

  replica-a: &replica
    <<: *gateway
    profiles: [replicas]
    depends_on:
      redis: { condition: service_started }
      postgres: { condition: service_healthy }
    environment: &sharing
      <<: *listening
      TOOLGATE__SERVER__REPLICA_NAME: a
      TOOLGATE__SERVER__REPLICA_URL: http://replica-a:8000
      TOOLGATE__SERVER__SHUTDOWN_DELAY_SECS: "5"
      TOOLGATE__RATE_LIMIT__REDIS_URL: redis://redis:6379
      # PostgreSQL needs the secret. Without one, the replicas share the SQLite file in the state volume.
      TOOLGATE__STORE__URL: ${TOOLGATE__STORE__URL:-${TOOLGATE__STORE__SECRET:+postgres://toolgate:${POSTGRES_PASSWORD:-only-on-this-network}@postgres/toolgate}}

  replica-b:
    <<: *replica
    environment:
      <<: *sharing
      TOOLGATE__SERVER__REPLICA_NAME: b
      TOOLGATE__SERVER__REPLICA_URL: http://replica-b:8000

  redis:
    image: docker.io/library/redis:7-alpine
    profiles: [replicas]
    restart: unless-stopped
    # It holds only counts that expire within a minute.
    command: ["redis-server", "--save", ""]

  postgres:
    image: docker.io/library/postgres:17-alpine
    profiles: [replicas]
    restart: unless-stopped
    environment:
      POSTGRES_USER: toolgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-only-on-this-network}
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "toolgate"]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql/data

  balancer:
    <<: *proxy
    profiles: [replicas]
    depends_on:
      replica-a: { condition: service_healthy }
      replica-b: { condition: service_healthy }
    ports:
      - "127.0.0.1:8001:8000"
    volumes:
      - ./config/Caddyfile.replicas:/etc/caddy/Caddyfile:ro

volumes:
  state:
  postgres:
