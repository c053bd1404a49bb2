/** The servers behind the contenders. All run on the load's core. */

import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { request } from "undici";
import { startNginx } from "./nginx.ts";
import { freePort, LOAD_CORE, loopback, type Rig, repo, tsx } from "./rig.ts";

export interface Upstream {
  readonly url: string;
  /** The file of the authority that signed its certificate, if it speaks TLS. */
  readonly ca?: string;
  /** The calls that it has received, by its own count. */
  calls(): Promise<number>;
}

export type StartUpstream = (rig: Rig) => Promise<Upstream>;

/** nginx reads no longer a string from its configuration. Longer replies are files, which answer only GET. */
const MAX_INLINE_BYTES = 4000;

export async function getText(url: string): Promise<string> {
  return (await request(url)).body.text();
}

/** Answers every call with this JSON. */
export function answering(body: () => string, { gzip = false, tls = false } = {}): StartUpstream {
  return async (rig) => {
    const [port, statusPort] = [await freePort(), await freePort()];
    const files = tls ? await certificates(rig) : undefined;
    const server = startNginx(
      rig,
      LOAD_CORE,
      `server {
        listen 127.0.0.1:${port} backlog=4096 ${files ? "ssl" : ""};
        ${files ? `ssl_protocols TLSv1.3; ssl_certificate ${files.cert}; ssl_certificate_key ${files.key};` : ""}
        types {}
        default_type application/json;
        add_header cache-control "private, max-age=0";
        add_header vary accept-encoding;
        add_header x-request-id req-$connection-$connection_requests;
        add_header x-content-type-options nosniff;
        location / { ${replyDirectives(rig, body(), gzip)} }
      }
      server { listen 127.0.0.1:${statusPort}; location / { stub_status; } }`,
    );
    await server.listening(statusPort);
    let statusRequests = 0;
    const calls = async (): Promise<number> => {
      const status = await getText(loopback(statusPort));
      return Number(/requests\s+\d+ \d+ (\d+)/.exec(status)?.[1]) - ++statusRequests;
    };
    return { url: `${files ? "https" : "http"}://127.0.0.1:${port}`, ca: files?.ca, calls };
  };
}

function replyDirectives(rig: Rig, body: string, gzip: boolean): string {
  if (!gzip && body.length <= MAX_INLINE_BYTES) return `return 200 '${body}';`;
  const file = gzip ? rig.file("reply.gz", gzipSync(body)) : rig.file("reply", body);
  // A location's own add_header would drop the server's, so the encoding is left to gzip_static.
  const compressed = gzip ? "gzip_static always;" : "";
  return `sendfile on; tcp_nopush on; open_file_cache max=4; ${compressed} root ${join(file, "..")}; rewrite ^ /reply break;`;
}

async function certificates(rig: Rig): Promise<{ ca: string; cert: string; key: string }> {
  const dir = rig.folder("tls");
  const [ca, caKey, cert, key] = [join(dir, "ca"), join(dir, "ca-key"), join(dir, "cert"), join(dir, "key")];
  const create = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(" ");
  const openssl = (...args: string[]): Promise<string> =>
    rig.start(LOAD_CORE, ["openssl", ...create, ...args]).output();
  await openssl("-subj", "/CN=Bench CA", "-out", ca, "-keyout", caKey);
  const leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"];
  await openssl("-subj", "/CN=upstream", ...leaf, "-CA", ca, "-CAkey", caKey, "-out", cert, "-keyout", key);
  return { ca, cert, key };
}

export const modelServer: StartUpstream = async (rig) => {
  const port = await freePort();
  await rig.start(LOAD_CORE, tsx(repo("bench/rig/model-server.ts"), String(port))).listening(port);
  return { url: loopback(port), calls: async () => Number(await getText(`${loopback(port)}/count`)) };
};

/** Resolves to its URL. */
export async function startRedis(rig: Rig): Promise<string> {
  const port = await freePort();
  const server = rig.start(LOAD_CORE, ["redis-server", "--bind", "127.0.0.1", "--port", String(port), "--save", ""]);
  await server.listening(port);
  return `redis://127.0.0.1:${port}`;
}
