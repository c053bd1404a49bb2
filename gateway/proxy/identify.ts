/** Who is calling, and what of the request may go upstream once the gateway's own keys are taken out. */

import type { IncomingMessage } from "node:http";
import { unescape as percentDecode } from "node:querystring";
import type { Caller } from "../../policies/call.ts";
import type { Upstream } from "../../policies/policy.ts";
import { Failure } from "../failures.ts";
import { digest, isCredentialName, pairName, queryCredentials } from "./credentials.ts";
import { headerName, withoutNominated } from "./headers.ts";
import { checkedId, sessionHeader, text, unnamedSession } from "./ids.ts";
import type { KeyHolder, Keyring } from "./keyring.ts";
import type { Site } from "./site.ts";
import type { Target } from "./target.ts";

export interface Identified {
  readonly caller: Caller;
  /** Less hop-by-hop headers, gateway keys and whatever the upstream's credentials replace. */
  readonly headers: string[];
  readonly query: string;
}

export function identify(req: IncomingMessage, target: Target, site: Site, nowMs: number): Identified {
  const { headers, rawHeaders } = req;
  const { keyring } = site;
  const upstream = target.mount?.upstream;
  if (keyring === undefined) site.browserGuard.check(headers);

  const keys = keyring && new KeySearch(keyring, headers["x-spendgate-key"]);
  const forwarded: string[] = [];
  let credentials = "";
  let contentType: string | undefined;
  for (let i = 0; i < rawHeaders.length; i += 2) {
    const name = headerName(rawHeaders[i] as string);
    const value = rawHeaders[i + 1] as string;
    if (!name.forwarded) continue;
    const replaced = upstream?.headers.has(name.lower) === true;
    if (((name.credential || replaced) && keys?.takes(value)) || replaced) continue;
    if (name.credential) credentials += `${name.lower}:${value}\n`;
    if (name.lower === "content-type") {
      // We would read the first, and the upstream might read the last.
      if (contentType !== undefined && contentType !== value)
        throw new Failure("bad_request", "The request has two Content-Type headers.");
      contentType = value;
    }
    forwarded.push(name.written, value);
  }
  const query = keys !== undefined || upstream?.query.size ? withoutKeys(target.query, upstream, keys) : target.query;
  credentials += queryCredentials(query);

  const credential = credentials === "" ? "" : digest(credentials);
  const session = checkedId(target.session || sessionHeader(headers), "session id");
  const caller: Caller = {
    tenant: tenantOf(keys, checkedId(text(headers["x-tenant-id"]), "x-tenant-id header")),
    session: session ?? unnamedSession(credential, nowMs),
    sessionNamed: session !== undefined,
    userId: checkedId(text(headers["x-user-id"]), "x-user-id header"),
    agentId: checkedId(text(headers["x-agent-id"]), "x-agent-id header"),
    runId: checkedId(text(headers["x-run-id"]), "x-run-id header"),
    credential,
  };
  const crossing = withoutNominated(forwarded, headers.connection);
  if (crossing.length < forwarded.length && /content-(?:type|encoding)/i.test(headers.connection as string)) {
    // We would read the body by a header that the upstream never got.
    throw new Failure("bad_request", "The Connection header may not name Content-Type or Content-Encoding.");
  }
  return { caller, headers: crossing, query };
}

/** Looks for the caller's key in every place where it might stand. */
class KeySearch {
  holder: KeyHolder | undefined;
  readonly #keyring: Keyring;

  constructor(keyring: Keyring, named: string | string[] | undefined) {
    this.#keyring = keyring;
    if (named && !this.takes(String(named))) {
      throw new Failure("unauthorized", "The key in x-spendgate-key is not one of this gateway's keys.");
    }
  }

  /** True if the value is a gateway key, which must not go upstream. The first one found names the caller. */
  takes(value: string): boolean {
    const holder = this.#keyring.holderOf(value);
    this.holder ??= holder;
    return holder !== undefined;
  }
}

function withoutKeys(query: string, upstream: Upstream | undefined, keys: KeySearch | undefined): string {
  if (query === "") return query;
  const stays = (pair: string): boolean => {
    const name = pairName(pair);
    const replaced = upstream?.query.has(name) === true;
    const taken = (replaced || isCredentialName(name)) && keys?.takes(percentDecode(pair.slice(pair.indexOf("=") + 1)));
    return !taken && !replaced;
  };
  return query.split("&").filter(stays).join("&");
}

function tenantOf(keys: KeySearch | undefined, named: string | undefined): string {
  if (keys !== undefined && keys.holder === undefined) {
    throw new Failure(
      "unauthorized",
      "Send a gateway key in x-spendgate-key, or in the place of the provider's own key.",
    );
  }
  return keys?.holder?.tenant ?? named ?? "default";
}
