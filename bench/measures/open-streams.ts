/** The delay that each contender adds to an event, while many slow streams are open at once. */

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import { direct } from "../contenders/peers.ts";
import { pacedChat } from "../load/traffic.ts";
import { EVENT_INTERVAL_MS } from "../rig/replies.ts";
import { modelServer } from "../rig/upstreams.ts";
import type { Measure } from "../row.ts";
import { type Entrant, type Entry, enter } from "./entrant.ts";
import { addedToDirect, type Timings } from "./latency.ts";

/** The streams open evenly over this time, which spreads their events evenly too. */
const OPENING_MS = 1000;
const WARM_UP_MS = 2000;

export function openStreams(streams: number, entries: readonly Entry[]): Measure {
  return async (run) => {
    const measuredMs = 2 * run.seconds * 1000;
    const events = (OPENING_MS + WARM_UP_MS + measuredMs) / EVENT_INTERVAL_MS;
    const field = { upstream: modelServer, traffic: pacedChat(events), entries: [...entries, { contender: direct }] };
    const timings: Timings[] = [];
    for (const entrant of await enter(run, field)) {
      const { delaysMs } = await entrant.audited(0, () => listen(entrant, streams, events));
      timings.push({ entrant, delaysMs });
    }
    return addedToDirect(timings);
  };
}

/** Times the events that come after the warm-up, while every stream is open. */
async function listen(
  entrant: Entrant,
  streams: number,
  events: number,
): Promise<{ calls: number; delaysMs: number[] }> {
  const [client] = entrant.clients;
  const warmAtMs = performance.now() + OPENING_MS + WARM_UP_MS;
  const delaysMs: number[] = [];
  let open = 0;

  const follow = async (index: number): Promise<void> => {
    await sleep((index * OPENING_MS) / streams);
    const reply = await client.prepare(client.nextIds())();
    let [seen, ending] = [0, ""];
    const parser = createParser({
      onEvent({ data }) {
        const sentNs = /"content":"(\d+)"/.exec(data)?.[1];
        if (sentNs === undefined) return;
        seen++;
        if (open === streams && performance.now() > warmAtMs)
          delaysMs.push(Number(process.hrtime.bigint() - BigInt(sentNs)) / 1e6);
      },
    });
    open++;
    await new Promise((resolve, reject) => {
      reply.body.on("end", resolve).on("error", reject);
      reply.body.on("data", (chunk: Buffer) => {
        const text = chunk.toString("latin1");
        parser.feed(text);
        if (seen === events || seen === 0) ending += text;
      });
    });
    open--;
    entrant.checkReply({ status: reply.statusCode, body: ending });
    assert.equal(seen, events, `${entrant.label} lost events`);
  };

  await Promise.all(Array.from({ length: streams }, (_, index) => follow(index)));
  assert(delaysMs.length > 0, `${entrant.label} never had ${streams} streams open`);
  return { calls: streams, delaysMs };
}
