import { type Head, hashAfter, readLink } from "./chain.ts";
import { BadLine, headerAt, isTorn, NOT_A_LOG, readLines } from "./read.ts";

/** An unbroken run of lines. */
interface Stretch {
  readonly file: string;
  readonly line: number;
  /** What its first line follows on from; `n` is 0 at the very start of a chain. */
  readonly from: Head;
  to: Head;
}

interface Verified {
  /** One for each chain. A gateway that logs to stdout starts a chain on each run. */
  readonly chains: readonly Stretch[];
  /** What the log itself says is absent from it. */
  readonly warnings: readonly string[];
}

const MAX_WARNINGS = 100;
const ADMISSION = /^\{"n":\d+,"time":"[^"]*","event":"(?:dropped|start)"/;

/**
 * Checks every line of the files, which may be given in any order. Rejects at the first bad line, or if no line
 * has the hash `pinned`.
 */
export async function verifyLogs(files: readonly string[], pinned?: string): Promise<Verified> {
  const stretches: Stretch[] = [];
  const warnings: string[] = [];
  let pinFound = pinned === undefined;
  for (const file of new Set(files)) {
    const checker = new FileChecker(file, pinned, (warning) => {
      if (warnings.length < MAX_WARNINGS) warnings.push(warning);
      else warnings[MAX_WARNINGS] = "and more like these";
    });
    for await (const { first, lines, unterminated } of readLines(file))
      for (const [index, line] of lines.entries()) if (line !== "") checker.check(line, first + index, unterminated);
    stretches.push(...checker.stretches.values());
    pinFound ||= checker.pinFound;
  }
  if (stretches.length === 0) throw new Error(`${files.join(", ")}: there are no audit lines to verify`);
  const chains = join(stretches);
  if (!pinFound) throw new Error(`no line has the hash ${pinned}: the log was cut or rewritten, or a file is left out`);
  return { chains, warnings };
}

class FileChecker {
  readonly stretches = new Map<string, Stretch>();
  pinFound = false;
  readonly #file: string;
  readonly #pinned: string | undefined;
  readonly #warn: (warning: string) => void;
  #current: Stretch | undefined;

  constructor(file: string, pinned: string | undefined, warn: (warning: string) => void) {
    this.#file = file;
    this.#pinned = pinned;
    this.#warn = warn;
  }

  check(line: string, at: number, unterminated: boolean): void {
    const header = headerAt(this.#file, at, line);
    const link = readLink(line);
    if (!link) {
      if (!(unterminated && isTorn(line)))
        throw new BadLine(
          this.#file,
          at,
          this.#current ? "this line was edited, or put here by another program" : NOT_A_LOG,
        );
      this.#warn(`${this.#file}:${at}: the last line is unfinished and was not checked`);
      return;
    }
    if (header) this.#enter(header, at);
    const stretch = this.#current;
    if (!stretch)
      throw new BadLine(this.#file, at, 'the log does not begin with its "file" line: its first lines are missing');
    const why = misfit(stretch.to, link.n);
    if (why) throw new BadLine(this.#file, at, why);
    if (hashAfter(stretch.to.hash, line) !== link.hash)
      throw new BadLine(this.#file, at, "this line does not match its hash: it was edited");
    stretch.to = { chain: stretch.to.chain, ...link };
    if (link.hash === this.#pinned) this.pinFound = true;
    if (ADMISSION.test(line)) this.#warnOfLoss(line, at);
  }

  #enter(header: Head, at: number): void {
    this.#current = this.stretches.get(header.chain) ?? { file: this.#file, line: at, from: header, to: header };
    this.stretches.set(header.chain, this.#current);
    if (header.n < this.#current.from.n)
      throw new BadLine(this.#file, at, "this line is out of order: join files oldest first, or name each of them");
  }

  #warnOfLoss(line: string, at: number): void {
    const { details } = JSON.parse(line) as { details?: Record<string, unknown> };
    const warn = (what: string): void => this.#warn(`${this.#file}:${at}: ${what}`);
    if (details?.lines) warn(`${Number(details.lines)} lines were dropped, as the disk was full or too slow`);
    if (details?.missing_lines)
      warn(`${Number(details.missing_lines)} lines before this start were lost in a crash, or cut`);
    else if (details?.after_crash)
      warn("the gateway did not stop cleanly before this, so its last calls may have no line");
  }
}

function misfit(previous: Head, n: number): string | undefined {
  if (n === previous.n + 1) return undefined;
  const how = n > previous.n ? "lines are missing or out of order" : "this line is repeated or out of order";
  return `${how}: n is ${n} where ${previous.n + 1} should come`;
}

/** Puts each chain's files end to end. */
function join(stretches: Stretch[]): Stretch[] {
  const chains = new Map<string, Stretch>();
  for (const next of stretches.sort((a, b) => a.from.n - b.from.n)) {
    const chain = chains.get(next.from.chain);
    if (!chain) {
      chains.set(next.from.chain, next);
      continue;
    }
    const why = misfit(chain.to, next.from.n + 1);
    if (why || next.from.hash !== chain.to.hash)
      throw new BadLine(
        next.file,
        next.line,
        `this file does not follow the one before it: ${why ?? "the hashes differ"}`,
      );
    chain.to = next.to;
  }
  return [...chains.values()];
}
