# promtool test rules alerts.test.yml. Samples are a minute apart; a and b are two gateways on one store.
rule_files: [alerts.yml]
tests:
  - name: healthy traffic fires nothing
    interval: 1m
    input_series:
      # The top session is growing, at 5 times the mean of the other 10.
      - { series: 'spendgate_top_session_spend{job="j",instance="a",unit="calls",tenant="acme",session="s"}', values: 50+5x30 }
      - { series: 'spendgate_top_session_spend{job="j",instance="b",unit="calls",tenant="acme",session="s"}', values: 50+5x30 }
      - { series: 'spendgate_live_spend{job="j",instance="a",unit="calls"}', values: 150+15x30 }
      - { series: 'spendgate_live_spend{job="j",instance="b",unit="calls"}', values: 150+15x30 }
      - { series: 'spendgate_sessions_active{job="j",instance="a"}', values: 11x30 }
      - { series: 'spendgate_sessions_active{job="j",instance="b"}', values: 11x30 }
      # Another store has a lone session, which has no others to run away from.
      - { series: 'spendgate_top_session_spend{job="lone",unit="calls",tenant="acme",session="s"}', values: 100+100x30 }
      - { series: 'spendgate_live_spend{job="lone",unit="calls"}', values: 100+100x30 }
      - { series: 'spendgate_sessions_active{job="lone"}', values: 1x30 }
      # Both gateways report the same 60%, and full rates and quotas are normal.
      - { series: 'spendgate_budget_used_ratio{job="j",instance="a",limit="monthly",tenant="acme",kind="budget"}', values: 0.6x30 }
      - { series: 'spendgate_budget_used_ratio{job="j",instance="b",limit="monthly",tenant="acme",kind="budget"}', values: 0.6x30 }
      - { series: 'spendgate_budget_used_ratio{job="j",instance="a",limit="burst",tenant="acme",kind="rate"}', values: 1x30 }
      - { series: 'spendgate_budget_used_ratio{job="j",instance="a",limit="brave",kind="quota"}', values: 1x30 }
      - { series: 'spendgate_queued_calls_total{job="j",instance="a",upstream="brave",tenant="acme",result="admitted"}', values: 0+100x30 }
      - { series: 'spendgate_queued_calls_total{job="j",instance="b",upstream="brave",tenant="acme",result="turned_away"}', values: 0+5x30 }
      - { series: 'spendgate_store_up{job="j",instance="a"}', values: 1x30 }
      - { series: 'spendgate_store_resets_total{job="j",instance="a"}', values: 0x30 }
      - { series: 'spendgate_last_reload_ok{job="j",instance="a"}', values: 1x30 }
      - { series: 'spendgate_audit_up{job="j",instance="a"}', values: 1x30 }
      - { series: 'spendgate_audit_dropped_lines_total{job="j",instance="a"}', values: 0x30 }
    promql_expr_test:
      - { expr: "count_over_time(ALERTS[30m])", eval_time: 30m, exp_samples: [] }

  - name: a runaway session fires once for all gateways and units, until it stops
    interval: 1m
    input_series:
      - { series: 'spendgate_top_session_spend{job="j",instance="a",unit="calls",tenant="acme",session="loop"}', values: 100+100x10 1100x10 }
      - { series: 'spendgate_top_session_spend{job="j",instance="b",unit="calls",tenant="acme",session="loop"}', values: 100+100x10 1100x10 }
      - { series: 'spendgate_top_session_spend{job="j",instance="a",unit="usd",tenant="acme",session="loop"}', values: 1+1x10 11x10 }
      - { series: 'spendgate_top_session_spend{job="j",instance="a",unit="calls",tenant="acme",session="calm"}', values: 1+1x21 }
      - { series: 'spendgate_live_spend{job="j",instance="a",unit="calls"}', values: 150+100x10 1150x10 }
      - { series: 'spendgate_live_spend{job="j",instance="b",unit="calls"}', values: 150+100x10 1150x10 }
      - { series: 'spendgate_live_spend{job="j",instance="a",unit="usd"}', values: 1.5+1x10 11.5x10 }
      - { series: 'spendgate_sessions_active{job="j",instance="a"}', values: 11x21 }
      - { series: 'spendgate_sessions_active{job="j",instance="b"}', values: 11x21 }
    alert_rule_test:
      - alertname: SpendgateRunawaySession
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: j, tenant: acme, session: loop, severity: critical }
            exp_annotations:
              summary: Session loop of tenant acme is running away
              description: It has spent 10 times the other sessions' mean and is still spending. Stop it on the admin page, or with spendgate block.
      - { alertname: SpendgateRunawaySession, eval_time: 14m, exp_alerts: [] }

  - name: a tenant's budget and a global one are nearly spent
    interval: 1m
    input_series:
      - { series: 'spendgate_budget_used_ratio{job="j",instance="a",limit="monthly",tenant="acme",kind="budget"}', values: 0.93x5 }
      - { series: 'spendgate_budget_used_ratio{job="j",instance="b",limit="monthly",tenant="acme",kind="budget"}', values: 0.93x5 }
      - { series: 'spendgate_budget_used_ratio{job="j",instance="a",limit="all",kind="budget"}', values: 1x5 }
    alert_rule_test:
      - alertname: SpendgateBudgetNearlySpent
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: j, limit: monthly, tenant: acme, severity: warning }
            exp_annotations:
              summary: Limit monthly of tenant acme is 93% spent
              description: Calls are refused once it is spent. Raise it in the policy, which reloads with no loss of counts.
          - exp_labels: { job: j, limit: all, severity: warning }
            exp_annotations:
              summary: Limit all is 100% spent
              description: Calls are refused once it is spent. Raise it in the policy, which reloads with no loss of counts.

  - name: a tenant is starved
    interval: 1m
    input_series:
      - { series: 'spendgate_queued_calls_total{job="j",instance="a",upstream="brave",tenant="acme",result="admitted"}', values: 0+10x10 }
      - { series: 'spendgate_queued_calls_total{job="j",instance="b",upstream="brave",tenant="acme",result="turned_away"}', values: 0+30x10 }
    alert_rule_test:
      - alertname: SpendgateTenantStarved
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: j, upstream: brave, tenant: acme, severity: warning }
            exp_annotations:
              summary: Tenant acme is starved of brave
              description: Most of its waiting calls are turned away before their turn. Raise its weight or the quota, or block what floods it.

  - name: one gateway loses the store, which comes back empty
    interval: 1m
    input_series:
      - { series: 'spendgate_store_up{job="j",instance="a"}', values: 1 0 0 0 1 1 }
      - { series: 'spendgate_store_up{job="j",instance="b"}', values: 1x5 }
      - { series: 'spendgate_store_resets_total{job="j",instance="a"}', values: 0 0 0 0 1 1 }
    alert_rule_test:
      - alertname: SpendgateStoreLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: j, instance: a, severity: critical }
            exp_annotations:
              summary: Gateway a cannot reach its store
              description: It answers from the cache or with 503, or passes calls uncounted if on_store_failure is allow.
      - { alertname: SpendgateStoreLost, eval_time: 5m, exp_alerts: [] }
      - alertname: SpendgateStoreEmptied
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: j, severity: critical }
            exp_annotations:
              summary: The store came back without its counts
              description: Caps and budgets have started again from 0, and blocks are gone.

  - name: a bad edit, and an audit log that drops lines
    interval: 1m
    input_series:
      - { series: 'spendgate_last_reload_ok{job="j",instance="a"}', values: 0x10 }
      - { series: 'spendgate_audit_up{job="j",instance="a"}', values: 1x10 }
      - { series: 'spendgate_audit_dropped_lines_total{job="j",instance="a"}', values: 0+7x10 }
    alert_rule_test:
      - alertname: SpendgatePolicyNotLoaded
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: j, instance: a, severity: warning }
            exp_annotations:
              summary: Gateway a is running an older policy
              description: The last edit did not load. The gateway's log and spendgate check name the line.
      - alertname: SpendgateAuditLogFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: j, instance: a, severity: critical }
            exp_annotations:
              summary: Gateway a cannot keep its audit log
              description: The disk is full or too slow. The gateway's log has the cause.
