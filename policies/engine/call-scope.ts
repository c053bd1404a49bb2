import type { Call } from "../call.ts";
import { sessionFields, storedRow } from "../rows.ts";
import type { Scope, SessionCounter, ToolEnd } from "../scope.ts";
import { amountOf } from "../txn.ts";
import { fieldsOf, repeatsIn } from "./counters.ts";
import type { Draft, RowDraft } from "./draft.ts";
import type { Plan } from "./plan.ts";

type Params = Readonly<Record<string, unknown>>;

/** Turns any text into a short key, such that no two texts that callers can find share one. */
export type Digest = (text: string) => string;

/**
 * What hooks read of one call. Before the call is admitted, counters come from the snapshot, and each reading
 * leaves a guard in the draft. Afterwards they are the call's own ordinals.
 */
export class CallScope implements Scope {
  readonly call: Call;
  readonly plan: Plan;
  readonly session: RowDraft;
  readonly digest: Digest;
  readonly decidedAtMs: number;
  draft: Draft;
  end: ToolEnd | undefined = undefined;
  /** Parallel to `plan.endCounters`. Set once the call is admitted. */
  ordinals: number[] | undefined = undefined;
  /** Read tokens and money as if every hold were charged in full. */
  assumeHolds = false;
  /** Set by a reading that holds could change. */
  sawHolds = false;
  /** Params as hooks have edited them. */
  edited: Params | undefined = undefined;
  /** Values that hooks stored during this event, by row. */
  justStored: Map<string, unknown> | undefined = undefined;

  constructor(call: Call, plan: Plan, draft: Draft, session: RowDraft, digest: Digest) {
    this.call = call;
    this.plan = plan;
    this.draft = draft;
    this.session = session;
    this.digest = digest;
    this.decidedAtMs = draft.nowMs;
  }

  get tenantId(): string {
    return this.call.caller.tenant;
  }

  get sessionId(): string {
    return this.call.caller.session;
  }

  get userId(): string | undefined {
    return this.call.caller.userId;
  }

  get toolName(): string {
    return this.plan.name;
  }

  params(): Params {
    return this.edited ?? this.call.params();
  }

  counter(counter: SessionCounter, cuts: readonly number[] | undefined): number {
    const { settled, withHolds, granted } = fieldsOf(counter);
    const grant = this.granted(granted);
    if (this.ordinals !== undefined) {
      const index = this.plan.endCounters.findIndex(
        (read) => read === counter || fieldsOf(read).settled[0] === settled[0],
      );
      return Math.max(0, (this.ordinals[index] ?? 0) - grant);
    }
    if (counter.kind === "repeats") return repeatsIn(this.session.text(sessionFields.recent), this.call.fingerprint());
    const value = this.#guarded(settled, grant, cuts);
    if (withHolds === undefined) return value;
    const worst = this.#guarded(withHolds, grant, cuts);
    if (worst !== value) this.sawHolds = true;
    return this.assumeHolds ? worst : value;
  }

  /** The session's revision is guarded, and with it every grant. */
  granted(field: string | undefined): number {
    return field === undefined ? 0 : amountOf(this.session.fields[field], this.draft.nowMs);
  }

  stored(key: string): unknown {
    const row = this.storedRow(key);
    if (this.justStored?.has(row)) return this.justStored.get(row);
    const json = this.draft.row(row).text("value");
    return json === "" ? undefined : JSON.parse(json);
  }

  storedRow(key: string): string {
    return storedRow(this.tenantId, /^[ -~]{0,64}$/.test(key) ? `=${key}` : this.digest(key));
  }

  #guarded(fields: readonly string[], grant: number, cuts: readonly number[] | undefined): number {
    const raw = this.session.sum(fields, this.draft.nowMs);
    const value = Math.max(0, raw - grant);
    let min = cuts === undefined ? value : 0;
    let max = cuts === undefined ? value : Infinity;
    if (cuts !== undefined) {
      for (const cut of cuts) {
        if (cut > value) {
          max = cut - 1;
          break;
        }
        min = cut;
      }
    }
    this.session.guard(fields, min > 0 ? min + grant : -Infinity, max + grant);
    return value;
  }
}
