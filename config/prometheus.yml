global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: winnow
    static_configs:
      - targets: ["127.0.0.1:9379"]
    # For a server with metrics-token:
    # authorization:
    #   credentials_file: /run/secrets/winnow-metrics-token
