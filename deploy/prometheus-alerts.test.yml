# promtool test rules prometheus-alerts.test.yml
# Each check lists all the alerts that fire at that time.
rule_files:
  - prometheus-alerts.yml

tests:
  - name: a restart is no outage
    interval: 1m
    input_series:
      - series: up{job="threadbound"}
        values: 1 0 1 1 0 0 0
      - series: up{job="another"}
        values: 0x6
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="ThreadboundGatewayDown"}', value: 1 }

  - name: a store that stays down
    interval: 1m
    input_series:
      - series: threadbound_store_up
        values: 1 0 1 0 0
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="ThreadboundStoreDown"}', value: 1 }

  - name: a reconnection is no outage
    interval: 1m
    input_series:
      - series: threadbound_account_up{account="discord"}
        values: 0x10
      - series: threadbound_account_up{account="slack"}
        values: 1 0 0 1x7
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="ThreadboundAccountDown"}', value: 1 }

  - name: the first failed spawn counts as much as a later one, and a refusal does not
    interval: 1m
    input_series:
      - series: threadbound_spawns_total{backend="native",code="ACP_SESSION_INIT_FAILED"}
        values: _ _ 1x19 2x5
      - series: threadbound_spawns_total{backend="native",code="ACP_POLICY_REFUSED"}
        values: 0+1x30
      - series: threadbound_spawns_total{backend="native",code="ok"}
        values: 0+1x30
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="ThreadboundSpawnsFailing"}', value: 1 }
      - expr: *firing
        eval_time: 18m
        exp_samples: []
      - expr: *firing
        eval_time: 24m
        exp_samples:
          - { labels: '{alertname="ThreadboundSpawnsFailing"}', value: 1 }

  - name: failures among many successes are no outage
    interval: 1m
    input_series:
      - series: threadbound_runs_total{backend="native",outcome="failed"}
        values: 0+1x40
      - series: threadbound_runs_total{backend="native",outcome="completed"}
        values: 0+5x20 100x20
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="ThreadboundRunsFailing"}', value: 1 }

  - name: a busy outbox is not a stalled one
    interval: 1m
    input_series:
      - series: threadbound_pending_messages
        values: 3x45
      - series: threadbound_delivery_lag_seconds_count
        values: 0+5x20 100x25
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: []
      - expr: *firing
        eval_time: 42m
        exp_samples:
          - { labels: '{alertname="ThreadboundDeliveryStalled"}', value: 1 }

  - name: deliveries become slow
    interval: 1m
    input_series:
      - series: threadbound_delivery_lag_seconds_bucket{le="21.87"}
        values: 0+10x15 150x30
      - series: threadbound_delivery_lag_seconds_bucket{le="65.61"}
        values: 0+10x45
      - series: threadbound_delivery_lag_seconds_bucket{le="+Inf"}
        values: 0+10x45
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="ThreadboundDeliverySlow"}', value: 1 }

  - name: parked messages and stale bindings, until they are repaired
    interval: 1m
    input_series:
      - series: threadbound_parked_messages
        values: 0 2x7 0
      - series: threadbound_stale_bindings
        values: 0 1x7 0
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - { labels: '{alertname="ThreadboundMessagesParked"}', value: 1 }
          - { labels: '{alertname="ThreadboundStaleBindings"}', value: 1 }
      - expr: *firing
        eval_time: 9m
        exp_samples: []

  - name: a panic is a bug, and a conflict is not
    interval: 1m
    input_series:
      - series: threadbound_actor_restarts_total{reason="panic"}
        values: 0x4 1x15
      - series: threadbound_actor_restarts_total{reason="conflict"}
        values: 0+1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="ThreadboundActorPanicked"}', value: 1 }
      - expr: *firing
        eval_time: 20m
        exp_samples: []

  - name: a flood
    interval: 1m
    input_series:
      - series: threadbound_rejected_mail_total
        values: 0x4 9x5
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="ThreadboundRequestsRejected"}', value: 1 }
