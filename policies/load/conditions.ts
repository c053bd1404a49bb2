import type { Condition } from "../policy.ts";
import { errorTypes } from "../scope.ts";
import { toolPattern } from "../tools.ts";
import { conditionSchemas } from "./dialect.ts";
import { advice } from "./spelling.ts";
import { expressionAt, type Site } from "./templates.ts";
import { find, type Node, positionOf } from "./tree.ts";
import type { Typed } from "./typed.ts";

/** Takes a condition whose types are all known and all the gateway's. */
export async function compileCondition(site: Site, { type, node, children }: Typed): Promise<Condition | undefined> {
  const { reader, names } = site;
  const subject = `the ${type} condition of ${site.subject}`;
  const kind = type as keyof typeof conditionSchemas;
  if ((kind === "tool_failed" || kind === "error_type") && site.event !== "tool_end") {
    return reader.report(
      node.at,
      `${subject} is never true at ${site.event}, before the call is made. Use on: tool_end.`,
    );
  }
  if (kind === "tool_name") {
    const globs = reader.read(conditionSchemas[kind], node, subject)?.match.flat();
    if (globs) names.pickedBy(globs, site.subject, positionOf(node, "match"));
    return globs && { type: kind, pattern: toolPattern(globs) };
  }
  if (kind === "error_type") {
    const patterns = reader.read(conditionSchemas[kind], node, subject)?.match;
    return patterns && { type: kind, matching: matchingErrors(site, patterns, node) };
  }
  if (kind === "tool_calls") {
    const given = reader.read(conditionSchemas[kind], node, subject);
    return given && { type: kind, threshold: given.threshold };
  }
  if (!reader.read(conditionSchemas[kind], node, subject)) return undefined;
  if (kind === "expression") {
    const expression = await expressionAt(site, node, "expr");
    return expression && { type: kind, expression };
  }
  if (kind !== "all_of" && kind !== "any_of" && kind !== "not") return { type: kind };
  const key = kind === "not" ? "condition" : "conditions";
  if (children.length === 0)
    return reader.report(find(node, key)?.at ?? node.at, `${subject} needs a condition in "${key}".`);
  const conditions: Condition[] = [];
  for (const child of children) {
    const condition = await compileCondition(site, child);
    if (condition) conditions.push(condition);
  }
  if (kind !== "not") return { type: kind, conditions };
  return conditions[0] && { type: kind, condition: conditions[0] };
}

/** Each alternative must match something: one that doesn't is a slip, or an error that a gateway never sees. */
function matchingErrors({ reader, subject }: Site, patterns: readonly string[], node: Node): string[] {
  const alternatives = patterns.flatMap((pattern) => (pattern.includes("(") ? [pattern] : pattern.split("|")));
  const matching = alternatives.flatMap((alternative) => {
    const found = errorsMatching(alternative.trim());
    const message = `"${alternative}" in ${subject} matches no type of error. ${advice(alternative, errorTypes)}`;
    if (found.length === 0) reader.report(positionOf(node, "match"), message);
    return found;
  });
  return [...new Set(matching)];
}

/** A regular expression, in which a bare `*` is a glob's. The runtime's own names end in `Error`. */
function errorsMatching(pattern: string): string[] {
  try {
    const regex = new RegExp(pattern.replace(/(?<![.\])])\*/g, ".*").replaceAll("_", "") || "^$", "i");
    return errorTypes.filter((name) => regex.test(name) || regex.test(`${name}Error`));
  } catch {
    return [];
  }
}

/** A condition and all those inside it. */
export function partsOf(condition: Condition): Condition[] {
  if (condition.type === "not") return [condition, ...partsOf(condition.condition)];
  return "conditions" in condition ? [condition, ...condition.conditions.flatMap(partsOf)] : [condition];
}
