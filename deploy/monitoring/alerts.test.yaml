# promtool test rules alerts.test.yaml. Each case has a series that must alert, and one that must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a hold or stall alerts once for all replicas, unless it is brief
    interval: 1m
    input_series:
      - {series: 'gateway_output_held_partitions{contract="orders", output="orders.v2", instance="a"}', values: 2x10}
      - {series: 'gateway_output_held_partitions{contract="orders", output="orders.v2", instance="b"}', values: 1x10}
      - {series: 'gateway_output_held_partitions{contract="orders", output="orders", instance="a"}', values: 0x4 1 1 0x3}
      - {series: 'gateway_contract_held{contract="clicks"}', values: 1x10}
      - {series: 'gateway_contract_held{contract="orders"}', values: 0x4 1 1 0x3}
      - {series: 'gateway_stalled_partitions{contract="orders", source="orders.raw"}', values: 1x10}
      - {series: 'gateway_stalled_partitions{contract="clicks", source="clicks.raw"}', values: 0x4 1 1 0x3}
    alert_rule_test:
      - {alertname: GatewayOutputHeld, eval_time: 4m}
      - alertname: GatewayOutputHeld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, contract: orders, output: orders.v2}
            exp_annotations: {summary: "orders.v2 is held. `gateway migrate status` gives the cause."}
      - alertname: GatewayContractHeld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, contract: clicks}
            exp_annotations: {summary: clicks cannot go on. /status gives the problem.}
      - alertname: GatewayPartitionStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, contract: orders, source: orders.raw}
            exp_annotations: {summary: A partition of orders.raw waits at a record. /status gives the cause.}

  - name: lag is summed over replicas, and a backfill that gains ground is quiet
    interval: 1m
    input_series:
      - {series: 'gateway_output_lag{contract="orders", output="orders", instance="a"}', values: 6000+10x20}
      - {series: 'gateway_output_lag{contract="orders", output="orders", instance="b"}', values: 6000+10x20}
      - {series: 'gateway_output_lag{contract="orders", output="orders.v2"}', values: 9000000-1000x20}
      - {series: 'gateway_output_lag{contract="clicks", output="clicks"}', values: 0+100x20}
    alert_rule_test:
      - alertname: GatewayOutputLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, contract: orders, output: orders}
            exp_annotations:
              summary: orders is far behind and not catching up. Add workers, or raise --backfill-rate.

  - name: each contract is held to its own invalid share, and an idle one is quiet
    interval: 1m
    input_series:
      - {series: 'gateway_source_records_total{contract="orders", outcome="valid"}', values: 0+95x20}
      - {series: 'gateway_source_records_total{contract="orders", outcome="invalid"}', values: 0+5x20}
      - {series: 'gateway_objective_invalid_share{contract="orders"}', values: 0.01x20}
      - {series: 'gateway_source_records_total{contract="clicks", outcome="valid"}', values: 0+95x20}
      - {series: 'gateway_source_records_total{contract="clicks", outcome="invalid"}', values: 0+5x20}
      - {series: 'gateway_objective_invalid_share{contract="clicks"}', values: 0.1x20}
      - {series: 'gateway_source_records_total{contract="idle", outcome="invalid"}', values: 7x20}
      - {series: 'gateway_objective_invalid_share{contract="idle"}', values: 0x20}
    alert_rule_test:
      - alertname: GatewayInvalidShareAboveObjective
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, contract: orders}
            exp_annotations: {summary: "5% of orders is invalid. `gateway dlq list` gives the causes."}

  - name: freshness leaves out a backfill, and a contract with no objective
    interval: 1m
    input_series:
      - {series: 'gateway_objective_freshness_seconds{contract="orders"}', values: 60x10}
      - {series: 'gateway_output_staleness_seconds{contract="orders", output="orders"}', values: 0+60x10}
      - {series: 'gateway_output_state{contract="orders", output="orders", state="behind"}', values: 0x10}
      - {series: 'gateway_output_staleness_seconds{contract="orders", output="orders.v2"}', values: 0+60x10}
      - {series: 'gateway_output_state{contract="orders", output="orders.v2", state="behind"}', values: 1x10}
      - {series: 'gateway_output_staleness_seconds{contract="orders", output="orders.billing"}', values: 2x10}
      - {series: 'gateway_output_staleness_seconds{contract="clicks", output="clicks"}', values: 0+60x10}
    alert_rule_test:
      - alertname: GatewayOutputStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, contract: orders, output: orders}
            exp_annotations: {summary: orders is staler than its contract's objective.}

  - name: a refused reload alerts until it is mended
    interval: 1m
    input_series:
      - {series: 'gateway_reload_failed{instance="a"}', values: 1x10}
      - {series: 'gateway_reload_failed{instance="b"}', values: 1x7 0x2}
    alert_rule_test:
      - alertname: GatewayReloadRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a refused the new contracts, and could not start again with them. /status gives the findings.

  - name: a sunset is far, near or passed
    interval: 1m
    input_series:
      - {series: 'gateway_sunset_timestamp_seconds{contract="orders", output="passed"}', values: 60x5}
      - {series: 'gateway_sunset_timestamp_seconds{contract="orders", output="near"}', values: 1200000x5}
      - {series: 'gateway_sunset_timestamp_seconds{contract="orders", output="far"}', values: 1300000x5}
    alert_rule_test:
      - alertname: GatewaySunsetNear
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: info, contract: orders, output: near}
            exp_annotations:
              summary: The sunset of near is within 14 days. `gateway migrate status` shows who reads it.
      - alertname: GatewaySunsetPassed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, contract: orders, output: passed}
            exp_annotations: {summary: "passed is past its sunset, and still written. Retire it, or move the date."}

  - name: every gateway is gone
    interval: 1m
    input_series:
      - {series: gateway_ready, values: 1x9 stale}
    alert_rule_test:
      - {alertname: GatewayAbsent, eval_time: 9m}
      - alertname: GatewayAbsent
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No gateway is being scraped.}

  - name: a contract has no worker, but not for a spare replica, a rollout or its deletion
    interval: 1m
    input_series:
      - {series: 'gateway_ready{instance="old"}', values: 1x2 stale}
      - {series: 'gateway_ready{instance="new"}', values: 1x10}
      - {series: 'gateway_contract_info{contract="gone", instance="old"}', values: 1x2 stale}
      - {series: 'gateway_contract_info{contract="moved", instance="old"}', values: 1x2 stale}
      - {series: 'gateway_contract_info{contract="moved", instance="new"}', values: 1x10}
      - {series: 'gateway_contract_info{contract="deleted", instance="new"}', values: 1x2 stale}
      - {series: 'gateway_partitions{contract="unowned", instance="new"}', values: 0x10}
      - {series: 'gateway_partitions{contract="moved", instance="new"}', values: 1x10}
      - {series: 'gateway_partitions{contract="moved", instance="spare"}', values: 0x10}
    alert_rule_test:
      - alertname: GatewayContractHasNoWorker
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, contract: gone}
            exp_annotations: {summary: No worker reads the source of gone.}
          - exp_labels: {severity: critical, contract: unowned}
            exp_annotations: {summary: No worker reads the source of unowned.}

  - name: a worker is down or keeps ending, but one restart is quiet
    interval: 1m
    input_series:
      - {series: 'gateway_worker_up{worker="0", instance="a"}', values: 0x15}
      - {series: 'gateway_worker_restarts_total{worker="1", instance="a"}', values: 0+1x15}
      - {series: 'gateway_worker_up{worker="2", instance="a"}', values: 1x7 0 1x6}
      - {series: 'gateway_worker_restarts_total{worker="2", instance="a"}', values: 0x7 1x7}
    alert_rule_test:
      - alertname: GatewayWorkerFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, worker: "0", instance: a}
            exp_annotations: {summary: Worker 0 of a is down or keeps ending. See its log.}
          - exp_labels: {severity: warning, worker: "1", instance: a}
            exp_annotations: {summary: Worker 1 of a is down or keeps ending. See its log.}
