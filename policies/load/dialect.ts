/** Digitorn's hook language: its names, and the shape of the parts that a gateway runs. */

import * as z from "zod";
import type { HookEvent } from "../policy.ts";
import * as v from "./values.ts";

export const gatewayEvents: ReadonlyMap<string, HookEvent> = new Map([
  ["tool_start", "tool_start"],
  ["tool_end", "tool_end"],
  ["session_start", "session_start"],
  ["pre_tool_use", "tool_start"],
  ["post_tool_use", "tool_end"],
]);

/** A gate on these keeps the agent from finishing its turn, which is no cap. */
export const finishEvents = ["stop", "pre_finish"];

const runtimeEvents = [
  ...finishEvents,
  ...["turn_start", "turn_end", "user_prompt", "session_end", "pre_compact", "error"],
  ...["approval_request", "agent_spawn", "agent_complete", "activation"],
];

export const runtimeConditions = ["turn_count", "message_count", "context_pressure", "content_contains"];

export const runtimeActions = [
  ...["shell", "pipe", "lsp_diagnose", "compact_context", "require_approval"],
  ...["module_action_inject", "compile_yaml", "auto_test_deploy"],
];

const event = v.choice([...gatewayEvents.keys(), ...runtimeEvents]);

/** `true` is what YAML 1.1 tools make of a bare `on`. */
export const eventKeys = ["on", "event", "true"] as const;

export const hookSchema = v.mapping({
  id: v.name.optional().describe("Names the hook in refusals, metrics and logs."),
  on: event.optional().describe("When the hook is considered."),
  event: event.optional(),
  true: event.optional(),
  condition: v.later,
  action: v.later,
  enabled: v.flag.optional(),
  priority: v.later,
  cooldown: v.later,
  max_fires: v.later,
  shadow: v.later,
  tags: v.later,
  timeout: v.later,
});

/** The members of `hookSchema` that are read only if the gateway runs the hook. */
export const tuningSchema = z.object({
  priority: v.anyNumber.optional().describe("Low runs first. Default: 100."),
  cooldown: v.durationMs.optional().describe("The least time between firings, across a tenant's sessions."),
  max_fires: v.count.optional().describe("The most firings, across a tenant's sessions. 0: no bound."),
  shadow: v.flag.optional().describe("Record what the hook would do, and don't do it."),
});

const type = v.later;

export const conditionSchemas = {
  always: v.mapping({ type }),
  never: v.mapping({ type }),
  all_of: v.mapping({ type, conditions: v.later }),
  any_of: v.mapping({ type, conditions: v.later }),
  not: v.mapping({ type, condition: v.later }),
  tool_name: v.mapping({ type, match: v.toolGlobs }),
  tool_failed: v.mapping({ type }),
  error_type: v.mapping({ type, match: v.listOrOne(v.text) }),
  tool_calls: v.mapping({ type, threshold: v.count }),
  expression: v.mapping({ type, expr: v.later }),
};

const log = {
  type,
  message: v.later,
  level: v.choice(["debug", "info", "warn", "warning", "error", "success", "critical"]).optional(),
  target: v.choice(["audit"]).optional(),
  fields: v.later,
  chain: v.choice(["hash"]).optional(),
};

export const actionSchemas = {
  gate: v.mapping({ type, reason: v.later, allow: v.flag.optional(), result: v.later }),
  inject_message: v.mapping({
    type,
    content: v.later,
    role: v.choice(["user", "system", "assistant", "developer", "tool"]).optional(),
    // Where the runtime puts the message in a conversation. A gateway has only the reply to put it in.
    strategy: v.later,
    placeholder: v.later,
  }),
  transform_params: v.mapping({ type, transformation: v.later }),
  transform_result: v.mapping({ type, transformation: v.later }),
  chain: v.mapping({ type, actions: v.later }),
  module_action: v.mapping({ type, module: v.later, action: v.later, params: v.later, action_params: v.later }),
  log: v.mapping(log),
  notify: v.mapping({ ...log, title: v.later }),
};

export const statuses = ["rate_limited", "service_unavailable", "blocked"];

/** Other members join the notice. */
export const resultSchema = z.object({
  status: v.matching("one word, such as rate_limited", /^[a-z][\w.-]{0,63}$/i).optional(),
  message: v.later,
  retry_after: v.durationMs.optional(),
  fallback: v.choice(["cache"]).optional(),
  fallback_tool: v.toolName.optional(),
  fallback_params: v.later,
});

export const paramEditsSchema = v.mapping({ set: v.later, remove: v.listOrOne(v.name).optional() });
export const resultEditsSchema = v.mapping({ append_to_result: v.later, inject_note: v.later });
export const cacheKeySchema = v.mapping({ key: v.later });
export const cacheSetSchema = v.mapping({ key: v.later, value: v.later, ttl: v.lifetimeMs.optional() });

export const conditionType = z.object({ type: v.choice([...Object.keys(conditionSchemas), ...runtimeConditions]) });
export const actionType = z.object({ type: v.choice([...Object.keys(actionSchemas), ...runtimeActions]) });
