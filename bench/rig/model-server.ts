/** The upstream for what nginx can't do: reading a long prompt before it answers, and streaming. Takes a port. */

import { createServer, type ServerResponse } from "node:http";
import { closingEvents, completion, EVENT_INTERVAL_MS, LONG_PROMPT_TOKENS, STREAM, tokenEvent } from "./replies.ts";

const EVENT_STREAM = { "content-type": "text/event-stream", "cache-control": "no-cache" };
const longCompletion = completion(LONG_PROMPT_TOKENS);
const gathered: ServerResponse[] = [];
let calls = 0;

/** Each event holds the time it was sent, on the monotonic clock that all processes share. */
function pace(response: ServerResponse, events: number): void {
  let sent = 0;
  const timer = setInterval(() => {
    if (sent++ < events) response.write(tokenEvent(String(process.hrtime.bigint())));
    else response.end(closingEvents(events).join(""));
    if (sent > events) clearInterval(timer);
  }, EVENT_INTERVAL_MS);
}

/** No stream speaks until all are open. Their events are then spread evenly over the interval. */
function gather(response: ServerResponse, streams: number, events: number): void {
  response.writeHead(200, EVENT_STREAM).flushHeaders();
  if (gathered.push(response) < streams) return;
  for (const [i, open] of gathered.splice(0).entries())
    setTimeout(pace, (i * EVENT_INTERVAL_MS) / streams, open, events);
}

createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
  const [, kind, streams, events] = (request.url ?? "").split("/");
  if (kind === "count") return void response.end(String(calls));
  calls++;
  request.resume().on("end", () => {
    if (kind === "paced") return gather(response, Number(streams), Number(events));
    if (kind === "long") return void response.setHeader("content-type", "application/json").end(longCompletion);
    response.writeHead(200, EVENT_STREAM);
    for (const event of STREAM) response.write(event);
    response.end();
  });
}).listen({ port: Number(process.argv[2]), host: "127.0.0.1", backlog: 4096 });
