# yaml-language-server: $schema=../schema.json
#
# Thirty calls in any minute for a session, and three hundred for all of a tenant's sessions.
# A refusal says in Retry-After when there will be room.
#
#   spendgate serve per-minute.yaml --upstream http://127.0.0.1:9000

gateway:
  limits:
    - id: session_rate
      per: session
      calls: 30
      window: 1m

    - id: tenant_rate
      per: tenant
      calls: 300
      window: 1m
      # A short wait is kinder than a refusal when room is about to open.
      max_wait: 2s
