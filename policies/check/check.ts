import { formatPosition } from "../load/errors.ts";
import type { Hook, Limit, Policy } from "../policy.ts";
import { findHoles } from "./holes.ts";
import { describeHook, describeLimit, describeTool, describeUpstream } from "./sentences.ts";

/** What a policy enforces and what it doesn't, for a person to read. */
export function describePolicy(policy: Policy): string {
  const rule = ({ id, shadow }: Hook | Limit, sentence: string): string =>
    `${id}${shadow ? " (shadow)" : ""}: ${sentence}`;
  const sections = {
    Upstreams: policy.upstreams.flatMap((upstream) => [
      describeUpstream(upstream),
      ...upstream.tools.map((tool) => `  ${describeTool(tool)}`),
    ]),
    Hooks: policy.hooks.map((hook) => rule(hook, describeHook(policy, hook))),
    Limits: policy.limits.map((limit) => rule(limit, describeLimit(policy, limit))),
    Skipped: policy.skipped.map(({ id, reason, at }) => `${id} (${formatPosition(at)}): ${reason}.`),
    Holes: findHoles(policy),
  };
  const text = Object.entries(sections)
    .filter(([, lines]) => lines.length > 0)
    .map(([title, lines]) => `${title}\n${lines.map((line) => `  ${line}\n`).join("")}`)
    .join("\n");
  // A hook's text may have been made from a secret, and this output ends up in CI logs.
  return policy.secrets
    .filter(({ length }) => length >= 6)
    .reduce((safe, secret) => safe.replaceAll(secret, "[secret]"), text);
}
