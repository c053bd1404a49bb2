# yaml-language-server: $schema=../../schema.json
#
# POST http://127.0.0.1:8080/serper/search

gateway:
  upstreams:
    serper:
      url: https://google.serper.dev
      headers:
        x-api-key: "{{env.SERPER_API_KEY}}"
      # Serper's other endpoints. They have no price here, so a dollar limit refuses them.
      tool: serper.other
      tools:
        web.search:
          match: /search
          params: { query: q }
          cost_usd: 0.001 # Set this to your plan's price.
          cache: true
