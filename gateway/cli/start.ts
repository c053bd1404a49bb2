import { existsSync } from "node:fs";
import type { Command } from "commander";
import type { Flags } from "../../policies/load/load.ts";
import { DEFAULT_POLICY, serve, withServeOptions } from "./serve.ts";

/** What `npm start` runs: `serve`, or an example when there is nothing to serve. */
export function register(program: Command): void {
  withServeOptions(program.command("start", { hidden: true })).action(async (files: string[], flags: Flags) => {
    if (files.length > 0 || flags.upstream || process.env.SPENDGATE_UPSTREAM || existsSync(DEFAULT_POLICY)) {
      await serve(files, flags);
    } else await serveExample(flags);
  });
}

async function serveExample(flags: Flags): Promise<void> {
  const { SESSION_CAP_POLICY } = await import("../demo/examples.ts");
  const { startSearchApi } = await import("../demo/search-api.ts");
  const api = await startSearchApi();
  // The stand-in is on this machine, where no egress proxy could reach it.
  process.env.no_proxy = "*";
  const { url, adminUrl } = await serve([SESSION_CAP_POLICY], {
    store: "memory",
    tool: "web.search",
    ...flags,
    upstream: api.url,
  }).catch((error: unknown) => {
    api.close();
    throw error;
  });
  const curl = (query: string): string => `curl -H 'x-session-id: me' "${url}/search?query=${query}"`;
  console.log(`
There is no ${DEFAULT_POLICY} here, so this is policies/examples/session-cap.yaml in front of a stand-in search API.

  # Ten searches go upstream, and one carries a warning.
  for i in $(seq 10); do ${curl("topic+$i")}; done

  # Past the cap, a repeat comes from the cache and a new query is refused.
  ${curl("topic+3")}
  ${curl("something+new")}

The page is at ${adminUrl}/ and the metrics at ${adminUrl}/metrics
`);
}
