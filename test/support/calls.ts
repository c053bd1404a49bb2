import { request } from "undici";

/** One call through a gateway. `json` is the body, if it is JSON. */
export async function call({ url }, path, { session = "s", tenant, tool, headers = {}, ...options } = {}) {
  const named = { "x-session-id": session, "x-tenant-id": tenant, "x-tool-name": tool, ...headers };
  const reply = await request(url + path, { headers: named, ...options });
  const text = await reply.body.text();
  return {
    status: reply.statusCode,
    headers: reply.headers,
    text,
    json: text.startsWith("{") ? JSON.parse(text) : undefined,
  };
}

export function times(count, make) {
  return Promise.all(Array.from({ length: count }, (_, i) => make(i)));
}

export async function inTurn(count, make) {
  const results = [];
  for (let i = 0; i < count; i++) results.push(await make(i));
  return results;
}

export function statuses(replies) {
  return replies.map(({ status }) => status);
}

/** The sum of the series whose line starts so. */
export async function metricSum({ adminUrl }, start) {
  const lines = (await (await request(`${adminUrl}/metrics`)).body.text()).split("\n");
  return lines.filter((line) => line.startsWith(start)).reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}

export function waitingCalls({ runtime }) {
  return runtime.state().waiting.reduce((sum, { calls }) => sum + calls, 0);
}

/** A clock that moves only when told to. */
export function manualClock(startMs = Date.UTC(2027, 0, 15, 12)) {
  const clock = () => clock.nowMs;
  clock.nowMs = startMs;
  return clock;
}
