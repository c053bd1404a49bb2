import type { Policy } from "../policy.ts";
import { DAY_MS, type LedgerColumn, ledgerColumns, ledgerField, ledgerRow } from "../rows.ts";

/** Callers choose names, so a gateway adds only this many a day. Past it, first tools and models, then tenants, are `other`. */
const MAX_DETAILED_LINES = 20_000;
const MAX_LINES = 40_000;
const OTHER = "other";

/** The fields of one tenant, tool and model in one day's totals. */
export interface LedgerLine extends Readonly<Record<LedgerColumn, string>> {
  readonly row: string;
}

export class Ledger {
  readonly #policy: Policy;
  #day = -1;
  #row = "";
  #size = 0;
  /** By tenant, then tool, then model. */
  #lines = new Map<string, Map<string, Map<string, LedgerLine>>>();

  constructor(policy: Policy) {
    this.#policy = policy;
  }

  line(tenant: string, tool: string, model: string, toolKnown: boolean, nowMs: number): LedgerLine {
    const day = Math.floor(nowMs / DAY_MS);
    if (day !== this.#day) {
      this.#day = day;
      this.#row = ledgerRow(nowMs);
      this.#size = 0;
      this.#lines = new Map();
    }
    const line = this.#find(tenant, tool, model);
    if (line !== undefined) return line;
    if (this.#size < MAX_DETAILED_LINES) return this.#add(tenant, tool, model);
    const shortTool = toolKnown ? tool : OTHER;
    const shortModel = model === "" ? "" : OTHER;
    const owner =
      this.#size < MAX_LINES || this.#policy.tenants.has(tenant) || this.#lines.has(tenant) ? tenant : OTHER;
    return this.#find(owner, shortTool, shortModel) ?? this.#add(owner, shortTool, shortModel);
  }

  #find(tenant: string, tool: string, model: string): LedgerLine | undefined {
    return this.#lines.get(tenant)?.get(tool)?.get(model);
  }

  #add(tenant: string, tool: string, model: string): LedgerLine {
    const fields = ledgerColumns.map((column) => [column, ledgerField(tenant, tool, model, column)]);
    const line = { row: this.#row, ...Object.fromEntries(fields) } as LedgerLine;
    const byTool = this.#lines.get(tenant) ?? new Map<string, Map<string, LedgerLine>>();
    this.#lines.set(tenant, byTool.set(tool, (byTool.get(tool) ?? new Map()).set(model, line)));
    this.#size++;
    return line;
  }
}
