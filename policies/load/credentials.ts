/** The headers and query parameters that an upstream's calls are given. */

import type { Upstream } from "../policy.ts";
import type { Reader } from "./reader.ts";
import { find, type Node } from "./tree.ts";
import * as v from "./values.ts";

export const headerValue = v.matching("one line of ASCII text", /^[\t\x20-\x7e]+$/, { secret: true });
export const queryValue = v.matching("one line of text", /^[^\p{Cc}]+$/u, { secret: true });

const HEADER_NAME = /^[!#$%&'*+.^`|~\w-]+$/;
/** They frame the message or steer the connection, which is the gateway's own job. */
const CONNECTION_HEADER =
  /^(host|connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|content-length|expect)$/;
const CREDENTIAL_NAME = /auth|key|token|secret|passw|cookie|credential|sig/i;
/** Longer than a version or a media type, and shorter than any provider's key. */
const CREDENTIAL_LENGTH = 20;

export interface Credentials extends Pick<Upstream, "headers" | "query" | "credentialName"> {
  readonly secrets: readonly string[];
}

export function readCredentials(reader: Reader, upstream: Node, subject: string): Credentials {
  const injected = { headers: new Map<string, string>(), query: new Map<string, string>() };
  const secrets: string[] = [];
  const names = { variables: new Set<string>(), literal: [] as string[], other: [] as string[] };
  for (const place of ["headers", "query"] as const) {
    const inHeader = place === "headers";
    for (const [written, { keyAt, node }] of reader.entries(find(upstream, place), `${place} in ${subject}`)) {
      const name = inHeader ? written.toLowerCase() : written;
      const label = `${inHeader ? "header" : "query parameter"} ${name}`;
      const problem = inHeader ? headerProblem(name, injected.headers) : undefined;
      if (problem) reader.report(keyAt, `${subject} ${problem}`);
      const value = problem
        ? undefined
        : reader.read(inHeader ? headerValue : queryValue, node, `${label} in ${subject}`);
      if (value === undefined) continue;
      injected[place].set(name, value);
      const variables = reader.substitutions(node);
      for (const variable of variables) names.variables.add(variable.name);
      const secret = variables.length > 0 || CREDENTIAL_NAME.test(name) || value.length >= CREDENTIAL_LENGTH;
      if (secret) secrets.push(value, withoutScheme(value));
      secrets.push(...variables.flatMap((variable) => variable.value ?? []));
      names[secret ? "literal" : "other"].push(label);
    }
  }
  return {
    ...injected,
    secrets,
    credentialName: [...names.variables].join(", ") || (names.literal[0] ?? names.other[0]),
  };
}

export function withoutScheme(value: string): string {
  return value.replace(/^(?:Bearer|Basic|Token) +/i, "");
}

function headerProblem(name: string, earlier: ReadonlyMap<string, string>): string | undefined {
  // A header written with no space after its colon has the credential in its name, so the name is not repeated.
  if (!HEADER_NAME.test(name)) return "has a header whose name is not valid. Write name: value, with a space.";
  if (CONNECTION_HEADER.test(name)) return `can't set the header ${name}: the gateway writes it for each connection.`;
  return earlier.has(name) ? `sets the header ${name} twice.` : undefined;
}
