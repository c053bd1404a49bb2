import type { Rig } from "../rig/rig.ts";
import type { Upstream } from "../rig/upstreams.ts";

/** Calls that a session may make. Every contender that can count enforces it. */
export const CAP = 10;

export interface Setup {
  readonly upstream: Upstream;
  /** The URL of a Redis to count in. */
  readonly redis?: string;
  /** Names the CPU profile to write, without an extension. */
  readonly profile?: string;
}

/** One running process of a contender. */
export interface Instance {
  readonly url: string;
  /** Absent when calls go straight to the upstream. */
  readonly pid?: number;
  /** Only spendgate has one. */
  readonly adminUrl?: string;
  /** What each call must add to reach the upstream. */
  readonly headers?: Readonly<Record<string, string>>;
}

export interface Contender {
  /** As `--only` takes it. */
  readonly name: string;
  /** Undefined when it is not installed. */
  version(): string | undefined;
  start(rig: Rig, setup: Setup): Promise<Instance>;
}
