# yaml-language-server: $schema=../../schema.json
#
# OPENAI_BASE_URL=http://127.0.0.1:8080/openai/v1

gateway:
  upstreams:
    openai:
      url: https://api.openai.com
      protocol: openai
      headers:
        authorization: "Bearer {{env.OPENAI_API_KEY}}"
