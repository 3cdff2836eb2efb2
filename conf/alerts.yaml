# Example Prometheus alerts for a scrape job named "kume". Adjust the thresholds to your services.
groups:
  - name: kume
    rules:
      - alert: KumeUnreachable
        expr: up{job="kume"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The supervisor at {{ $labels.instance }} does not answer; its workers may be unsupervised"
      - alert: KumeServiceNotReady
        expr: kume_service_ready == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.service }} is not ready; `supervisor status` says why"
      - alert: KumeConnectionsWaiting
        expr: kume_listener_queue_length > 50
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} connections wait for a worker of {{ $labels.service }}"
      - alert: KumeServiceUnstable
        expr: kume_service_unstable == 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.service }} keeps failing; `supervisor status` says why"
      - alert: KumeManyServerErrors
        expr: rate(kume_http_errors_total[5m]) > 0.05 * rate(kume_http_responses_total[5m])
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.service }} answers over 5% of its requests with a 5xx"
      - alert: KumeServiceNotAsConfigured
        expr: kume_service_as_configured == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.service }} is not as its configuration asks"
      - alert: KumeWorkersKeepFailing
        expr: sum without (reason) (increase(kume_restarts_total{reason!="exit"}[10m])) > 5
        labels: {severity: ticket}
        annotations:
          summary: "Workers of {{ $labels.service }} keep being replaced; see `supervisor events`"
      - alert: KumeRolloutFailed
        expr: increase(kume_rollouts_total{outcome="failed"}[15m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "A rollout of {{ $labels.service }} failed"
      - alert: KumeWorkersBlocked
        expr: avg_over_time(kume_workers_blocked[5m]) > 0.5
        labels: {severity: ticket}
        annotations:
          summary: "An event loop of {{ $labels.service }} is blocked much of the time"
      - alert: KumeLogLinesDropped
        expr: increase(kume_log_lines_dropped_total{destination="file"}[5m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Log lines of {{ $labels.service }} cannot be written; the disk may be full"
