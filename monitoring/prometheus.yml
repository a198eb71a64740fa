# prometheus --config.file=monitoring/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  # A run lasts seconds. Up to 5s, emulab_queue_recent_peak_bytes misses no burst.
  scrape_interval: 1s
  evaluation_interval: 1s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: emulab
    static_configs:
      - targets: ["127.0.0.1:9464"]   # emulab run --metrics 9464
