/** Readings from Linux's /proc. */

import { readFileSync } from "node:fs";
import { cpus } from "node:os";

/** USER_HZ, which is 100 on every architecture that Node runs on. */
const US_PER_TICK = 10_000;

/** User and system time, over all threads. */
export function cpuUs(pid: number): number {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  const fromState = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return (Number(fromState[11]) + Number(fromState[12])) * US_PER_TICK;
}

/** The most that was ever resident, or what is now, in millions of bytes. */
export function memoryMB(pid: number, field: "VmHWM" | "VmRSS" = "VmHWM"): number {
  const kiB = new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
  return (Number(kiB) * 1024) / 1e6;
}

export function idleMs(core: string): number {
  return cpus()[Number(core)]?.times.idle ?? Number.NaN;
}
