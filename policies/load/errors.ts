import type { Position } from "../policy.ts";

export interface Mistake {
  readonly at: Position;
  readonly message: string;
}

/** Past this many, one mistake is usually the cause of the rest. */
export const MAX_LISTED = 50;

/** A policy that can't be loaded. The message lists each mistake on a line of its own. */
export class PolicyError extends Error {
  override readonly name = "PolicyError";
  readonly mistakes: readonly Mistake[];

  constructor(mistakes: readonly Mistake[]) {
    const lines = [...new Set(mistakes.map(({ at, message }) => `${formatPosition(at)}: ${message}`))];
    const more = lines.length > MAX_LISTED ? ["... and more"] : [];
    super([...lines.slice(0, MAX_LISTED), ...more].join("\n"));
    this.mistakes = mistakes;
  }
}

export function fail(at: Position, message: string): never {
  throw new PolicyError([{ at, message }]);
}

/** The position of something that has no lines: a flag, a variable or a whole file. */
export function wholeOf(name: string): Position {
  return { file: name, line: 0, column: 0 };
}

export function formatPosition({ file, line, column }: Position): string {
  return line === 0 ? file : `${file}:${line}:${column}`;
}
