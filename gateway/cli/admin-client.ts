import { request } from "undici";
import { printable } from "./admin-format.ts";

export interface AdminRequest {
  /** Below `/api/`. */
  readonly path: string;
  readonly query?: Readonly<Record<string, string>>;
  /** Makes it a POST. */
  readonly body?: object;
}

/** The command line was at fault, not the gateway. */
export class Misuse extends Error {}

const TIMEOUT_MS = 30_000;

/** Rejects with a message that is fit to print. */
export async function askGateway(
  admin: string,
  token: string | undefined,
  { path, query, body }: AdminRequest,
): Promise<unknown> {
  const base = baseUrl(admin);
  const reply = await request(`${base}/api/${path}?${new URLSearchParams(query)}`, {
    method: body === undefined ? "GET" : "POST",
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token.trim()}` }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch((error: NodeJS.ErrnoException) => {
    throw new Error(
      `no gateway answers at ${base} (${error.message || error.code}). Start one with "spendgate serve", or give its admin address with --admin.`,
    );
  });
  const value: unknown = await reply.body.json().catch(() => undefined);
  if (reply.headers["spendgate-admin"] === undefined || value === undefined)
    throw new Error(`${base} answered ${reply.statusCode}, but not as a gateway's admin port does. Check --admin.`);
  if (reply.statusCode === 200) return value;
  const { error } = value as { error: string };
  if (reply.statusCode === 401) throw new Error(`${printable(error)}: set SPENDGATE_ADMIN_TOKEN to the gateway's`);
  throw new (reply.statusCode === 400 ? Misuse : Error)(printable(error));
}

/** Takes what `serve --admin` takes, so that one variable serves both: "every address" means this machine. */
function baseUrl(admin: string): string {
  const address = admin.replace(/^(?:0\.0\.0\.0:|:)?(\d+)$/, "127.0.0.1:$1").replace(/^\[::\]:/, "[::1]:");
  const text = address.includes("://") ? address : `http://${address}`;
  if (!/^https?:/i.test(text) || !URL.canParse(text))
    throw new Misuse("--admin must be HOST:PORT, or an http or https URL");
  const { origin, pathname } = new URL(text);
  return origin + pathname.replace(/\/$/, "");
}
