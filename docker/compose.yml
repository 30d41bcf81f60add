# Winnow with Prometheus and Grafana, on this machine's loopback. In this folder:
#   export WINNOW_PASSWORD=... WINNOW_TOKEN=... GRAFANA_PASSWORD=...
#   docker compose up
services:
  winnow:
    build: {context: .., dockerfile: docker/Dockerfile}
    image: winnow
    environment:
      WINNOW_BIND: 0.0.0.0
      WINNOW_METRICS_BIND: 0.0.0.0
      WINNOW_REQUIREPASS_FILE: /run/secrets/winnow-password
      WINNOW_METRICS_TOKEN_FILE: /run/secrets/winnow-token
    secrets: [winnow-password, winnow-token]
    ports: ["127.0.0.1:6379:6379", "127.0.0.1:9379:9379"]
    volumes: ["winnow-data:/data"]

  prometheus:
    image: docker.io/prom/prometheus:v2.53.0
    secrets: [winnow-token]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../config/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: docker.io/grafana/grafana:11.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set a password for Grafana's admin}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/winnow.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/winnow.yml:ro
      - ../config/grafana-dashboard.json:/etc/grafana/dashboards/winnow.json:ro

secrets:
  winnow-password: {environment: WINNOW_PASSWORD}
  winnow-token: {environment: WINNOW_TOKEN}

volumes:
  winnow-data:
