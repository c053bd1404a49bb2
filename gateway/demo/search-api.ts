import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

export interface SearchApi {
  readonly url: string;
  /** How many searches it has served, and so billed. */
  served(): number;
  close(): void;
}

/** A stand-in for a paid search API, on a free loopback port. */
export async function startSearchApi(): Promise<SearchApi> {
  let served = 0;
  const server = createServer((req, res) => {
    const query = new URL(req.url ?? "/", "http://localhost").searchParams.get("query") ?? "";
    served++;
    const results = [{ title: `About ${query}`, url: `https://example.com/${encodeURIComponent(query)}` }];
    res.setHeader("content-type", "application/json").end(`${JSON.stringify({ query, results })}\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    served: () => served,
    close: () => server.close().closeAllConnections(),
  };
}
