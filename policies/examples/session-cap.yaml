# yaml-language-server: $schema=../schema.json
#
# Ten searches a session. The seventh carries a warning. After the tenth, a query that the session
# has asked before gets its earlier reply, and a new one is refused.
#
#   spendgate serve session-cap.yaml --upstream http://127.0.0.1:9000 --tool web.search

execution:
  hooks:
    - id: search_cap
      on: tool_start
      condition:
        type: all_of
        conditions:
          - type: tool_name
            match: web.search
          # At tool_start the count leaves out the call that is asking.
          - type: expression
            expr: session.tool_calls.web_search.count >= 10
      action:
        type: gate
        result:
          status: rate_limited
          message: 'This session is out of searches, so "{{tool.params.query}}" was not sent. Work with what you have.'
          # The gateway keeps each reply under this key.
          fallback_tool: cache.get
          fallback_params:
            key: "search:{{tool.params.query}}"

    - id: search_warning
      on: tool_end
      condition:
        type: all_of
        conditions:
          - type: tool_name
            match: web.search
          # At tool_end the count is this call's own number, so this is true once.
          - type: expression
            expr: session.tool_calls.web_search.count == 7
      action:
        type: inject_message
        role: system
        content: Three searches are left in this session. Start on your answer.

gateway:
  limits:
    # Callers choose their session ids. This holds however many they make up.
    - id: daily_searches
      per: tenant
      tool: web.search
      calls: 10000
      window: 24h
