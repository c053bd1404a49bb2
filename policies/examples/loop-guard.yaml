# yaml-language-server: $schema=../schema.json
#
# Stops an agent that makes the same call again and again. The third try carries a warning, and
# the fourth is refused. Other calls go on as before.
#
#   spendgate serve loop-guard.yaml --upstream http://127.0.0.1:9000

execution:
  hooks:
    - id: loop_warning
      on: tool_start
      # session.repeats counts the identical calls among the session's last 32.
      condition: { type: expression, expr: session.repeats == 2 }
      action:
        type: inject_message
        role: system
        content: You have now made this exact call three times. Try something else.

    - id: loop_stop
      on: tool_start
      condition: { type: expression, expr: session.repeats >= 3 }
      action:
        type: gate
        reason: This exact call was already made three times. Change it, or move on.
