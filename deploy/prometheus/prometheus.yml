global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each store: the dashboard and the alerts take the gateways of a job to share one.
  - job_name: spendgate
    static_configs:
      - targets: ["gateway-1:9464", "gateway-2:9464"]
