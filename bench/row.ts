/** What a row of the table is. */

import type { Contender } from "./contenders/contender.ts";
import type { Rig } from "./rig/rig.ts";

export interface Figures {
  readonly callsPerSecond?: number;
  readonly cpuUs?: number;
  readonly peakMB?: number;
  readonly addedP50Ms?: number;
  readonly addedP99Ms?: number;
  readonly p50Ms?: number;
  readonly p99Ms?: number;
  readonly checkpoints?: number;
  readonly queuedPercent?: number;
  readonly besidesCacheMB?: number;
  readonly scrapeMs?: number;
  readonly restartMs?: number;
  readonly recoveryMs?: number;
  readonly startMs?: number;
  readonly idleMB?: number;
  readonly commandMs?: number;
  readonly redisCpuUs?: number;
}

export interface Line {
  readonly label: string;
  readonly figures: Figures;
  readonly note?: string;
}

/** A bound on a figure of the row's first line or, with `versus`, on its ratio to the highest of those lines'. */
export type Target = {
  readonly text: string;
  readonly figure: keyof Figures;
  readonly versus?: readonly string[];
} & ({ readonly atLeast: number } | { readonly below: number });

export interface Run {
  readonly rig: Rig;
  readonly seconds: number;
  readonly rounds: number;
  /** False if it was left out or is not installed. */
  includes(contender: Contender): boolean;
  /** Where the gateway with this label writes its CPU profile, if one was asked for. */
  profile(label: string): string | undefined;
}

/** Rejects if a check fails. The line that targets are about comes first. */
export type Measure = (run: Run) => Promise<Line[]>;

export interface Row {
  readonly name: string;
  readonly title: string;
  readonly measure: Measure;
  /** Programs that it needs, besides wrk and nginx. */
  readonly needs?: readonly string[];
  /** The label of the line whose rate the others are divided by. */
  readonly reference?: string;
  readonly targets?: readonly Target[];
}
