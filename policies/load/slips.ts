/** Tells a slip in the name of a tool or a parameter from another name that is merely like it. */

import { toolKey, toolPattern } from "../tools.ts";
import { withinSlips } from "./spelling.ts";

/** Words of tools' names that are one letter from another of them. */
const LOOKALIKES = new Set("get set put cut read head lock mock post host list last find bind file fill".split(" "));

/** Why the known name is the likelier one. The more there is for it, the less like it a slip has to be. */
type Evidence = "declared" | "commoner" | "earlier";

export class SlipFinder {
  readonly #declared: ReadonlySet<string>;
  /** How often each undeclared name is used, in order of first use. */
  readonly #counts = new Map<string, number>();
  readonly #answers = new Map<string, string | undefined>();

  constructor(declared: Iterable<string>, uses: readonly string[]) {
    this.#declared = new Set(declared);
    for (const name of uses) if (!this.#declared.has(name)) this.#counts.set(name, (this.#counts.get(name) ?? 0) + 1);
  }

  /** A declared name, or a likelier one, that this name is a slip for. */
  meant(name: string): string | undefined {
    if (this.#declared.has(name)) return undefined;
    if (!this.#answers.has(name)) this.#answers.set(name, this.#search(name));
    return this.#answers.get(name);
  }

  #search(name: string): string | undefined {
    for (const known of this.#declared) if (isSlip(name, known, "declared")) return known;
    const own = this.#counts.get(name) ?? 0;
    let earlier = true;
    for (const [known, count] of this.#counts) {
      earlier &&= known !== name;
      if (count > own ? isSlip(name, known, "commoner") : earlier && count === own && isSlip(name, known, "earlier")) {
        return known;
      }
    }
    return undefined;
  }
}

/** For a glob that matches no known tool: a known tool whose first words are a slip away from the glob's. */
export function globMeant(glob: string, known: readonly string[]): string | undefined {
  const { matches } = toolPattern([glob]);
  if (known.some(matches)) return undefined;
  const stem = toolKey(glob.replace(/[*?].*/, ""));
  const words = stem.split("_").length;
  return known.find((key) => isSlip(stem, key.split("_").slice(0, words).join("_"), "earlier"));
}

/** Siblings such as `tool_1` and `tool_2`, `kv.get` and `kv.set`, or `a.search` and `b.search` are never slips. */
function isSlip(written: string, known: string, evidence: Evidence): boolean {
  if (written === known || !withinSlips(written, known, evidence === "declared" ? 2 : 1)) return false;
  const [a, b] = differingWords(written, known);
  if (b.length < 3 || a.replace(/\d/g, "") === b.replace(/\d/g, "")) return false;
  if (LOOKALIKES.has(a) && LOOKALIKES.has(b)) return false;
  if (evidence === "declared") return withinSlips(a, b, b.length >= 6 && a.slice(0, 2) === b.slice(0, 2) ? 2 : 1);
  if (evidence === "earlier" && a.length <= 4 && a.slice(1) === b.slice(1)) return false;
  return withinSlips(a, b, 1) && a !== `${b}s` && b !== `${a}s`;
}

function differingWords(first: string, second: string): [string, string] {
  const [a, b] = [first.split("_"), second.split("_")];
  while (a.length > 0 && a[0] === b[0]) for (const words of [a, b]) words.shift();
  while (a.length > 0 && a.at(-1) === b.at(-1)) for (const words of [a, b]) words.pop();
  return [a.join("_"), b.join("_")];
}
