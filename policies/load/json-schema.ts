/** The JSON Schema for editors, put together from the schemas that the loader reads each part with. */

import * as z from "zod";
import { headerValue, queryValue } from "./credentials.ts";
import * as dialect from "./dialect.ts";
import { limitSchema, quotaSchema } from "./limits.ts";
import { gatewaySchema } from "./settings.ts";
import { key, tenantSchema } from "./tenants.ts";
import { onMissSchema, toolSchema } from "./tools.ts";
import { priceSchema, upstreamSchema } from "./upstreams.ts";
import * as v from "./values.ts";

const byName = (item: z.ZodType): z.ZodType => z.record(z.string(), item).nullish();
const anyMapping = byName(z.unknown());

const upstream = upstreamSchema.extend({
  headers: byName(headerValue).describe("Set on every call, such as the provider's key."),
  query: byName(queryValue).describe("Query parameters set on every call."),
  tools: byName(toolSchema.extend({ on_miss: onMissSchema.optional() }).nullable()),
  prices: byName(priceSchema).describe("Dollars per million tokens, by model. * globs; the first match wins."),
  quota: v.listOrOne(quotaSchema).nullish().describe("The provider's own limit, shared fairly by all tenants."),
});

const keys = v.listOrOne(key).optional();

const gateway = gatewaySchema.extend({
  upstreams: byName(upstream).describe("The APIs behind the gateway. Each is served at /<name>/."),
  limits: z.array(limitSchema).nullish(),
  tenants: byName(tenantSchema.extend({ keys, limits: byName(v.dollars).describe("Amounts by limit id.") }).nullable()),
  service_keys: keys.describe("Keys that may name any tenant in x-tenant-id."),
});

/** One branch for each of the gateway's types, and one that leaves the runtime's unchecked. */
function byType(
  schemas: Record<string, z.ZodObject>,
  runtimeTypes: readonly string[],
  members: Record<string, z.ZodRawShape>,
): z.ZodType {
  const ours = Object.entries(schemas).map(([type, schema]) =>
    schema.extend({ ...members[type], type: z.literal(type) }),
  );
  return z.union([...ours, z.looseObject({ type: z.enum(runtimeTypes) })]);
}

const condition: z.ZodType = z
  .lazy(() => {
    const group = { conditions: z.array(condition).min(1) };
    const members = { all_of: group, any_of: group, not: { condition }, expression: { expr: z.string() } };
    return byType(dialect.conditionSchemas, dialect.runtimeConditions, members);
  })
  .meta({ id: "condition" });

const action: z.ZodType = z
  .lazy(() =>
    byType(dialect.actionSchemas, dialect.runtimeActions, {
      gate: { result: dialect.resultSchema.extend({ fallback_params: anyMapping }).loose().optional() },
      inject_message: { content: z.string() },
      transform_params: { transformation: z.record(z.string(), z.unknown()) },
      transform_result: { transformation: dialect.resultEditsSchema },
      chain: { actions: z.array(action).min(1) },
    }),
  )
  .meta({ id: "action" });

const hook = dialect.hookSchema
  .extend({ ...dialect.tuningSchema.shape, condition: condition.optional(), action })
  .meta({ id: "hook" });

const hooks = z.array(hook).nullish();
const runtime = z.looseObject({ hooks, max_tokens_per_run: v.positiveCount.optional() }).nullish();
const capabilities = z
  .looseObject({ rate_limits: byName(v.count).describe("Calls a minute. 0 is no limit.") })
  .nullish();

const policy = z
  .looseObject({
    gateway: gateway.nullish(),
    execution: runtime,
    runtime,
    agents: z.array(z.looseObject({ hooks })).nullish(),
    tools: z.looseObject({ capabilities }).nullish(),
    capabilities,
  })
  .meta({ title: "spendgate policy" });

export function policyJsonSchema(): string {
  return `${JSON.stringify(z.toJSONSchema(policy, { io: "input", target: "draft-7" }), null, 2)}\n`;
}
