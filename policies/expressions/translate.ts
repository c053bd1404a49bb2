/**
 * Turns the policy's spellings into plain JSONata. Each use of a variable becomes a binding of its own, and JSONata
 * is given no input, so an expression has no way to reach a counter that was not seen at load.
 */

import { asNumber, comparisons, isOperator, type Operator } from "./compare.ts";
import { ExpressionError } from "./error.ts";
import { checkDollarNames, isLambda, unknownFunction } from "./functions.ts";
import { storedAt } from "./template.ts";
import { endsValue, isWildcard, stepsOf, type Token, textOf } from "./tokens.ts";
import { type Context, resolve, type Variable } from "./variables.ts";

/** The names that a translation binds. No source can hold a `§`, so none can be shadowed. */
export const names = {
  slot: (index: number): string => `§${index}`,
  comparison: (operator: Operator): string => `§compare${Object.keys(comparisons).indexOf(operator)}`,
  orElse: "§orElse",
  number: "§number",
  stored: "§stored",
} as const;

/** One use of a variable. */
export interface Slot {
  readonly variable: Variable;
  readonly offset: number;
}

export interface Translation {
  /** Gives true or false. */
  readonly jsonata: string;
  /** The source offset of each character of `jsonata`. */
  readonly offsets: readonly number[];
  readonly slots: readonly Slot[];
  /** It calls `cache.get` with a key that it computes. */
  readonly computesKey: boolean;
}

/** JSONata's binding powers, with `not` between the comparisons and `and`. Other operators bind tighter. */
const COMPARISON = 40;
const NOT = 35;
const POWERS = new Map([
  ...["??", "?:", "~>", "^"].map((text) => [text, COMPARISON] as const),
  ...["and", "or", "?", ":", ":=", "..", ",", ";"].map((text) => [text, 0] as const),
]);
const CLOSERS = new Map(["()", "[]", "{}"].map((pair) => [pair[0], pair[1]]));
const ARITHMETIC = new Set(["+", "-", "*", "/", "%"]);
const ROOTS = new Set(["session", "tenant", "tool", "cache"]);

interface Bracket {
  readonly opener: Token | undefined;
  /** Inside a filter or a step, where a bare name is a field of the item at hand. */
  readonly focused: boolean;
  /** Operators whose last operand is still being read, and the text that ends each. */
  readonly pending: { readonly power: number; readonly closing: string; readonly operator: string }[];
}

export function translate(tokens: readonly Token[], context: Context): Translation {
  checkDollarNames(tokens);
  return new Translator(tokens, context).run();
}

class Translator {
  readonly #tokens: readonly Token[];
  readonly #context: Context;
  readonly #slots: Slot[] = [];
  readonly #offsets: number[] = [];
  readonly #outer: Bracket[] = [];
  #bracket: Bracket = { opener: undefined, focused: false, pending: [] };
  #jsonata = "";
  #computesKey = false;
  #index = 0;

  constructor(tokens: readonly Token[], context: Context) {
    this.#tokens = tokens;
    this.#context = context;
  }

  run(): Translation {
    const last = this.#tokens.at(-1);
    if (last === undefined) throw new ExpressionError("the expression is empty", 0);
    this.#emit("(");
    for (let token = this.#peek(0); token !== undefined; this.#index++, token = this.#peek(0)) {
      if (token.type === "operator" && ")]}".includes(token.text)) this.#close(token);
      else if (CLOSERS.has(token.text)) this.#open(token);
      else if (endsValue(this.#tokens, this.#index - 1)) this.#infix(token);
      else this.#operand(token);
    }
    const { opener } = this.#bracket;
    if (opener) throw new ExpressionError(`this "${opener.text}" is never closed`, opener.offset);
    this.#finish(0);
    this.#emit(") ? true : false");
    return { jsonata: this.#jsonata, offsets: this.#offsets, slots: this.#slots, computesKey: this.#computesKey };
  }

  #open(token: Token): void {
    if (token.text === "{" && this.#peek(1)?.text === "{") {
      throw new ExpressionError('an expression names variables without "{{ }}"', token.offset);
    }
    const before = this.#peek(-1)?.text;
    const follows = endsValue(this.#tokens, this.#index - 1);
    const steps = follows ? token.text !== "(" || this.#peek(-2)?.text === "." : before === "." || before === "^";
    const isLambdaBody = token.text === "{" && before === ")" && this.#tokens.some(isLambda);
    this.#outer.push(this.#bracket);
    this.#bracket = { opener: token, focused: this.#bracket.focused || (steps && !isLambdaBody), pending: [] };
    this.#emit(token.text);
  }

  #close(token: Token): void {
    const outer = this.#outer.pop();
    if (outer === undefined || CLOSERS.get(this.#bracket.opener?.text) !== token.text) throw unexpected(token);
    const before = this.#peek(-1);
    if (before !== this.#bracket.opener && before?.text !== ";") this.#finish(0);
    this.#bracket = outer;
    this.#emit(token.text);
  }

  #infix(token: Token): void {
    const { text } = token;
    if (token.type !== "operator" || text === "not") throw unexpected(token, "; an operator is missing before it");
    if (!isOperator(text) && text !== "??") {
      this.#finish(POWERS.get(text) ?? Number.POSITIVE_INFINITY);
      this.#emit(text);
      return;
    }
    if (text !== "??" && isOperator(this.#bracket.pending.at(-1)?.operator ?? "")) {
      throw new ExpressionError('comparisons do not chain; join them with "and"', token.offset);
    }
    this.#finish(COMPARISON);
    // `~>` binds as a comparison does, so it takes the same left operand.
    const name = text === "??" ? names.orElse : names.comparison(text);
    this.#emit(`~> $${text === "contains" && this.#peek(1)?.type === "regex" ? text : name}(`);
    this.#bracket.pending.push({ power: COMPARISON, closing: ")", operator: text });
  }

  #operand(token: Token): void {
    const { focused, opener, pending } = this.#bracket;
    const afterDot = this.#peek(-1)?.text === ".";
    if (token.text === "$$" || ((token.text === "$" || isWildcard(token)) && !focused && !afterDot)) {
      throw new ExpressionError(`"${token.text}" would read every counter; name the ones you mean`, token.offset);
    }
    if (token.type === "path") this.#path(token, afterDot);
    else if (token.type === "string") this.#string(token);
    else if (token.text === "not") {
      this.#emit("((");
      pending.push({ power: NOT, closing: ") ? false : true)", operator: "not" });
    } else if (token.type !== "operator" || isWildcard(token) || token.text === "-") this.#emit(token.text);
    else if ("<>".includes(token.text) && opener && focused) this.#emit(token.text);
    else if (token.text === "contains") throw unknownFunction(token.text, token.offset);
    else throw unexpected(token, "; a value is missing before it");
  }

  #string(token: Token): void {
    const text = textOf(token);
    if (!this.#inArithmetic(1)) this.#emit(JSON.stringify(text));
    else if (typeof asNumber(text) === "number") this.#emit(`(${asNumber(text)})`);
    else throw new ExpressionError(`${token.text} is not a number; "&" joins text`, token.offset);
  }

  #path(token: Token, afterDot: boolean): void {
    const steps = stepsOf(token);
    const [opener, key, closer] = [1, 2, 3].map((ahead) => this.#peek(ahead));
    if (opener?.text !== "(") {
      const isField = afterDot || (this.#bracket.focused && !(steps.length > 1 && ROOTS.has(steps[0] ?? "")));
      if (isField) this.#emit(fieldPath(steps, afterDot));
      else this.#slot(resolve(token, this.#context), 1);
    } else if (isLambda(token)) this.#emit(token.text);
    else if (steps.join(".") !== "cache.get") throw unknownFunction(token.text, token.offset);
    else if (key?.text === ")") throw new ExpressionError("cache.get needs a key", token.offset);
    else if (key?.type === "string" && closer?.text === ")") this.#slot(storedAt(key, this.#context), 4);
    else {
      this.#computesKey = true;
      this.#emit(`$${names.stored}`);
    }
  }

  /** Stands for the next `length` tokens. */
  #slot(variable: Variable, length: number): void {
    const binding = `$${names.slot(this.#slots.length)}`;
    const next = this.#peek(length);
    const hasSteps = next?.text === "." || next?.text === "[";
    if (hasSteps && variable.fromAmount) throw unexpected(next, "; a counter is a plain number");
    this.#slots.push({ variable, offset: this.#peek(0)?.offset ?? 0 });
    this.#emit(!hasSteps && this.#inArithmetic(length) ? `$${names.number}(${binding})` : binding);
    this.#index += length - 1;
  }

  #inArithmetic(length: number): boolean {
    return [-1, length].some((ahead) => ARITHMETIC.has(this.#peek(ahead)?.text ?? ""));
  }

  /** Ends the operand of every pending operator that binds at least as tightly as `power`. */
  #finish(power: number): void {
    const before = this.#peek(-1);
    if (before && !endsValue(this.#tokens, this.#index - 1)) {
      throw new ExpressionError(`a value is missing after "${before.text}"`, before.offset);
    }
    const { pending } = this.#bracket;
    while ((pending.at(-1)?.power ?? -1) >= power) this.#emit(pending.pop()?.closing ?? "");
  }

  #peek(ahead: number): Token | undefined {
    return this.#tokens[this.#index + ahead];
  }

  #emit(text: string): void {
    const offset = (this.#peek(0) ?? this.#tokens.at(-1))?.offset ?? 0;
    this.#jsonata += `${text} `;
    while (this.#offsets.length < this.#jsonata.length) this.#offsets.push(offset);
  }
}

function fieldPath(steps: readonly string[], afterDot: boolean): string {
  const written = steps.map((step, i) => {
    if (/^-?\d+$/.test(step) && (i > 0 || afterDot)) return i > 0 ? `[${Number(step)}]` : `$[${Number(step)}]`;
    return i > 0 ? `.${JSON.stringify(step)}` : `\`${step}\``;
  });
  return written.join("");
}

function unexpected(token: Token, advice = ""): ExpressionError {
  return new ExpressionError(`unexpected "${token.text}"${advice}`, token.offset);
}
