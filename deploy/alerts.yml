groups:
  - name: belay
    rules:
      - alert: BelayDown
        expr: up{job="belay"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Belay does not answer, so agents cannot reach their data.
          description: Read its log. A 401 means that Prometheus lacks the operator's token.
      - alert: BelayLedgerUnreachable
        expr: belay_ledger_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The ledger does not answer, so writes are refused.
          description: Check the database in BELAY_LEDGER_URL, or the disk of the home.
      - alert: BelayDatabaseDown
        expr: belay_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A protected database does not answer, so agents cannot use it and its runs cannot be undone.
          description: Run "belay doctor".
      - alert: BelayFenced
        expr: belay_fenced == 1
        labels: { severity: critical }
        annotations:
          summary: A restore was noticed, and writes stop until a person reconciles it.
          description: Run "belay fence status".
      - alert: BelayRunLost
        expr: increase(belay_monitor_alerts_total{state="lost"}[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: A run can no longer be undone.
          description: Run "belay monitor --once" for the run and the reason.
      - alert: BelayRunDegraded
        expr: belay_runs{state="degraded"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The undo of a run would meet conflicts.
          description: Run "belay monitor --once", then "belay undo RUN --dry-run".
      - alert: BelayUndoFailed
        expr: increase(belay_undos_total{outcome="failed"}[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: An undo or a redo ended in an error.
          description: Look for reversal.failed in "belay ledger export", and repeat it with --dry-run.
      - alert: BelayTransactionBlocking
        expr: belay_open_transaction_waiters > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Sessions wait for the locks of a transaction that an agent has left open.
          description: Run "belay doctor" for the transaction, who waits, and the way to end it.
      - alert: BelayTransactionForgotten
        expr: belay_oldest_open_transaction_seconds > 900
        labels: { severity: warning }
        annotations:
          summary: An agent has left a transaction idle or prepared for over 15 minutes.
          description: It holds back vacuum, and may hold locks. Run "belay doctor".
      - alert: BelayTransactionEnded
        expr: increase(belay_idle_transactions_ended_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The gateway rolled back a transaction that an agent had left idle.
          description: The gateway's log names the run.
      - alert: BelayApprovalWaiting
        expr: belay_oldest_approval_age_seconds > 900
        labels: { severity: warning }
        annotations:
          summary: A held action has waited for over 15 minutes.
          description: Run "belay approvals", then approve or deny it.
      - alert: BelayFrozen
        expr: belay_frozen == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Writes have been frozen for an hour.
          description: If the incident is over, run "belay thaw".
      - alert: BelayManyRefusals
        expr: sum without (entry, verdict, band) (increase(belay_actions_total{verdict=~"hold|block"}[5m])) > 20
        labels: { severity: warning }
        annotations:
          summary: Over 20 actions were refused in five minutes.
          description: An agent may be looping. Find it with "belay runs".
      - alert: BelayProofsFailing
        expr: increase(belay_proof_failures_total{obligation=~"retention|executor"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Proofs fail for a cause that lies in the set-up.
          description: Run "belay doctor", and check BELAY_MAX_IMAGE_BYTES.
      - alert: BelaySlowProofs
        expr: histogram_quantile(0.95, rate(belay_added_seconds_bucket{entry="sql",stage="proof"}[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One SQL commit in twenty waits over a second for its proof.
          description: Look for large transactions, and for locks in Postgres.
