# For one Kafka cluster. If a Prometheus sees several, add their label to each `by` and `on`.
groups:
  - name: contract-gateway-flow
    rules:
      - alert: GatewayOutputHeld
        # Over a minute, so that a retry does not restart the wait.
        expr: max by (contract, output) (max_over_time(gateway_output_held_partitions[1m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.output }} is held. `gateway migrate status` gives the cause."

      - alert: GatewayContractHeld
        expr: max by (contract) (max_over_time(gateway_contract_held[1m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.contract }} cannot go on. /status gives the problem."

      - alert: GatewayPartitionStalled
        expr: max by (contract, source) (max_over_time(gateway_stalled_partitions[1m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A partition of {{ $labels.source }} waits at a record. /status gives the cause."

      - alert: GatewayOutputLagging
        # A backfill that gains ground is no trouble, however far it has to go.
        expr: |
          sum by (contract, output) (gateway_output_lag) > 10000
          and deriv(sum by (contract, output) (gateway_output_lag)[15m:1m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.output }} is far behind and not catching up. Add workers, or raise --backfill-rate."

  - name: contract-gateway-contracts
    rules:
      - alert: GatewayInvalidShareAboveObjective
        expr: |
          sum by (contract) (rate(gateway_source_records_total{outcome="invalid"}[10m]))
          / sum by (contract) (rate(gateway_source_records_total[10m]))
          > max by (contract) (gateway_objective_invalid_share)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.contract }} is invalid. `gateway dlq list` gives the causes."

      - alert: GatewayOutputStale
        expr: |
          max by (contract, output) (gateway_output_staleness_seconds)
          > on (contract) group_left max by (contract) (gateway_objective_freshness_seconds)
          unless on (contract, output) gateway_output_state{state="behind"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.output }} is staler than its contract's objective."

      - alert: GatewayReloadRefused
        expr: gateway_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused the new contracts, and could not start again with them. /status gives the findings."

      - alert: GatewaySunsetNear
        expr: max by (contract, output) (gateway_sunset_timestamp_seconds) - time() > 0 < 14 * 86400
        labels: {severity: info}
        annotations:
          summary: "The sunset of {{ $labels.output }} is within 14 days. `gateway migrate status` shows who reads it."

      - alert: GatewaySunsetPassed
        expr: max by (contract, output) (gateway_sunset_timestamp_seconds) <= time()
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.output }} is past its sunset, and still written. Retire it, or move the date."

  - name: contract-gateway-workers
    rules:
      - alert: GatewayAbsent
        expr: absent(gateway_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No gateway is being scraped.

      - alert: GatewayContractHasNoWorker
        # Either its gateways own no partition, or they are gone. A contract that was deleted from
        # gateways that still run is neither.
        expr: |
          sum by (contract) (gateway_partitions) == 0
          or (
            max by (contract) (max_over_time(gateway_contract_info[1h]) unless on (job, instance) gateway_ready)
            unless on (contract) gateway_contract_info
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker reads the source of {{ $labels.contract }}."

      - alert: GatewayWorkerFailing
        expr: gateway_worker_up == 0 or increase(gateway_worker_restarts_total[15m]) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.worker }} of {{ $labels.instance }} is down or keeps ending. See its log."
