# yaml-language-server: $schema=../../schema.json
#
# GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:8080/gemini

gateway:
  upstreams:
    gemini:
      url: https://generativelanguage.googleapis.com
      protocol: gemini
      headers:
        x-goog-api-key: "{{env.GEMINI_API_KEY}}"
