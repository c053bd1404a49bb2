import type { CounterUse, Expression, Scope } from "../scope.ts";
import { type Atom, cutsOf, findAtoms, holds, looksInside } from "./atoms.ts";
import { asNumber } from "./compare.ts";
import { ExpressionError } from "./error.ts";
import { createEvaluator } from "./evaluator.ts";
import { foresight } from "./foresee.ts";
import { tokenise } from "./tokens.ts";
import { names, type Slot, translate } from "./translate.ts";
import { type Context, counterId, type Read, readsOf } from "./variables.ts";

/** JSONata's parser recurses, so this also keeps it within the stack. */
const MAX_TOKENS = 2000;
/** One bit each in a small integer. */
const MAX_REMEMBERED_COMPARISONS = 30;
const MAX_REMEMBERED_ANSWERS = 4096;

interface Use extends Slot {
  readonly atom: Atom | undefined;
}

/** Rejects with an `ExpressionError`. */
export async function compileExpression(source: string, context: Context): Promise<Expression> {
  const { tokens } = tokenise(source);
  const excess = tokens[MAX_TOKENS];
  if (excess) throw new ExpressionError(`an expression may have ${MAX_TOKENS} tokens; split it up`, excess.offset);
  const translation = translate(tokens, context);
  const evaluator = await createEvaluator(translation, tokens);
  const atoms = findAtoms(evaluator.ast);
  const uses = translation.slots.map((slot, index) => ({ ...slot, atom: atoms.get(names.slot(index)) }));
  const counters = counterUses(uses);
  const readers = uses.map((use) => readerOf(use, counters));
  const reads = readsOf(
    uses.map((use) => use.variable),
    [...counters.values()],
  );
  const evaluate = (scope: Scope): Promise<boolean> =>
    evaluator.run(
      readers.map((read) => read(scope)),
      scope,
    );
  const foresee = foresight(evaluator.ast, translation.slots);
  if (translation.computesKey) return { source, foresee, reads: { ...reads, stored: true }, test: evaluate };
  const tests = uses.flatMap(({ atom }) => (atom ? [holds(atom)] : []));
  const remembers = tests.length === uses.length && tests.length <= MAX_REMEMBERED_COMPARISONS;
  return { source, foresee, reads, test: remembers ? remembering(readers, tests, evaluate) : evaluate };
}

/** When every variable is only compared with a constant, the outcomes of those comparisons settle the answer. */
function remembering(
  readers: readonly Read[],
  tests: readonly ((value: unknown) => boolean)[],
  evaluate: (scope: Scope) => Promise<boolean>,
): Expression["test"] {
  const answers = new Map<number, boolean>();
  const learn = async (outcomes: number, scope: Scope): Promise<boolean> => {
    const answer = await evaluate(scope);
    if (answers.size < MAX_REMEMBERED_ANSWERS) answers.set(outcomes, answer);
    return answer;
  };
  return (scope) => {
    let outcomes = 0;
    try {
      for (let i = 0; i < tests.length; i++) {
        if (tests[i]?.(readers[i]?.(scope))) outcomes |= 1 << i;
      }
    } catch {
      // The comparison fails only if the expression gets as far as making it.
      return evaluate(scope);
    }
    return answers.get(outcomes) ?? learn(outcomes, scope);
  };
}

function counterUses(uses: readonly Use[]): Map<string, CounterUse> {
  const counters = new Map<string, CounterUse>();
  for (const use of uses) {
    const own = cutsAt(use);
    for (const counter of use.variable.counters ?? []) {
      const others = counters.get(counterId(counter)) ?? { cuts: [] };
      const cuts = own && others.cuts && [...new Set([...own, ...others.cuts])].sort((a, b) => a - b);
      counters.set(counterId(counter), { counter, cuts });
    }
  }
  return counters;
}

function cutsAt({ variable, atom, offset }: Use): number[] | undefined {
  if (variable.fromAmount === undefined || atom === undefined) return undefined;
  const stranger = [atom.constant].flat().find((constant) => typeof asNumber(constant) !== "number");
  if (stranger !== undefined) {
    throw new ExpressionError(`this counter is a number, and ${JSON.stringify(stranger)} is not`, offset);
  }
  return cutsOf(atom, variable.fromAmount);
}

function readerOf({ variable, atom, offset }: Use, counters: ReadonlyMap<string, CounterUse>): Read {
  const { fromAmount, against, counters: [which] = [] } = variable;
  if (fromAmount && which) {
    const cuts = counters.get(counterId(which))?.cuts;
    return (scope) => fromAmount(scope.counter(which, cuts));
  }
  if (against === undefined || atom === undefined) return variable.read;
  return against(looksInside(atom), [atom.constant].flat(), offset);
}
