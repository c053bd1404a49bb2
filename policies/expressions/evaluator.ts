/** The one place that runs JSONata. */

// biome-ignore lint/correctness/noNodejsModules: it only loads a library
import { createRequire } from "node:module";
import type jsonata from "jsonata";
import type { Scope } from "../scope.ts";
import { asNumber, comparisons, isObject, type Operator } from "./compare.ts";
import { ExpressionError } from "./error.ts";
import { toText } from "./template.ts";
import type { Token } from "./tokens.ts";
import { names, type Translation } from "./translate.ts";

/** An `import` would first scan its whole source for exports, which takes a tenth of the gateway's start-up. */
const compile = createRequire(import.meta.url)("jsonata") as typeof jsonata;

/** Far above any real condition, so that a pause of the process is not taken for a runaway. */
const LIMITS = { timeout: 1000, stack: 1500, sequence: 1_000_000 };

export interface Evaluator {
  readonly ast: unknown;
  /** `values` holds each slot's value. */
  run(values: readonly unknown[], scope: Scope): Promise<boolean>;
}

export async function createEvaluator(translation: Translation, tokens: readonly Token[]): Promise<Evaluator> {
  const regexes = tokens.filter((token) => token.type === "regex");
  const RegexEngine = regexes.length > 0 ? (await import("./regex.ts")).linearEngine(regexes) : undefined;
  const program = parse(translation, { ...LIMITS, RegexEngine });
  for (const [operator, compare] of Object.entries(comparisons)) {
    program.assign(names.comparison(operator as Operator), compare);
  }
  program.assign(names.number, asNumber);
  program.assign(names.orElse, (value: unknown, otherwise: unknown) => value ?? otherwise);
  const slotNames = translation.slots.map((_, index) => names.slot(index));
  return {
    ast: program.ast(),
    async run(values, scope) {
      const bindings: Record<string, unknown> = {};
      for (const [index, name] of slotNames.entries()) bindings[name] = values[index];
      if (translation.computesKey) bindings[names.stored] = (key: unknown) => scope.stored(toText(key));
      try {
        return (await program.evaluate(undefined, bindings)) === true;
      } catch (error) {
        throw error instanceof Error ? error : new Error(messageOf(error));
      }
    },
  };
}

function parse({ jsonata: source, offsets }: Translation, options: jsonata.JsonataOptions): jsonata.Expression {
  try {
    return compile(source, options);
  } catch (error) {
    // JSONata reports the position just after the token.
    const position = isObject(error) && typeof error.position === "number" ? error.position - 1 : 0;
    throw new ExpressionError(messageOf(error), offsets[position] ?? 0);
  }
}

/** JSONata throws plain objects. */
function messageOf(error: unknown): string {
  return String(isObject(error) ? error.message : error);
}
