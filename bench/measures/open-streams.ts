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

const OPENING_MS = 1000;
/** Each stream's first events are not timed. */
const WARM_UP_EVENTS = 20;
/** Nor are its last, which come while other streams are closing. */
const CLOSING_EVENTS = 2;

export function openStreams(streams: number, entries: readonly Entry[]): Measure {
  return async (run) => {
    const measuredMs = 2 * run.seconds * 1000;
    const events = WARM_UP_EVENTS + measuredMs / EVENT_INTERVAL_MS + CLOSING_EVENTS;
    const field = {
      upstream: modelServer,
      traffic: pacedChat(streams, events),
      entries: [...entries, { contender: direct }],
    };
    const timings: Timings[] = [];
    for (const entrant of await enter(run, field)) {
      const { delaysMs } = await entrant.audited(0, () => listen(entrant, streams, events));
      timings.push({ entrant, delaysMs });
    }
    return addedToDirect(timings);
  };
}

async function listen(
  entrant: Entrant,
  streams: number,
  events: number,
): Promise<{ calls: number; delaysMs: number[] }> {
  const [client] = entrant.clients;
  const delaysMs: number[] = [];

  const follow = async (index: number): Promise<void> => {
    await sleep((index * OPENING_MS) / streams);
    const reply = await client.prepare(client.nextIds())();
    let [seen, ending] = [0, ""];
    const parser = createParser({
      onEvent({ data }) {
        const sentNs = /"content":"(\d+)"/.exec(data)?.[1];
        if (sentNs === undefined) return;
        seen++;
        if (seen > WARM_UP_EVENTS && seen <= events - CLOSING_EVENTS)
          delaysMs.push(Number(process.hrtime.bigint() - BigInt(sentNs)) / 1e6);
      },
    });
    await new Promise((resolve, reject) => {
      reply.body.on("end", resolve).on("error", reject);
      reply.body.on("data", (chunk: Buffer) => {
        const text = chunk.toString("latin1");
        parser.feed(text);
        if (seen === events || seen === 0) ending += text;
      });
    });
    entrant.checkReply({ status: reply.statusCode, body: ending });
    assert.equal(seen, events, `${entrant.label} lost events`);
  };

  await Promise.all(Array.from({ length: streams }, (_, index) => follow(index)));
  return { calls: streams, delaysMs };
}
