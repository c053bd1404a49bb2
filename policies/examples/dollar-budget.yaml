# yaml-language-server: $schema=../schema.json
#
# One budget over tools and models alike: $2 a session, and $500 a month for a tenant.
#
#   spendgate serve dollar-budget.yaml

gateway:
  upstreams:
    # Tokens are priced from the bundled list. Callers send their own OpenAI key.
    openai:
      url: "{{env.OPENAI_URL ?? 'https://api.openai.com'}}"
      protocol: openai

    # Under a dollar limit a call with no price is refused, so each tool needs one.
    scraper:
      url: "{{env.SCRAPER_URL ?? 'http://127.0.0.1:9000'}}"
      tool: web.scrape
      cost_usd: 0.25

  limits:
    - id: session_bill
      per: session
      usd: 2
      warn_at: 0.75

    - id: monthly_bill
      per: tenant
      usd: 500
      window: month
      timezone: America/New_York
