# For `promtool test rules`. The attempts a and b have the same figures, but b is invalid.
rule_files: [../../monitoring/alerts.yml]
evaluation_interval: 1s
tests:
  - interval: 1s
    input_series:
      - {series: 'emulab_valid{started="a"}', values: 1 1}
      - {series: 'emulab_valid{started="b"}', values: 0 0}
      - {series: 'emulab_valid{started="c"}', values: 0 0}
      - {series: 'emulab_status{started="a", status="stalled"}', values: _ 1}
      - {series: 'emulab_status{started="c", status="discarded"}', values: 1 1}
      - {series: 'emulab_emulated_seconds{started="a"}', values: 0.001 0.002}
      - {series: 'emulab_emulated_seconds{started="b"}', values: 0.001 0.002}
      - {series: 'emulab_discards_total{started="a"}', values: 0 3}
      - {series: 'emulab_discards_total{started="b"}', values: 0 3}
      - {series: 'emulab_queue_recent_peak_bytes{started="a"}', values: 1000 3000000}
      - {series: 'emulab_queue_paused_seconds_total{started="a"}', values: 0.00001 0.0005}
      - {series: 'emulab_queue_paused_seconds_total{started="b"}', values: 0.00001 0.0005}
      - {series: 'emulab_data_packets_total{started="a"}', values: 0 1000}
      - {series: 'emulab_retransmitted_packets_total{started="a"}', values: 0 10}
      - {series: 'emulab_steps_total{started="a"}', values: 3 4}
      - {series: 'emulab_step_seconds_total{started="a"}', values: 3 7}
      - {series: 'emulab_worst_step_seconds{started="a"}', values: 1 4}
    promql_expr_test:
      - expr: count by (alertname, started) (ALERTS)
        eval_time: 0s
        exp_samples:
          - {labels: '{alertname="EmulabRunInvalid", started="b"}', value: 1}
      - expr: count by (alertname, started) (ALERTS)
        eval_time: 1s
        exp_samples:
          - {labels: '{alertname="EmulabRunInvalid", started="b"}', value: 1}
          - {labels: '{alertname="EmulabRunBroken", started="a"}', value: 1}
          - {labels: '{alertname="EmulabDiscards", started="a"}', value: 1}
          - {labels: '{alertname="EmulabRetransmissions", started="a"}', value: 1}
          - {labels: '{alertname="EmulabDeepQueue", started="a"}', value: 1}
          - {labels: '{alertname="EmulabPauseSpreading", started="a"}', value: 1}
          - {labels: '{alertname="EmulabSlowStep", started="a"}', value: 1}
