# A primary, two replicas and three Sentinels, which know the group as "winnow". In this folder:
#   export WINNOW_PASSWORD=...
#   docker compose -f group.yml up
# Sentinel hands out the addresses below, so a client must be on this network. The password is the
# Sentinels' too, and must need no quotes.
name: winnow-group

x-server: &server
  build: {context: .., dockerfile: docker/Dockerfile}
  image: winnow
  secrets: [winnow-password]
  restart: unless-stopped
  environment:
    WINNOW_BIND: 0.0.0.0
    WINNOW_REQUIREPASS_FILE: /run/secrets/winnow-password

x-sentinel: &sentinel
  image: docker.io/library/redis:8
  secrets: [winnow-password]
  restart: unless-stopped
  # Sentinel keeps what it learns in its config file.
  command:
    - sh
    - -c
    - |
      password=$$(cat /run/secrets/winnow-password)
      [ -e /data/sentinel.conf ] || cat >/data/sentinel.conf <<CONFIG
      requirepass $$password
      sentinel monitor winnow 172.30.79.11 6379 2
      sentinel auth-pass winnow $$password
      sentinel down-after-milliseconds winnow 3000
      sentinel failover-timeout winnow 10000
      CONFIG
      exec redis-sentinel /data/sentinel.conf

services:
  server-1:
    <<: *server
    volumes: ["server-1:/data"]
    networks: {default: {ipv4_address: 172.30.79.11}}
  server-2:
    <<: *server
    command: [--replicaof, "172.30.79.11:6379"]
    volumes: ["server-2:/data"]
    networks: {default: {ipv4_address: 172.30.79.12}}
  server-3:
    <<: *server
    command: [--replicaof, "172.30.79.11:6379"]
    volumes: ["server-3:/data"]
    networks: {default: {ipv4_address: 172.30.79.13}}
  sentinel-1:
    <<: *sentinel
    volumes: ["sentinel-1:/data"]
    networks: {default: {ipv4_address: 172.30.79.21}}
  sentinel-2:
    <<: *sentinel
    volumes: ["sentinel-2:/data"]
    networks: {default: {ipv4_address: 172.30.79.22}}
  sentinel-3:
    <<: *sentinel
    volumes: ["sentinel-3:/data"]
    networks: {default: {ipv4_address: 172.30.79.23}}

networks:
  default:
    ipam: {config: [{subnet: 172.30.79.0/24, ip_range: 172.30.79.128/25}]}

secrets:
  winnow-password: {environment: WINNOW_PASSWORD}

volumes: {server-1: {}, server-2: {}, server-3: {}, sentinel-1: {}, sentinel-2: {}, sentinel-3: {}}
