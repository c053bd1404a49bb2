import { RE2JS } from "re2js";
import { ExpressionError } from "./error.ts";
import type { Token } from "./tokens.ts";

/**
 * A `RegexEngine` for JSONata that matches in linear time, since callers choose the text and no timeout can stop a
 * native regular expression. JSONata makes one on every evaluation, so the literals are compiled here, once.
 */
export function linearEngine(literals: readonly Token[]): RegExpConstructor {
  const compiled = new Map(literals.map(compile));
  class Engine {
    lastIndex = 0;
    readonly #pattern: RE2JS | undefined;

    constructor(literal: RegExp) {
      this.#pattern = compiled.get(String(literal));
    }

    exec(text: string): ((string | undefined)[] & { index: number }) | null {
      if (this.#pattern === undefined) throw new Error('a regular expression cannot stand before "?:"');
      const matcher = this.#pattern.matcher(text);
      if (this.lastIndex > text.length || !matcher.find(this.lastIndex)) return null;
      this.lastIndex = matcher.end();
      const groups = Array.from({ length: matcher.groupCount() + 1 }, (_, i) => matcher.group(i) ?? undefined);
      return Object.assign(groups, { index: matcher.start() });
    }
  }
  // JSONata uses only what Engine has.
  return Engine as unknown as RegExpConstructor;
}

function compile({ text, offset }: Token): [string, RE2JS] {
  const end = text.lastIndexOf("/");
  const flags = text.slice(end + 1);
  if (/[^im]/.test(flags)) throw new ExpressionError(`${text} may have only the flags i and m`, offset);
  try {
    const native = new RegExp(text.slice(1, end), `${flags}g`);
    const options = (native.ignoreCase ? RE2JS.CASE_INSENSITIVE : 0) | (native.multiline ? RE2JS.MULTILINE : 0);
    return [String(native), RE2JS.compile(RE2JS.translateRegExp(native.source), options)];
  } catch (error) {
    const cause = (error as Error).message;
    throw new ExpressionError(`${text} is not valid RE2, which has no lookaround or backreferences: ${cause}`, offset);
  }
}
