import type { Firing } from "../../policies/call.ts";
import type { Policy } from "../../policies/policy.ts";
import { counter, type Family } from "./family.ts";

export interface FireCount extends Firing {
  count: number;
}

/** How often each hook and limit fired. Rule ids come from the policy, so they need no cap. */
export class RuleFires {
  readonly #byRule = new Map<string, FireCount[]>();

  configure({ hooks, limits, settings }: Policy): void {
    for (const { id, actions, shadow } of hooks) {
      const has = (type: string): boolean => actions.some((action) => action.type === type);
      const effect = has("gate") ? "refuse" : has("message") ? "warn" : "act";
      this.#counted({ rule: id, effect, shadow: shadow || settings.shadow });
    }
    for (const { id, warnAt, shadow } of limits) {
      this.#counted({ rule: id, effect: "refuse", shadow: shadow || settings.shadow });
      if (warnAt !== undefined) this.#counted({ rule: id, effect: "warn", shadow: shadow || settings.shadow });
    }
  }

  record(firing: Firing): void {
    this.#counted(firing).count++;
  }

  of(rule: string): readonly FireCount[] {
    return this.#byRule.get(rule) ?? [];
  }

  family(): Family {
    return counter(
      "spendgate_rule_fires_total",
      "Times a hook ran, or a limit refused or warned. With shadow true it was only recorded.",
      [...this.#byRule.values()]
        .flat()
        .map(({ rule, effect, shadow, count }) => ({ labels: { rule, effect, shadow: String(shadow) }, value: count })),
    );
  }

  #counted({ rule, effect, shadow }: Firing): FireCount {
    const counts = this.of(rule);
    for (const known of counts) if (known.effect === effect && known.shadow === shadow) return known;
    const added = { rule, effect, shadow, count: 0 };
    this.#byRule.set(rule, [...counts, added]);
    return added;
  }
}
