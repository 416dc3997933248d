# Alerting rules for a Prometheus that scrapes `streampr monitor --serve` as the job "streampr".
# The monitor has already weighed the evidence, so these pass its verdicts on and watch the monitor.
groups:
  - name: streampr
    rules:
      - alert: ModelAlertFiring
        expr: streampr_alert_firing == 1
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.rule }} is firing {{- with $labels.model }} for {{ . }}{{ end }} {{- with $labels.segment }} in {{ . }}{{ end }}"

      # Small segments are often undecided, so this looks at all rows only.
      - alert: ModelAlertUndecided
        expr: streampr_alert_undecided{segment=""} == 1
        for: 1d
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.rule }} has had too little to go by for a day"

      - alert: ModelMonitorDown
        expr: up{job="streampr"} == 0 or absent(up{job="streampr"})
        for: 5m
        labels:
          severity: page
        annotations:
          summary: The model monitor does not answer

      - alert: ModelMonitorStuck
        expr: time() - streampr_updated_timestamp_seconds > 600
        labels:
          severity: page
        annotations:
          summary: The model monitor has published nothing for ten minutes

      - alert: ModelMonitorFallingBehind
        expr: streampr_lag_messages > 100000 and deriv(streampr_lag_messages[15m]) > 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "The model monitor reads {{ $labels.source }} more slowly than they come"
