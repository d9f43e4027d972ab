# Prometheus rules. The chart narrows each `namespace=~".*"` to its own namespace. docs/operations.md says what to do.
groups:
  - name: notahuman
    rules:
      - alert: NotahumanServiceDown
        expr: max by (namespace, service) (up{job="notahuman", namespace=~".*"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.service }} answers.
      - alert: NotahumanErrors
        expr: |
          sum by (namespace, service) (rate(notahuman_request_seconds_count{namespace=~".*", status=~"5.."}[5m]))
            / sum by (namespace, service) (rate(notahuman_request_seconds_count{namespace=~".*"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} fails {{ $value | humanizePercentage }} of its requests."
      - alert: NotahumanStoreFailing
        # Pods that are not ready get no requests, but their readiness probes count here.
        expr: sum by (namespace, store) (rate(notahuman_unavailable_total{namespace=~".*"}[2m])) > 0.1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Calls to {{ $labels.store }} are failing.
      - alert: NotahumanSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, route, le) (
            rate(notahuman_request_seconds_bucket{namespace=~".*", route=~"/api/v1/(challenges|verify|tokens/verify|siteverify)"}[5m])
          )) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One request in a hundred to {{ $labels.route }} takes over {{ $value | humanizeDuration }}.
      - alert: NotahumanOutboxGrowing
        expr: max by (namespace) (notahuman_outbox_events{namespace=~".*"}) > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} events are waiting in Redis for NATS."
      - alert: NotahumanProjectionBehind
        expr: max by (namespace) (notahuman_projection_lag_seconds{namespace=~".*"}) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events reach Postgres {{ $value | humanizeDuration }} late.
      - alert: NotahumanEventsNotStored
        # The lag says nothing while no message arrives, or no replica runs.
        expr: |
          sum by (namespace) (rate(notahuman_outcomes_total{namespace=~".*"}[10m])) > 0
            unless sum by (namespace) (rate(notahuman_events_projected_total{namespace=~".*"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Verifications go on, but no event is being stored.
      - alert: NotahumanEventsSetAside
        expr: sum by (namespace) (increase(notahuman_events_set_aside_total{namespace=~".*"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: An event could not be stored, and was set aside.
