# yaml-language-server: $schema=../../schema.json
#
# GET http://127.0.0.1:8080/brave/res/v1/web/search?q=...

gateway:
  upstreams:
    brave:
      url: https://api.search.brave.com
      headers:
        x-subscription-token: "{{env.BRAVE_API_KEY}}"
      # Brave's other endpoints. They have no price here, so a dollar limit refuses them.
      tool: brave.other
      tools:
        web.search:
          match: /res/v1/web/search
          params: { query: q }
          cost_usd: 0.005 # Set this to your plan's price.
          cache: true
