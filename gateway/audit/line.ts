/** A line's members as text. Built by hand, since this runs for every call. replay/recorded.ts reads them back. */

import type { Caller } from "../../policies/call.ts";
import type { ToolEnd } from "../../policies/scope.ts";
import { toolKey } from "../../policies/tools.ts";
import { type Charge, type Estimate, toUsd } from "../../policies/usage.ts";
import type { Outcome } from "../outcome.ts";
import type { Redactor } from "./redact.ts";

export function eventMembers(name: string, details: object, nowMs: number, json: Redactor): string {
  json.beginLine();
  return `"time":"${isoTime(nowMs)}","event":${JSON.stringify(name)},"details":${json.object(details)}`;
}

export function callMembers(outcome: Outcome, json: Redactor): string {
  const { call } = outcome;
  json.beginLine();
  const cacheKey = outcome.kind === "cached" ? agentCacheKey(outcome, json) : "";
  // Early, so that the credentials among them are known when the rest is written.
  const params = json.object(call.params());
  let line = `"time":"${isoTime(outcome.decidedAtMs)}","event":"call","outcome":"${outcome.kind}"`;
  line += `${who(call.caller, json)},"upstream":"${json.unquoted(call.upstream)}","tool":"${json.unquoted(outcome.tool)}"`;
  if (call.model !== "") line += `,"model":"${json.unquoted(call.model)}"`;
  if (outcome.credentialName !== undefined) line += `,"credential":"${json.unquoted(outcome.credentialName)}"`;
  line += `,"status":${outcome.status}${usage(outcome.charge)}${estimate(call.estimate, outcome.charge, json)}`;
  line += `${decision(outcome, json)}${cacheKey},"fingerprint":"${call.fingerprint()}","params":${params}`;
  return outcome.auditFields === undefined ? line : `${line},"fields":${json.object(outcome.auditFields)}`;
}

/** The `key` of the built-in `cache.set` is no credential, whatever its name suggests, and replay needs it. */
function agentCacheKey({ tool, call }: Outcome, json: Redactor): string {
  const { key } = call.params();
  return typeof key === "string" && toolKey(tool) === "cache_set" ? `,"cache_key":"${json.unquoted(key)}"` : "";
}

function who(caller: Caller, json: Redactor): string {
  let line = `,"tenant":"${json.unquoted(caller.tenant)}","session":"${json.unquoted(caller.session)}"`;
  if (!caller.sessionNamed) line += ',"session_named":false';
  if (caller.userId !== undefined) line += `,"user":"${json.unquoted(caller.userId)}"`;
  if (caller.agentId !== undefined) line += `,"agent":"${json.unquoted(caller.agentId)}"`;
  if (caller.runId !== undefined) line += `,"run":"${json.unquoted(caller.runId)}"`;
  if (caller.credential !== "") line += `,"caller_digest":"${json.unquoted(caller.credential)}"`;
  return line;
}

function usage(charge: Charge): string {
  let line = `,"usd":${toUsd(charge.nanodollars)}`;
  if (charge.inputTokens + charge.outputTokens > 0)
    line += `,"input_tokens":${charge.inputTokens},"output_tokens":${charge.outputTokens}`;
  if (charge.cacheReadTokens > 0) line += `,"cache_read_tokens":${charge.cacheReadTokens}`;
  if (charge.cacheWriteTokens > 0) line += `,"cache_write_tokens":${charge.cacheWriteTokens}`;
  if (charge.reasoningTokens > 0) line += `,"reasoning_tokens":${charge.reasoningTokens}`;
  return charge.estimated ? `${line},"estimated":true` : line;
}

/** Left out for the commonest call: one charged the flat price that was known beforehand. */
function estimate(expected: Estimate, charge: Charge, json: Redactor): string {
  const { tokens, nanodollars, metered, openOutput, unmeterable } = expected;
  if (!metered && tokens === 0 && unmeterable === undefined && nanodollars === charge.nanodollars) return "";
  let line = `,"estimate":{"usd":${nanodollars === undefined ? null : toUsd(nanodollars)}`;
  if (tokens > 0) line += `,"tokens":${tokens}`;
  if (metered) line += ',"metered":true';
  if (openOutput)
    line += `,"open_output":[${openOutput.limit},${openOutput.choices},${openOutput.nanodollarsPerToken}]`;
  if (unmeterable !== undefined) line += `,"unmeterable":"${json.unquoted(unmeterable)}"`;
  return `${line}}`;
}

function decision(outcome: Outcome, json: Redactor): string {
  const { refusal, end, fired } = outcome;
  let line = `,"seq":[${outcome.decidedSeq},${outcome.settledSeq}${outcome.hookedSeq ? `,${outcome.hookedSeq}` : ""}]`;
  if (outcome.fallbackFor) line += `,"fallback_for":${outcome.fallbackFor}`;
  if (outcome.waitedMs > 0) line += `,"waited_ms":${Math.ceil(outcome.waitedMs)}`;
  if (outcome.settledSeq > 0) line += `,"settled_ms":${outcome.settledAtMs - outcome.decidedAtMs}`;
  if (refusal) {
    line += `,"refusal":{"rule":"${json.unquoted(refusal.rule)}","status":"${json.unquoted(refusal.status)}"`;
    const limit = outcome.limits.find(({ id }) => id === refusal.rule);
    line += `,"message":"${json.unquoted(refusal.message)}"${limit ? `,"max":${limit.max}` : ""}}`;
  }
  if (end) line += reply(end, json);
  if (outcome.unsent) line += ',"unsent":true';
  if (outcome.abandoned) line += ',"abandoned":true';
  if (outcome.uncacheable) line += ',"uncacheable":true';
  if (outcome.pauseMs) line += `,"pause_ms":${outcome.pauseMs}`;
  if (outcome.outgrewHold) line += ',"outgrew_hold":true';
  if (fired.length === 0) return line;
  const firings = fired.map(
    ({ rule, effect, shadow }) =>
      `{"rule":"${json.unquoted(rule)}","effect":"${effect}"${shadow ? ',"shadow":true' : ""}}`,
  );
  return `${line},"fired":[${firings.join(",")}]`;
}

function reply({ httpStatus, durationMs, error }: ToolEnd, json: Redactor): string {
  let line = `,"reply":{"status":${httpStatus},"ms":${Math.round(durationMs)}`;
  if (error) line += `,"error":"${json.unquoted(error.message)}"`;
  if (error?.type) line += `,"error_type":"${error.type}"`;
  return `${line}}`;
}

const clock = { second: Number.NaN, prefix: "" };

/** `toISOString` takes longer than the rest of a line, so it is asked once a second. */
function isoTime(ms: number): string {
  const second = Math.floor(ms / 1000);
  if (second !== clock.second) {
    clock.second = second;
    clock.prefix = new Date(second * 1000).toISOString().slice(0, -4);
  }
  const fraction = Math.floor(ms - second * 1000);
  return `${clock.prefix}${fraction < 10 ? "00" : fraction < 100 ? "0" : ""}${fraction}Z`;
}
