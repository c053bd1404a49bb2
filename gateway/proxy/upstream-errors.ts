import type { ErrorType, ToolEnd } from "../../policies/scope.ts";
import { Failure, type FailureCode } from "../failures.ts";

/** The first row whose pattern matches the error's code. */
const causes: readonly (readonly [RegExp, FailureCode, ErrorType, string])[] = [
  [/^UND_ERR_(?:HEADERS|BODY)_TIMEOUT$/, "upstream_timeout", "Timeout", "did not answer in time"],
  [/CONNECT_TIMEOUT|ETIMEDOUT/, "upstream_unreachable", "Timeout", "could not be reached in time"],
  [/ENOTFOUND|EAI_/, "upstream_not_found", "Network", "has a host name that does not resolve"],
  [/ECONNREFUSED|UNREACH/, "upstream_refused", "Network", "refused the connection"],
  [/CERT|SIGNATURE|ISSUER|PRX_TLS/, "upstream_untrusted", "Network", "has a certificate that is not trusted"],
  // undici calls a refused CONNECT an abort.
  [/^UND_ERR_(?:PRX|ABORTED)/, "upstream_refused", "Network", "could not be reached through the egress proxy"],
];
const otherwise = [/./, "upstream_broke", "Network", "broke off the call"] as const;

/** Gives the error's code and never its text, which can hold an address or a URL with a key in it. */
export function describeError(error: Error, upstream: string): { failure: Failure; type: ErrorType } {
  const code = String((error as { code?: unknown }).code ?? error.name);
  const [, failure, type, what] = causes.find(([pattern]) => pattern.test(code)) ?? otherwise;
  return { failure: new Failure(failure, `The upstream ${upstream} ${what} (${code}).`), type };
}

export function statusError(status: number): ToolEnd["error"] {
  if (status < 400) return undefined;
  return { type: typeOf(status), message: `HTTP ${status}` };
}

function typeOf(status: number): ErrorType | undefined {
  if (status === 429) return "RateLimit";
  if (status === 401 || status === 403) return "Auth";
  if (status === 408 || status === 504) return "Timeout";
  // 529 is Anthropic's "overloaded".
  if (status === 502 || status === 503 || status === 529) return "ServiceUnavailable";
  return status >= 500 ? "Internal" : undefined;
}
