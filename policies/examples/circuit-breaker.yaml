# yaml-language-server: $schema=../schema.json
#
# When a session's fetches fail five times in a row, its whole tenant stops fetching for 30 seconds
# and gets cached pages where there are any. Then calls go through again.
#
#   spendgate serve circuit-breaker.yaml --upstream http://127.0.0.1:9000 --tool page.fetch

execution:
  hooks:
    - id: trip
      on: tool_end
      condition:
        type: all_of
        conditions:
          - type: tool_name
            match: page.fetch
          # A 404 is the caller's mistake, and no sign of an outage.
          - type: error_type
            match: ServiceUnavailable|Timeout|Network|Internal
          - type: expression
            expr: session.consecutive_failures.page_fetch >= 5
      action:
        type: module_action
        module: cache
        action: set
        params:
          key: fetch_paused
          value: true
          ttl: 30s

    - id: paused
      on: tool_start
      condition:
        type: all_of
        conditions:
          - type: tool_name
            match: page.fetch
          - type: expression
            expr: cache.get('fetch_paused') == true
      action:
        type: gate
        result:
          status: service_unavailable
          message: Fetching is paused after repeated failures.
          retry_after: 30s
          fallback: cache
