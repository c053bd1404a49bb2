# yaml-language-server: $schema=../../schema.json
#
# tavily({ apiKey: "unused", apiBaseURL: "http://127.0.0.1:8080/tavily" })

gateway:
  upstreams:
    tavily:
      url: https://api.tavily.com
      headers:
        authorization: "Bearer {{env.TAVILY_API_KEY}}"
      # Tavily's other endpoints. They have no price here, so a dollar limit refuses them.
      tool: tavily.other
      tools:
        web.search:
          match: POST /search
          params: { query: query }
          cost_usd: 0.008 # Set this to your plan's price. An advanced search costs more.
          cache: true
          # The SDK drops members that it doesn't know, and throws unless results and images are lists.
          notice: { field: answer }
          on_miss:
            status: 200
            body:
              query: "{{tool.params.query}}"
              answer: "{{notice.status}}: {{notice.message}}"
              results: []
              images: []
              response_time: 0
