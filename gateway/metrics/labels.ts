import type { Policy } from "../../policies/policy.ts";

export const OTHER = "other";

/** Declared names multiply too, so only this many of their combinations are reported before any call has used them. */
export const MAX_PRESET_COMBINATIONS = 2000;

/** With `default`, unless tenants have keys. */
export function declaredTenants({ tenants }: Policy): string[] {
  const keyed = [...tenants.values()].some(({ keys }) => keys.length > 0);
  return [...new Set([...(keyed ? [] : ["default"]), ...tenants.keys()])];
}

/** Half a surrogate pair has no UTF-8, so two names that differ only there would be one series twice. */
const UNPRINTABLE = /\p{Surrogate}/u;

/** The values of one label that callers choose. Declared names always keep theirs; the rest are first come, first served. */
export class LabelCap {
  #declared: ReadonlySet<string> = new Set();
  #max: number;
  readonly #admitted = new Set<string>();

  constructor(max: number) {
    this.#max = max;
  }

  /** Names admitted earlier stay, since a counter must not move between series. */
  configure(max: number, declared: Iterable<string>): void {
    this.#max = max;
    this.#declared = new Set(declared);
  }

  declares(name: string): boolean {
    return this.#declared.has(name);
  }

  label(name: string): string {
    if (this.#admitted.has(name) || this.#declared.has(name)) return name;
    if (this.#admitted.size >= this.#max || UNPRINTABLE.test(name)) return OTHER;
    this.#admitted.add(name);
    return name;
  }
}
