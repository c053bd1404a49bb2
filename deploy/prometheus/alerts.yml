# Gauges that are read from the store are the same on every gateway, so they take max. Counters take sum.
groups:
  - name: spendgate
    rules:
      # spend >= 10 * (total - spend) / (sessions - 1), rearranged; and still growing, so that stopping the
      # session ends the alert although the session stays in the store.
      - alert: SpendgateRunawaySession
        expr: |
          count by (job, tenant, session) (
              max by (job, unit, tenant, session) (spendgate_top_session_spend)
            >= on (job, unit) group_left ()
              10 * max by (job, unit) (spendgate_live_spend)
                / on (job) group_left () ((max by (job) (spendgate_sessions_active) > 1) + 9)
            and
              max by (job, unit, tenant, session) (delta(spendgate_top_session_spend[2m])) > 0
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Session {{ $labels.session }} of tenant {{ $labels.tenant }} is running away
          description: It has spent 10 times the other sessions' mean and is still spending. Stop it on the admin page, or with spendgate block.

      - alert: SpendgateBudgetNearlySpent
        expr: max by (job, limit, tenant) (spendgate_budget_used_ratio{kind="budget"}) >= 0.9
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Limit {{ $labels.limit }}{{ with $labels.tenant }} of tenant {{ . }}{{ end }} is {{ $value | humanizePercentage }} spent
          description: Calls are refused once it is spent. Raise it in the policy, which reloads with no loss of counts.

      - alert: SpendgateTenantStarved
        expr: |
          sum by (job, upstream, tenant) (rate(spendgate_queued_calls_total{result="turned_away"}[2m]))
            / sum by (job, upstream, tenant) (rate(spendgate_queued_calls_total[2m])) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Tenant {{ $labels.tenant }} is starved of {{ $labels.upstream }}
          description: Most of its waiting calls are turned away before their turn. Raise its weight or the quota, or block what floods it.

      - alert: SpendgateStoreLost
        expr: spendgate_store_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Gateway {{ $labels.instance }} cannot reach its store
          description: It answers from the cache or with 503, or passes calls uncounted if on_store_failure is allow.

      - alert: SpendgateStoreEmptied
        expr: max by (job) (increase(spendgate_store_resets_total[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: The store came back without its counts
          description: Caps and budgets have started again from 0, and blocks are gone.

      - alert: SpendgatePolicyNotLoaded
        expr: spendgate_last_reload_ok == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Gateway {{ $labels.instance }} is running an older policy
          description: The last edit did not load. The gateway's log and spendgate check name the line.

      - alert: SpendgateAuditLogFailing
        expr: spendgate_audit_up == 0 or increase(spendgate_audit_dropped_lines_total[5m]) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Gateway {{ $labels.instance }} cannot keep its audit log
          description: The disk is full or too slow. The gateway's log has the cause.
