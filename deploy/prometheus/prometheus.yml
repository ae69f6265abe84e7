# Scrapes the cluster of docs/operations/deploy.md. The rules expect the job's name.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: logd
    scrape_interval: 15s
    scheme: https
    tls_config: {ca_file: ca.crt}
    authorization: {credentials_file: prometheus.token}
    static_configs:
      - targets: ["10.0.0.1:7400", "10.0.0.2:7400", "10.0.0.3:7400"]
