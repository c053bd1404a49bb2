import type { Settings } from "../policies/policy.ts";
import type { Site } from "./proxy/site.ts";
import type { Runtime, RuntimeState } from "./runtime.ts";

const FIXED_AT_START = ["listen", "admin", "store", "audit"] as const satisfies readonly (keyof Settings)[];

/** Swaps in a new policy. A bad edit keeps the last good one. */
export class Reloader {
  counts: RuntimeState["reloads"] = { ok: 0, failed: 0, lastFailed: false };
  readonly #files: readonly string[];
  readonly #runtime: Runtime;
  readonly #load: () => Promise<Site>;
  readonly #apply: (site: Site) => void;
  #last: Promise<unknown> = Promise.resolve();

  constructor(files: readonly string[], runtime: Runtime, load: () => Promise<Site>, apply: (site: Site) => void) {
    this.#files = files;
    this.#runtime = runtime;
    this.#load = load;
    this.#apply = apply;
  }

  /** Reloads run one at a time, so an older read never replaces a newer. */
  reload(): Promise<boolean> {
    const reloaded = this.#last.then(() => this.#reload());
    this.#last = reloaded;
    return reloaded;
  }

  /** Resolves when no reload is under way. */
  async finished(): Promise<void> {
    await this.#last;
  }

  async #reload(): Promise<boolean> {
    const { log, audit, policy } = this.#runtime;
    const { ok, failed } = this.counts;
    try {
      const site = await this.#load();
      const changed = FIXED_AT_START.find((name) => site.policy.settings[name] !== policy().settings[name]);
      if (changed !== undefined) throw new Error(`gateway.${changed} has changed, which takes a restart.`);
      this.#apply(site);
      this.counts = { ok: ok + 1, failed, lastFailed: false };
      log.info({ hooks: site.policy.hooks.length, limits: site.policy.limits.length }, "Reloaded the policy");
      audit("reload", { ok: true, files: this.#files });
      return true;
    } catch (error) {
      const { message } = error as Error;
      this.counts = { ok, failed: failed + 1, lastFailed: true };
      log.error(`Keeping the last good policy. ${message}`);
      audit("reload", { ok: false, files: this.#files, error: message });
      return false;
    }
  }
}
