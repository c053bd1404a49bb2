import type { Scope, Template, ValueTemplate } from "../scope.ts";
import { isMissing, isObject } from "./compare.ts";
import { ExpressionError } from "./error.ts";
import { type Token, textOf, tokenise } from "./tokens.ts";
import { type Context, derived, type Read, readsOf, resolve, type Variable } from "./variables.ts";

/** Text and placeholders in turn: there is always one more text than placeholders. */
interface Parts {
  readonly texts: readonly string[];
  readonly placeholders: readonly Variable[];
}

/** Throws an `ExpressionError`. */
export function compileTemplate(source: string, context: Context): Template {
  const parts = parse(source, context);
  return {
    source,
    reads: readsOf(parts.placeholders),
    render: (scope) => render(parts, scope),
    values: (scope) => parts.placeholders.map((placeholder) => placeholder.read(scope) ?? undefined),
  };
}

/** Throws an `ExpressionError` whose offset is within the string at fault. */
export function compileValue(value: unknown, context: Context): ValueTemplate {
  const variables: Variable[] = [];
  const compile = (node: unknown): Read => {
    if (typeof node === "string") {
      const parts = parse(node, context);
      variables.push(...parts.placeholders);
      const whole = parts.texts.length === 2 && parts.texts.join("") === "" ? parts.placeholders[0] : undefined;
      return whole ? (scope) => whole.read(scope) ?? "" : (scope) => render(parts, scope);
    }
    if (Array.isArray(node)) {
      const items = node.map(compile);
      return (scope) => items.map((item) => item(scope));
    }
    if (!isObject(node)) return () => node;
    const members = Object.entries(node).map(([key, member]) => [key, compile(member)] as const);
    return (scope) => Object.fromEntries(members.map(([key, member]) => [key, member(scope)]));
  };
  const read = compile(value);
  return { reads: readsOf(variables), render: read };
}

/** `cache.get('key')`. The key is a template, as it is in the action that stores the value. */
export function storedAt(key: Token, context: Context): Variable {
  try {
    const parts = parse(textOf(key), context);
    return derived(parts.placeholders, (scope) => scope.stored(render(parts, scope)), "stored");
  } catch (error) {
    throw error instanceof ExpressionError ? new ExpressionError(error.message, key.offset) : error;
  }
}

export function toText(value: unknown): string {
  if (typeof value === "string") return value;
  return isMissing(value) ? "" : JSON.stringify(value);
}

function render({ texts, placeholders }: Parts, scope: Scope): string {
  let text = texts[0] as string;
  for (let i = 0; i < placeholders.length; i++) {
    text += toText((placeholders[i] as Variable).read(scope)) + texts[i + 1];
  }
  return text;
}

function parse(source: string, context: Context): Parts {
  const texts: string[] = [];
  const placeholders: Variable[] = [];
  let offset = 0;
  // In `{{{x}}}` the outer braces are text.
  const opening = /\{\{(?!\{)/g;
  for (let open = opening.exec(source); open !== null; open = opening.exec(source)) {
    const closes = source.includes("}}", open.index);
    const { tokens, end } = tokenise(source, closes ? opening.lastIndex : source.length, "}}");
    if (end >= source.length) throw new ExpressionError('this "{{" has no closing "}}"', open.index);
    texts.push(source.slice(offset, open.index));
    placeholders.push(placeholder(tokens, end, context));
    offset = end + 2;
    opening.lastIndex = offset;
  }
  return { texts: [...texts, source.slice(offset)], placeholders };
}

/** `a ?? b ?? 'c'`: the first that is not missing. */
function placeholder(tokens: readonly Token[], end: number, context: Context): Variable {
  const split = tokens.findIndex((token) => token.text === "??");
  if (split < 0) return term(tokens, end, context);
  const first = term(tokens.slice(0, split), end, context);
  const rest = placeholder(tokens.slice(split + 1), end, context);
  return derived([first, rest], (scope) => first.read(scope) ?? rest.read(scope));
}

function term(tokens: readonly Token[], end: number, context: Context): Variable {
  const [first, second, key] = tokens;
  if (first?.text === "cache.get" && second?.text === "(" && key && tokens.length === 4 && tokens[3]?.text === ")") {
    if (key.type === "string") return storedAt(key, context);
    const variable = term([key], end, context);
    return derived([variable], (scope) => scope.stored(toText(variable.read(scope))), "stored");
  }
  if (first?.type === "path" && second === undefined) return resolve(first, context);
  const value = literal(tokens);
  if (value !== undefined) return { needs: [], read: () => value };
  throw new ExpressionError(
    "a placeholder holds a variable and, if you wish, a default: {{tool.params.query ?? 'none'}}",
    (second ?? first)?.offset ?? end,
  );
}

function literal(tokens: readonly Token[]): unknown {
  if (tokens.length === 1 && tokens[0]?.type === "string") return textOf(tokens[0]);
  const text = tokens.map((token) => token.text).join(" ");
  return /^(?:true|false|null|(?:- )?\d[^ ]*)$/.test(text) ? JSON.parse(text.replace(" ", "")) : undefined;
}
