# For `promtool test rules`. All is well for 90 minutes, and by the third hour every alert has its cause.
rule_files: [../../../deploy/alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="belay"}', values: 1x90 0x90 }
      - { series: "belay_ledger_up", values: 1x90 0x90 }
      - { series: 'belay_database_up{database="billing"}', values: 1x90 0x90 }
      - { series: "belay_fenced", values: 0x90 1x90 }
      - { series: 'belay_monitor_alerts_total{state="lost"}', values: 0x170 1x10 }
      - { series: 'belay_runs{state="degraded"}', values: 0x90 1x90 }
      - { series: 'belay_undos_total{outcome="failed"}', values: 0x170 1x10 }
      - { series: 'belay_undos_total{outcome="conflict"}', values: 0+1x180 }
      - { series: "belay_oldest_approval_age_seconds", values: 600x90 600+60x90 }
      - { series: 'belay_open_transaction_waiters{state="idle"}', values: 0x90 1x90 }
      - { series: 'belay_oldest_open_transaction_seconds{state="prepared"}', values: 600x90 600+60x90 }
      - { series: "belay_idle_transactions_ended_total", values: 0x170 1x10 }
      - { series: "belay_frozen", values: 0x60 1x120 }
      - { series: 'belay_actions_total{verdict="block"}', values: 0+1x90 90+10x90 }
      - { series: 'belay_actions_total{verdict="allow"}', values: 0+100x180 }
      - { series: 'belay_proof_failures_total{obligation="executor"}', values: 0x170 1x10 }
      - { series: 'belay_proof_failures_total{obligation="compensation"}', values: 0+1x180 }
      - { series: 'belay_added_seconds_bucket{entry="sql",stage="proof",le="1"}', values: 0+10x90 900x90 }
      - { series: 'belay_added_seconds_bucket{entry="sql",stage="proof",le="5"}', values: 0+10x181 }
      - { series: 'belay_added_seconds_bucket{entry="sql",stage="proof",le="+Inf"}', values: 0+10x181 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 90m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - { labels: '{alertname="BelayDown"}', value: 1 }
          - { labels: '{alertname="BelayLedgerUnreachable"}', value: 1 }
          - { labels: '{alertname="BelayDatabaseDown"}', value: 1 }
          - { labels: '{alertname="BelayFenced"}', value: 1 }
          - { labels: '{alertname="BelayRunLost"}', value: 1 }
          - { labels: '{alertname="BelayRunDegraded"}', value: 1 }
          - { labels: '{alertname="BelayUndoFailed"}', value: 1 }
          - { labels: '{alertname="BelayApprovalWaiting"}', value: 1 }
          - { labels: '{alertname="BelayTransactionBlocking"}', value: 1 }
          - { labels: '{alertname="BelayTransactionForgotten"}', value: 1 }
          - { labels: '{alertname="BelayTransactionEnded"}', value: 1 }
          - { labels: '{alertname="BelayFrozen"}', value: 1 }
          - { labels: '{alertname="BelayManyRefusals"}', value: 1 }
          - { labels: '{alertname="BelayProofsFailing"}', value: 1 }
          - { labels: '{alertname="BelaySlowProofs"}', value: 1 }
