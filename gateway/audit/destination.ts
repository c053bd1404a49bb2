import type { Writable } from "node:stream";
import { extend, type Head, headerMembers, newChain } from "./chain.ts";

/** Where lines go. It numbers and chains them as it writes, so a line that is never written leaves no hole. */
export interface Destination {
  /** What was found amiss on opening, for the `start` line. */
  readonly found: Readonly<Record<string, unknown>>;
  readonly head: Head;
  /** Resolves to how many of the lines were written, at least one. One call at a time. */
  append(lines: readonly string[]): Promise<number>;
  close(): Promise<void>;
}

/** Stdout or a device. It cannot be read back, so each run is a chain of its own. */
export function streamDestination(stream: Writable, nowMs: () => number): Destination {
  let head = newChain();
  // Each write's callback gets the error too.
  stream.on("error", () => {});
  return {
    found: {},
    get head(): Head {
      return head;
    },
    async append(lines: readonly string[]): Promise<number> {
      const next = extend(head, head.n === 0 ? [headerMembers(head, nowMs()), ...lines] : lines);
      await new Promise<void>((resolve, reject) => {
        stream.write(next.bytes, (error) => (error ? reject(error) : resolve()));
      });
      head = next.head;
      return lines.length;
    },
    async close(): Promise<void> {},
  };
}
