# The policy of the Kubernetes manifests and of ../../compose.yaml. Replace it with yours.

gateway:
  upstreams:
    brave:
      url: https://api.search.brave.com
      headers:
        x-subscription-token: "{{env.BRAVE_API_KEY}}"
      tool: brave.other
      tools:
        web.search:
          match: GET /res/v1/web/search
          params: { query: q }
          cost_usd: 0.005
          cache: true
      quota: { calls: 20, window: 1s }
  tenants:
    agents:
      keys: ["{{env.AGENT_KEY}}"]
  limits:
    - { id: searches, per: session, tool: web.search, calls: 10 }
    - { id: monthly, per: tenant, usd: 100, window: month }
