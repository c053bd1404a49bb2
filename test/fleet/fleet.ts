import { request } from "undici";
import { gateway } from "../support/gateway.ts";
import { until } from "../support/until.ts";

/** A policy with one upstream, `api`, whose one tool is `web.search`. `tool` and `rest` add to the two. */
export function searchPolicy(url, settings = {}, { tool = {}, ...rest } = {}) {
  const tools = { "web.search": { match: "/search", cost_usd: 0.005, ...tool } };
  return { gateway: { upstreams: { api: { url, tools, ...rest } }, ...settings } };
}

export function gateways(t, count, options) {
  return Promise.all(Array.from({ length: count }, () => gateway(t, options)));
}

export async function search({ url }, session, query = encodeURIComponent(session)) {
  const { statusCode, body } = await request(`${url}/api/search?query=${query}`, {
    headers: { "x-session-id": session },
  });
  const text = await body.text();
  return { status: statusCode, text, body: text.startsWith("{") ? JSON.parse(text) : undefined };
}

export async function metric({ adminUrl }, series) {
  const lines = (await (await request(`${adminUrl}/metrics`)).body.text()).split("\n");
  return Number(lines.find((line) => line.startsWith(`${series} `))?.split(" ")[1]);
}

export async function storeIsUp(fleet) {
  for (const one of fleet) await until(async () => (await metric(one, "spendgate_store_up")) === 1);
}

export function countOf(replies, status) {
  return replies.filter((reply) => reply.status === status).length;
}
