gateway:
  upstreams:
    web:
      url: "{{env.SEARCH_API_URL}}"
      tools:
        web.search: { match: GET /search, cost_usd: 0.005 }
