/** Finds where an expression compares a variable with a constant. Cuts and remembered answers both come from these. */

import { asNumber, comparisons, isObject, type Operator } from "./compare.ts";
import { names } from "./translate.ts";

export interface Atom {
  /** The name that the variable is bound to. */
  readonly binding: unknown;
  readonly operator: Operator;
  readonly constant: unknown;
  /** The constant is the left operand. */
  readonly flipped: boolean;
}

type Node = Readonly<Record<string, unknown>>;

const OPERATORS = new Map((Object.keys(comparisons) as Operator[]).map((one) => [names.comparison(one), one]));

/** The comparison that each binding is used in, for the bindings that are compared directly with a constant. */
export function findAtoms(ast: unknown, atoms = new Map<unknown, Atom>()): Map<unknown, Atom> {
  if (!isObject(ast)) return atoms;
  const atom = atomAt(ast);
  if (atom) atoms.set(atom.binding, atom);
  for (const child of Object.values(ast)) findAtoms(child, atoms);
  return atoms;
}

export function atomAt(node: Node): Atom | undefined {
  const call = node.type === "apply" && isObject(node.rhs) ? node.rhs : {};
  const operator = isObject(call.procedure) ? OPERATORS.get(String(call.procedure.value)) : undefined;
  if (operator === undefined || !Array.isArray(call.arguments)) return undefined;
  const [left, right] = [bare(node.lhs), bare(call.arguments[0])];
  const flipped = left?.type !== "variable";
  const [variable, constant] = flipped ? [right, constantOf(left)] : [left, constantOf(right)];
  if (variable?.type !== "variable" || constant === undefined) return undefined;
  return { binding: variable.value, operator, constant, flipped };
}

export function holds({ operator, constant, flipped }: Atom): (value: unknown) => boolean {
  const compare = comparisons[operator];
  return flipped ? (value) => compare(constant, value) : (value) => compare(value, constant);
}

/** `'search' in tool.name` asks what `tool.name contains 'search'` does. */
export function looksInside({ operator, flipped }: Atom): boolean {
  return flipped ? operator.endsWith("in") : operator === "contains";
}

/** The amounts at which the comparison's answer changes, or undefined if they cannot be listed. */
export function cutsOf(atom: Atom, fromAmount: (amount: number) => number): number[] | undefined {
  // A number's digits can be looked for in text.
  if (typeof atom.constant === "string" && /in$|contains/.test(atom.operator)) return undefined;
  const answer = holds(atom);
  // Searching the very values that the expression will see leaves no room for a rounding error.
  return [atom.constant]
    .flat()
    .map(asNumber)
    .filter((limit) => typeof limit === "number")
    .flatMap((limit) => [least((n) => fromAmount(n) >= limit), least((n) => fromAmount(n) > limit)])
    .filter((cut) => answer(fromAmount(cut - 1)) !== answer(fromAmount(cut)));
}

/** The least safe integer for which `reached`, which never turns false again, is true. */
function least(reached: (amount: number) => boolean): number {
  let [low, high] = reached(0) ? [Number.MIN_SAFE_INTEGER, 0] : [0, Number.MAX_SAFE_INTEGER];
  while (low < high) {
    const middle = low + Math.floor((high - low) / 2);
    if (reached(middle)) high = middle;
    else low = middle + 1;
  }
  return high;
}

/** The node inside any parentheses; undefined if a filter or grouping applies to it. */
export function bare(node: unknown): Node | undefined {
  if (!isObject(node) || node.predicate || node.group || node.keepArray) return undefined;
  const inner = node.type === "block" && Array.isArray(node.expressions) ? node.expressions : [];
  return inner.length === 1 ? bare(inner[0]) : node;
}

const ARITHMETIC = new Map<unknown, (left: number, right: number) => number>([
  ["+", (left, right) => left + right],
  ["-", (left, right) => left - right],
  ["*", (left, right) => left * right],
  ["/", (left, right) => left / right],
]);

/** The value of a literal, a flat list of them, or arithmetic on them, such as `0.8 * 50`. */
function constantOf(node: Node | undefined): unknown {
  if (node === undefined) return undefined;
  if (node.type === "number" || node.type === "string" || node.type === "value") return node.value;
  if (node.type === "unary" && Array.isArray(node.expressions)) {
    const items = node.expressions.map((item) => constantOf(bare(item)));
    return items.some((item) => item === undefined || Array.isArray(item)) ? undefined : items;
  }
  if (node.type !== "binary") return undefined;
  const [left, right] = [constantOf(bare(node.lhs)), constantOf(bare(node.rhs))];
  if (typeof left !== "number" || typeof right !== "number") return undefined;
  const value = ARITHMETIC.get(node.value)?.(left, right);
  return Number.isFinite(value) ? value : undefined;
}
