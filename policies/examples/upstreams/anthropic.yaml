# yaml-language-server: $schema=../../schema.json
#
# ANTHROPIC_BASE_URL=http://127.0.0.1:8080/anthropic

gateway:
  upstreams:
    anthropic:
      url: https://api.anthropic.com
      protocol: anthropic
      headers:
        x-api-key: "{{env.ANTHROPIC_API_KEY}}"
