import type { Dialogue } from "../protocols/protocol.ts";
import type { Exchange } from "./exchange.ts";
import { mayRetry } from "./forward.ts";
import { outgoingOf } from "./outgoing.ts";
import { Relay, type Wants } from "./relay.ts";
import { UpstreamCall } from "./upstream-call.ts";
import { describeError } from "./upstream-errors.ts";

const NOTHING: Wants = { keep: false, read: false, edit: false };

/** Relays a request that costs nothing. */
export async function passUncounted(exchange: Exchange, dialogue: Dialogue): Promise<void> {
  const upstream = new UpstreamCall(exchange.mount.origin, outgoingOf(exchange, dialogue, undefined));
  const relay = new Relay(upstream, exchange, dialogue, NOTHING);
  await relay.run();
  if (relay.complete) relay.finish(exchange.capture && ((await relay.plain()) ?? Buffer.alloc(0)));
  else if (mayRetry(relay, exchange)) {
    exchange.retried = true;
    await passUncounted(exchange, dialogue);
  } else if (!relay.abandoned) throw describeError(upstream.error ?? new Error(), exchange.mount.upstream.name).failure;
}
