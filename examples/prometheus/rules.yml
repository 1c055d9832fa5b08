groups:
  - name: corrie
    rules:
      # Collectors that share a database all show the same totals, so each counts only once.
      - record: service:route_calls:rate5m
        expr: sum by (service) (max by (service, route) (rate(route_calls_total[5m])))
      - record: service:route_errors:rate5m
        expr: sum by (service) (max by (service, route) (rate(route_errors_total[5m])))

      - alert: HighErrorRate
        expr: service:route_errors:rate5m / service:route_calls:rate5m > 0.05
        for: 2m
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.service }} fail"

      # A running total never forgets a service, so this ends a day after its last call.
      - alert: ServiceSilent
        expr: service:route_calls:rate5m == 0 and max_over_time(service:route_calls:rate5m[1d]) > 0
        for: 2m
        annotations:
          summary: "{{ $labels.service }} has reported no call for five minutes"

      # Without a collector, the two rules above have no data and stay quiet.
      - alert: CollectorDown
        expr: absent(corrie_rollup_up{rollup="Route"} == 1)
        for: 2m
        annotations:
          summary: No collector can be scraped, or none can read its database
