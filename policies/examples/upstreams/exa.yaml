# yaml-language-server: $schema=../../schema.json
#
# new Exa("unused", "http://127.0.0.1:8080/exa")

gateway:
  upstreams:
    exa:
      url: https://api.exa.ai
      headers:
        x-api-key: "{{env.EXA_API_KEY}}"
      # Exa's other endpoints. They have no price here, so a dollar limit refuses them.
      tool: exa.other
      tools:
        web.search:
          match: POST /search
          cost_usd: 0.007 # Set this to your plan's price. Page contents cost more.
          cache: true
