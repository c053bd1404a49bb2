import { setTimeout as sleep } from "node:timers/promises";

/** Waits for something that another socket or process will bring about. The deadline only ends a hung test. */
export async function until(check, what = String(check)) {
  const deadline = Date.now() + 60_000;
  for (;;) {
    const value = await check();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`never happened: ${what}`);
    await sleep(5);
  }
}
