# Scrapes a gateway that has `gateway.listen = "127.0.0.1:7400"`. The alerts and the dashboard expect this job's name.
rule_files:
  - prometheus-alerts.yml

scrape_configs:
  - job_name: threadbound
    scrape_interval: 15s
    authorization:
      credentials_file: threadbound-token
    static_configs:
      # The gateway accepts only an IP address or `localhost` as the host.
      - targets: ["127.0.0.1:7400"]
