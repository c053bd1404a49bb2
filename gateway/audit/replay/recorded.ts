/** The members of audit lines that replay reads. ../line.ts writes them. */

import * as z from "zod";
import { errorTypes } from "../../../policies/scope.ts";
import { outcomeKinds } from "../../outcome.ts";
import { BadLine, headerAt, NOT_A_LOG } from "../read.ts";

const amount = z.number();
const text = z.string();
const flag = z.boolean().optional();

const callLine = z.object({
  event: z.literal("call"),
  time: text,
  outcome: z.enum(outcomeKinds),
  tenant: text,
  session: text,
  session_named: flag,
  user: text.optional(),
  agent: text.optional(),
  run: text.optional(),
  caller_digest: text.optional(),
  upstream: text,
  tool: text,
  model: text.optional(),
  usd: amount,
  input_tokens: amount.optional(),
  output_tokens: amount.optional(),
  estimated: flag,
  estimate: z
    .object({
      usd: amount.nullable(),
      tokens: amount.optional(),
      metered: flag,
      open_output: z.tuple([amount, amount, amount]).optional(),
      unmeterable: text.optional(),
    })
    .optional(),
  seq: z.array(amount),
  fallback_for: amount.optional(),
  waited_ms: amount.optional(),
  settled_ms: amount.optional(),
  refusal: z.object({ rule: text, status: text, max: amount.optional() }).optional(),
  reply: z
    .object({ status: amount, ms: amount, error: text.optional(), error_type: z.enum(errorTypes).optional() })
    .optional(),
  unsent: flag,
  abandoned: flag,
  uncacheable: flag,
  pause_ms: amount.optional(),
  cache_key: text.optional(),
  fingerprint: text,
  params: z.custom<Record<string, unknown>>((value) => typeof value === "object" && value !== null),
});

const compiledCallLine = z.compile(callLine);

const eventLine = z.object({
  event: text,
  time: text,
  details: z.looseObject({ seq: amount.optional(), lines: amount.optional() }).default({}),
});

const operatorAction = z.object({
  event: z.enum(["block", "unblock", "grant"]),
  tenant: text,
  session: text.optional(),
  calls: amount.optional(),
  tokens: amount.optional(),
  usd: amount.optional(),
});

export type CallLine = z.output<typeof callLine>;

export type Recorded =
  | { readonly type: "call"; readonly atMs: number; readonly line: CallLine }
  | ({
      readonly type: "event";
      readonly atMs: number;
      readonly action: z.output<typeof operatorAction> | undefined;
    } & z.output<typeof eventLine>);

/** Throws a `BadLine` for what the gateway can't have written. The hash chain is `audit verify`'s business. */
export function parseRecorded(file: string, at: number, json: string): Recorded {
  let value: { event?: unknown; time?: unknown } | null;
  try {
    value = JSON.parse(json);
  } catch {
    throw new BadLine(file, at, NOT_A_LOG);
  }
  const atMs = typeof value?.time === "string" ? Date.parse(value.time) : Number.NaN;
  if (Number.isNaN(atMs)) throw new BadLine(file, at, NOT_A_LOG);
  if (value?.event === "call") {
    // Validating makes no copy, and takes a fraction of the time. Parsing says what is wrong.
    return {
      type: "call",
      atMs,
      line: z.validate(compiledCallLine, value) ? value : parsed(callLine, value, file, at),
    };
  }
  headerAt(file, at, json);
  const line = parsed(eventLine, value, file, at);
  const isAction = operatorAction.shape.event.safeParse(line.event).success;
  const action = isAction ? parsed(operatorAction, { ...line.details, event: line.event }, file, at) : undefined;
  return { type: "event", atMs, action, ...line };
}

function parsed<T>(schema: z.ZodType<T>, value: unknown, file: string, at: number): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new BadLine(file, at, `this line can't be replayed: ${issue?.path.join(".")}: ${issue?.message}`);
}
