import assert from "node:assert/strict";
import { test } from "node:test";
import { readPolicy } from "../../gateway/config.ts";
import { boundOf } from "../../policies/bound/bound.ts";
import { gateway } from "../support/gateway.ts";
import { upstream } from "../support/upstream.ts";

const CENT = 10_000_000;

test("a session that floods a real gateway under many names spends exactly the bound", async (t) => {
  const { url, seen } = await upstream(t);
  const running = await gateway(t, {
    config: `
execution:
  hooks:
    - id: cap
      on: tool_start
      condition: { type: expression, expr: "tool.name == 'web_search' && session.tool_calls.web_search.count >= 4" }
      action: { type: gate, result: { status: rate_limited, fallback_tool: alt.search } }
gateway:
  upstreams:
    web: { url: "${url}/web", tools: { web.search: { match: /*, cost_usd: 0.05 } } }
    alt: { url: "${url}/alt", tool: alt.search, tools: { alt.search: { match: GET /s, cost_usd: 0.02 } } }
  limits:
    - { per: session, tool: alt.search, usd: 0.07 }
`,
  });
  const paths = ["/web", "/web/", "/web/a/B", "/web//x?q=1", "/alt/s", "/alt/other"];
  const calls = paths.flatMap((path) =>
    ["web.search", "Web__Search", "alt.search", "unheard.of"].map(async (name) => {
      const headers = { "x-session-id": "one", "x-tool-name": name };
      await (await fetch(running.url + path, { headers })).arrayBuffer();
    }),
  );
  await Promise.all(calls);
  const billed = seen.reduce((sum, request) => sum + (request.url.startsWith("/web") ? 5 : 2) * CENT, 0);
  const { session } = boundOf(await readPolicy([running.file], { env: {} }), 1);
  assert.deepEqual([billed, seen.length], [26 * CENT, 7]);
  assert.deepEqual([session.nanodollars, session.calls], [billed, seen.length]);
});
