# yaml-language-server: $schema=../schema.json
#
# A session's first five searches go to the dear provider, and the next twenty to a cheap one.
# The agent keeps calling /premium/search, and gets the cheap provider's reply as it came.
#
#   spendgate serve cheaper-provider.yaml

gateway:
  upstreams:
    premium:
      url: "{{env.PREMIUM_URL ?? 'http://127.0.0.1:9000'}}"
      tools:
        premium.search:
          match: GET /search
          params: { query: q }
          cost_usd: 0.02
    budget:
      url: "{{env.BUDGET_URL ?? 'http://127.0.0.1:9001'}}"
      tools:
        budget.search:
          match: POST /v1/find
          params: { query: text }
          cost_usd: 0.001

  limits:
    # A fallback is a call like any other, under its own caps.
    - { id: budget_cap, per: session, tool: budget.search, calls: 20 }
    - { id: daily_bill, per: tenant, usd: 50, window: 24h }

execution:
  hooks:
    - id: downgrade
      on: tool_start
      condition:
        type: all_of
        conditions:
          - type: tool_name
            match: premium.search
          - type: expression
            expr: session.tool_calls.premium_search.count >= 5
      action:
        type: gate
        result:
          status: rate_limited
          message: Premium searches are used up for this session.
          fallback_tool: budget.search
          fallback_params:
            query: "{{tool.params.query}}"
