/** From a request to the call that it makes. */

import type { Plan } from "../../policies/engine/plan.ts";
import type { Tool } from "../../policies/policy.ts";
import { Failure } from "../failures.ts";
import type { Batch, Dialogue } from "../protocols/protocol.ts";
import type { Exchange } from "./exchange.ts";
import { checkedId, toolHeader } from "./ids.ts";
import { ProxyCall } from "./proxy-call.ts";
import { bodyMayRoute, routedTool } from "./routes.ts";

/** A bare dialogue costs nothing and passes uncounted. */
export type Opened = ProxyCall | Batch | Dialogue;

/** Reads the body only if the protocol or the policy needs it, and answers at once if neither does. */
export function open(exchange: Exchange): Opened | Promise<Opened> {
  const { upload, mount, request } = exchange;
  const unread = upload !== undefined && request.body === undefined;
  if (unread && (mount.protocol.needsBody(request) || bodyMayRoute(mount, request))) return readAndOpen(exchange);
  if (unread && upload.small && upload.raw === undefined) return receiveAndOpen(exchange);
  const dialogue = mount.protocol.open(request);
  if ("parts" in dialogue || !dialogue.counts) return dialogue;
  const plan = planOf(exchange, dialogue, routedTool(mount, request));
  if (unread && (plan.readsParams || isCacheTool(plan))) return readAndOpen(exchange);
  checkedId(dialogue.model, "model name");
  return new ProxyCall(exchange, dialogue, plan);
}

async function readAndOpen(exchange: Exchange): Promise<Opened> {
  exchange.request = { ...exchange.request, body: await exchange.upload?.read() };
  return open(exchange);
}

async function receiveAndOpen(exchange: Exchange): Promise<Opened> {
  const raw = await exchange.upload?.receive();
  const { request } = exchange;
  if (request.headers["content-encoding"] === undefined) exchange.request = { ...request, body: raw };
  return open(exchange);
}

/** A header comes last, so it can't rename a call that anything else names. */
function planOf({ site, mount, request, standIn }: Exchange, dialogue: Dialogue, routed: Tool | undefined): Plan {
  const { upstream, protocol } = mount;
  const name =
    standIn?.tool ??
    routed?.name ??
    checkedId(dialogue.tool, "tool name") ??
    upstream.tool ??
    toolHeader(request.headers["x-tool-name"]);
  if (name !== undefined) return site.plans.for(upstream, name);
  const { capsByToolName, settings } = site.policy;
  if (capsByToolName && !settings.shadow && mount.routed.length === 0 && !protocol.namesCalls) {
    throw new Failure(
      "tool_not_named",
      "The policy caps tools by name, and nothing names this call. Send the header x-tool-name, or " +
        (upstream.root ? "start the gateway with --tool NAME." : `give upstream "${upstream.name}" a tool: or routes.`),
    );
  }
  return site.plans.for(upstream, mount.unnamedTool);
}

/** The gateway answers these itself, unless the upstream has a tool of that name. */
export function isCacheTool({ policy, key, tool }: Plan): boolean {
  return policy.cacheTools && (key === "cache_get" || key === "cache_set") && tool?.route === undefined;
}
