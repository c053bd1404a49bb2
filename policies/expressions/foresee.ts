/** Answers an expression ahead of the call, as far as its `and`, `or` and `not` over comparisons with constants allow. */

import type { Expression } from "../scope.ts";
import { type Atom, atomAt, bare, cutsOf, holds, looksInside } from "./atoms.ts";
import { names, type Slot } from "./translate.ts";
import { toolNameAgainst, type Variable } from "./variables.ts";

type Foresee = Expression["foresee"];
const UNKNOWN: Foresee = () => undefined;

/** `any` joins as `or` does, and otherwise as `and` does. An undefined answer could be either. */
export function joinAnswers(answers: readonly (boolean | undefined)[], any: boolean): boolean | undefined {
  if (answers.includes(any)) return any;
  return answers.includes(undefined) ? undefined : !any;
}

export function foresight(ast: unknown, slots: readonly Slot[]): Foresee {
  const node = bare(ast);
  if (node === undefined) return UNKNOWN;
  if (node.type === "value") return () => node.value === true;
  if (node.type === "binary" && (node.value === "and" || node.value === "or")) {
    const sides = [foresight(node.lhs, slots), foresight(node.rhs, slots)];
    return (known) =>
      joinAnswers(
        sides.map((side) => side(known)),
        node.value === "or",
      );
  }
  if (node.type === "condition") {
    const condition = foresight(node.condition, slots);
    const [then, otherwise] = [foresight(node.then, slots), foresight(node.else, slots)];
    return (known) => {
      const answer = condition(known);
      return answer === undefined ? undefined : (answer ? then : otherwise)(known);
    };
  }
  const atom = atomAt(node);
  const slot = slots.find((_, index) => names.slot(index) === atom?.binding);
  return atom && slot ? comparison(atom, slot.variable) : UNKNOWN;
}

function comparison(atom: Atom, { against, fromAmount, counters: [counter] = [] }: Variable): Foresee {
  const answer = holds(atom);
  if (against === toolNameAgainst) {
    const read = toolNameAgainst(looksInside(atom), [atom.constant].flat());
    return ({ toolName }) => (toolName === undefined ? undefined : answer(read({ toolName })));
  }
  const cuts = fromAmount && cutsOf(atom, fromAmount);
  if (!fromAmount || !cuts || !counter) return UNKNOWN;
  return (known) => {
    const [least, most] = known.range(counter);
    return cuts.some((cut) => cut > least && cut <= most) ? undefined : answer(fromAmount(least));
  };
}
