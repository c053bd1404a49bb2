/** Words a schema's complaints for the person who wrote the file. */

import type { z } from "zod";
import type { Mistake } from "./errors.ts";
import { advice, suggestion } from "./spelling.ts";
import { find, isBlank, keyPosition, type Node, type Path, positionOf, writtenText } from "./tree.ts";
import type { Wording } from "./values.ts";

type Issue = z.core.$ZodIssue;

const MAX_QUOTED_LENGTH = 60;

export function describeIssue(issue: Issue, root: Node, subject: string, base: Path = []): Mistake[] {
  const path = [...base, ...issue.path];
  const node = find(root, ...path);
  if (issue.code === "invalid_union") {
    // Each union lists its mapping or list first, so the first branch of the right shape is the one meant.
    const fits = (branch: Issue[]): boolean =>
      !branch.some(({ code, path }) => code === "invalid_type" && !path.length);
    return (issue.errors.find(fits) ?? issue.errors.flat()).flatMap((inner) =>
      describeIssue(inner, root, subject, path),
    );
  }
  const keys = path.filter((step) => typeof step === "string").join(".");
  if (issue.code === "unrecognized_keys") {
    const where = keys ? `${keys} of ${subject}` : subject;
    return issue.keys.map((key) => ({
      at: keyPosition(node ?? root, key),
      message: `unknown key "${key}" in ${where}. ${keyAdvice(key, find(node, key), issue.message.split(" "))}`,
    }));
  }
  const expected =
    issue.code === "invalid_type" ? (issue.expected === "array" ? "a list" : "a mapping") : issue.message;
  const at = positionOf(root, ...path);
  if (!node) return [{ at, message: `${subject} needs "${keys}": ${expected}.` }];
  const { options, secret }: Wording = issue.code === "custom" ? (issue.params ?? {}) : { secret: true };
  const hint = options && suggestion(writtenText(node), options);
  const found = secret && node.kind === "scalar" && !isBlank(node) ? "" : `, but is ${describeNode(node, false)}`;
  const message = `${keys ? `${keys} in ${subject}` : subject} must be ${expected}${found}.`;
  return [{ at, message: hint ? `${message} ${hint}` : message }];
}

function keyAdvice(key: string, value: Node | undefined, valid: readonly string[]): string {
  if (/^\d+$/.test(key) && isBlank(value)) return "A comma ends a value here: write numbers like 1000 or 0.5.";
  if (key.includes(":")) return "Put a space after the colon.";
  if (key.includes("\u00a0")) return "It has a no-break space: use plain spaces.";
  const split = isBlank(value) && !suggestion(key, valid);
  return split ? "If it is part of the text before it, put that text in quotes." : advice(key, valid);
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
