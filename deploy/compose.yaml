# notahuman on one machine, with its stores, behind Caddy. docs/one-machine.md has the steps.
name: notahuman

x-long-running: &long-running
  restart: unless-stopped
  # Unlike the default driver, this one rotates its files.
  logging: { driver: local }

x-server: &server
  image: notahuman-server:local
  pull_policy: never
  env_file: .env
  environment:
    NOTAHUMAN_DATABASE_URL: postgres://notahuman:${DATABASE_PASSWORD:?see docs/one-machine.md}@postgres/notahuman
    NOTAHUMAN_REDIS_URL: redis://:${REDIS_PASSWORD:?see docs/one-machine.md}@redis:6379
    NOTAHUMAN_NATS_URL: nats://notahuman:${NATS_PASSWORD:?see docs/one-machine.md}@nats:4222
    NOTAHUMAN_KEYS_FILE: /keys/keys.json
    NOTAHUMAN_TRUSTED_PROXIES: &proxy-network 172.30.80.0/28
  volumes: [keys:/keys]
  networks: [proxy, stores]
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

services:
  caddy:
    <<: *long-running
    image: caddy:2
    ports: ["80:80", "443:443", "443:443/udp"]
    environment:
      NOTAHUMAN_PUBLIC_URL: ${NOTAHUMAN_PUBLIC_URL:?see docs/one-machine.md}
      UPSTREAM: server:8080
    volumes: [./Caddyfile:/etc/caddy/Caddyfile:ro, certificates:/data]
    networks: [proxy]

  server:
    <<: [*server, *long-running]
    build: ..
    command: [serve, all]
    stop_grace_period: 20s
    ulimits: { nofile: 65536 }
    depends_on:
      keys: { condition: service_completed_successfully }
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_started }
      nats: { condition: service_started }

  migrate:
    <<: *server
    command: [migrate]
    depends_on:
      postgres: { condition: service_healthy }

  keys:
    <<: *server
    command: [keys, init]
    depends_on:
      keys-folder: { condition: service_completed_successfully }

  # A new volume is root's, and the server's image has neither root nor a shell.
  keys-folder:
    image: &redis redis:7.4-alpine
    entrypoint: [chown, "65532:65532", /keys]
    volumes: [keys:/keys]
    network_mode: none

  postgres:
    <<: *long-running
    image: postgres:17-bookworm
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/one-machine.md}
    configs: [{ source: postgres, target: /docker-entrypoint-initdb.d/notahuman.sql }]
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [stores]
    shm_size: 256mb
    # Over TCP, which is closed while a new database is being set up.
    healthcheck: { test: [CMD, pg_isready, --host, 127.0.0.1], interval: 5s, start_period: 60s }

  redis:
    <<: *long-running
    image: *redis
    command: [redis-server, /etc/redis.conf]
    configs: [{ source: redis, target: /etc/redis.conf }]
    volumes: [../shared/dev-stores/src/redis.conf:/etc/redis-common.conf:ro, redis:/data]
    networks: [stores]

  nats:
    <<: *long-running
    image: nats:2.12-alpine
    command: [nats-server, --config, /etc/nats.conf]
    configs: [{ source: nats, target: /etc/nats.conf }]
    volumes: [nats:/data]
    networks: [stores]

configs:
  postgres:
    content: |
      create role notahuman login password '${DATABASE_PASSWORD}';
      create database notahuman owner notahuman;
  redis:
    content: |
      include /etc/redis-common.conf
      maxmemory ${REDIS_MAXMEMORY:-1gb}
      requirepass ${REDIS_PASSWORD}
  nats:
    content: |
      jetstream { store_dir: /data }
      authorization { user: notahuman, password: "${NATS_PASSWORD}" }

networks:
  proxy:
    ipam: { config: [{ subnet: *proxy-network }] }
  stores:
    internal: true

volumes:
  certificates:
  keys:
  nats:
  postgres:
  redis:
