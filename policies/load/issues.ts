/** Words a schema's complaints for the person who wrote the file. */

import type * as z from "zod";
import type { Mistake } from "./errors.ts";
import { advice, suggestion } from "./spelling.ts";
import { find, isBlank, keyPosition, type Node, type Path, positionOf, writtenText } from "./tree.ts";
import type { Wording } from "./values.ts";

type Issue = z.core.$ZodIssue;

const MAX_QUOTED_LENGTH = 60;

export function describeIssues(issues: readonly Issue[], root: Node, subject: string, base: Path = []): Mistake[] {
  // A misspelt key also leaves the right one missing, which is the same mistake.
  const misspelt = issues.some(({ code }) => code === "unrecognized_keys");
  return issues.flatMap((issue) => {
    const path = [...base, ...issue.path];
    const node = find(root, ...path);
    if (misspelt && !node) return [];
    if (issue.code === "invalid_union") return describeIssues(meantBranch(issue.errors), root, subject, path);
    const keys = path.filter((step) => typeof step === "string").join(".");
    if (issue.code !== "unrecognized_keys") {
      return [{ at: positionOf(root, ...path), message: describeValue(issue, node, keys, subject) }];
    }
    const where = keys ? `${keys} of ${subject}` : subject;
    return issue.keys.map((key) => ({
      at: keyPosition(node ?? root, key),
      message: describeKey(key, find(node, key), where, issue.message.split(" ")),
    }));
  });
}

/** Each union lists its mapping or list first, so the first branch of the right shape is the one meant. */
function meantBranch(branches: readonly Issue[][]): Issue[] {
  const wrongShape = ({ code, path }: Issue): boolean => code === "invalid_type" && path.length === 0;
  return branches.find((branch) => !branch.some(wrongShape)) ?? branches.flat();
}

function describeValue(issue: Issue, node: Node | undefined, keys: string, subject: string): string {
  const shape = issue.code === "invalid_type" && (issue.expected === "array" ? "a list" : "a mapping");
  const expected = shape || issue.message;
  if (!node) return `${subject} needs "${keys}": ${expected}.`;
  const place = keys ? `${keys} in ${subject}` : subject;
  const { options, secret }: Wording = issue.code === "custom" ? (issue.params ?? {}) : { secret: true };
  const hint = options && suggestion(writtenText(node), options);
  if (hint) return `unknown value ${describeNode(node, false)} for ${place}. ${hint}`;
  const hidden = secret && writtenText(node) !== "" && !isBlank(node);
  return `${place} must be ${expected}${hidden ? "" : `, but is ${describeNode(node, false)}`}.`;
}

export function describeKey(key: string, value: Node | undefined, where: string, valid: readonly string[]): string {
  // What follows a colon is a value, and may be a credential.
  const unknown = `unknown key "${key.replace(/:.+/s, ":...")}" in ${where}.`;
  if (key.includes(":")) return `${unknown} Put a space after the colon.`;
  if (key === "hooks") return `${unknown} Hooks belong under execution, runtime or an agent.`;
  if (!isBlank(value) || suggestion(key, valid)) return `${unknown} ${advice(key, valid)}`;
  if (/^\d+$/.test(key)) return `${unknown} A comma ends a value here: write numbers like 1000 or 0.5.`;
  return `${unknown} If it is part of the text before it, put that text in quotes.`;
}

/** A value is quoted as it was written, so a variable shows as its name. */
export function describeNode(node: Node, secret: boolean): string {
  if (node.kind !== "scalar") return node.kind === "list" && node.items.length === 0 ? "empty" : `a ${node.kind}`;
  if (node.value === null || node.text.trim() === "") return "empty";
  if (secret) return "a single value";
  return JSON.stringify(
    node.text.length > MAX_QUOTED_LENGTH ? `${node.text.slice(0, MAX_QUOTED_LENGTH)}...` : node.text,
  );
}
