# Tested by prometheus-alerts.test.yml. The runbook is docs/runbook.md.
groups:
  - name: threadbound
    rules:
      - alert: ThreadboundGatewayDown
        expr: up{job="threadbound"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The gateway does not answer.
          description: Start it before acp.runtime.detachGraceSeconds is up, and no turn is lost.

      - alert: ThreadboundStoreDown
        expr: threadbound_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The store cannot be used, so no new work is taken.
          description: Run threadbound doctor. See Full disk and Damaged store in the runbook.

      - alert: ThreadboundAccountDown
        expr: threadbound_account_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The account {{ $labels.account }} is not connected.
          description: Run threadbound doctor. See Platform outage in the runbook.

      - alert: ThreadboundSpawnsFailing
        # The series for an error code first appears at its first failure, which `increase` alone would miss.
        expr: |
          increase(threadbound_spawns_total{code=~"ACP_SESSION_INIT_FAILED|ACP_BACKEND_MISSING|ACP_BACKEND_UNAVAILABLE"}[10m]) > 0
            or (
              threadbound_spawns_total{code=~"ACP_SESSION_INIT_FAILED|ACP_BACKEND_MISSING|ACP_BACKEND_UNAVAILABLE"}
              unless threadbound_spawns_total offset 10m
            )
        labels: { severity: warning }
        annotations:
          summary: A spawn on {{ $labels.backend }} failed with {{ $labels.code }}.
          description: Run threadbound doctor. See Backend outage in the runbook.

      - alert: ThreadboundRunsFailing
        expr: |
          sum without (outcome) (increase(threadbound_runs_total{outcome="failed"}[15m])) > 2
            and sum without (outcome) (increase(threadbound_runs_total{outcome="failed"}[15m]))
              > sum without (outcome) (increase(threadbound_runs_total[15m])) / 2
        labels: { severity: warning }
        annotations:
          summary: Most runs on {{ $labels.backend }} fail.
          description: See Backend outage in the runbook.

      - alert: ThreadboundDeliveryStalled
        expr: |
          min_over_time(threadbound_pending_messages[10m]) > 0
            unless increase(threadbound_delivery_lag_seconds_count[10m]) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Messages wait, and none has been delivered for 10 minutes.
          description: Run threadbound doctor. See Platform outage in the runbook.

      - alert: ThreadboundDeliverySlow
        expr: histogram_quantile(0.95, sum by (job, instance, le) (rate(threadbound_delivery_lag_seconds_bucket[10m]))) > 30
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One message in twenty takes over 30 seconds to reach its platform.
          description: Look at the rate limits and retries on the dashboard.

      - alert: ThreadboundMessagesParked
        expr: threadbound_parked_messages > 0
        labels: { severity: warning }
        annotations:
          summary: A platform refused messages for good.
          description: Run threadbound doctor. See Parked messages in the runbook.

      - alert: ThreadboundStaleBindings
        expr: threadbound_stale_bindings > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A thread is bound to a session that is closed or missing.
          description: Run threadbound doctor --fix.

      - alert: ThreadboundActorPanicked
        expr: increase(threadbound_actor_restarts_total{reason="panic"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A session hit a bug, and was restarted from the store.
          description: Report it, with the log.

      - alert: ThreadboundRequestsRejected
        expr: increase(threadbound_rejected_mail_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Requests were refused because a session had too many waiting.
          description: Look for a client that floods one session, or for a slow disk.
