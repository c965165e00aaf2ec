# `docker compose up` serves http://localhost:8000/mcp. Settings come from .env and config/toolgate.toml.
services:
  gateway:
    build: .
    image: toolgate
    init: true
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    env_file:
      - path: .env
        required: false
    environment:
      TOOLGATE__SERVER__HOST: 0.0.0.0
      TOOLGATE__SERVER__PORT: "8000"
      TOOLGATE__SERVER__TRANSPORT: http
      # Docker's own networks. The gateway publishes no port, so only the proxy can reach it.
      TOOLGATE__SERVER__TRUSTED_PROXIES: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
    volumes:
      - ./config:/app/config:ro
      - ./data/inbox:/app/data/inbox:ro
    # Longer than server.shutdown_delay_secs and server.shutdown_grace_secs together.
    stop_grace_period: 40s

  proxy:
    image: docker.io/library/caddy:2-alpine
    restart: unless-stopped
    depends_on:
      gateway:
        condition: service_healthy
    ports:
      - "127.0.0.1:${PORT:-8000}:8000"
    environment:
      PROXY_PREFIX: ${PROXY_PREFIX:-}
    volumes:
      - ./config/Caddyfile:/etc/caddy/Caddyfile:ro
    stop_grace_period: 40s
