/** `npm run bench`: measures the built gateway beside other proxies, and prints one table. */

import { execFileSync } from "node:child_process";
import { availableParallelism, constants, cpus, release, totalmem } from "node:os";
import { resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import type { Contender } from "./contenders/contender.ts";
import { direct } from "./contenders/peers.ts";
import { LOAD_CORE, onPath, Rig } from "./rig/rig.ts";
import { programVersion } from "./rig/versions.ts";
import type { Row } from "./row.ts";
import { CONTENDER_NAMES, ROWS } from "./rows.ts";
import { judge, markdown, markdownRow, type Result } from "./table.ts";

interface Options {
  readonly seconds: number;
  readonly rounds: number;
  readonly only?: readonly string[];
  readonly profile?: string;
  readonly json?: boolean;
  readonly list?: boolean;
}

const program: Command = new Command("npm run bench --")
  .argument("[ROW...]", "the rows to run (default: all)")
  .option("--seconds <N>", "the length of a round", wholeNumber, 3)
  .option("--rounds <N>", "rounds for each contender", wholeNumber, 3)
  .option("--only <NAMES>", `contenders, with commas between: ${CONTENDER_NAMES.join(", ")}`, (text) => text.split(","))
  .option("--profile <DIR>", "write the gateway's CPU profiles here")
  .option("--json", "print JSON in place of Markdown")
  .option("--list", "name the rows")
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse();
const options = program.opts<Options>();
const versions: Record<string, string> = { Node: process.versions.node };
const skipped = new Set<string>();

function wholeNumber(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a whole number above 0.");
  return Number(text);
}

function requireKnown(kind: string, given: readonly string[], known: readonly string[]): void {
  const unknown = given.find((name) => !known.includes(name));
  if (unknown !== undefined) program.error(`unknown ${kind} "${unknown}". There are: ${known.join(", ")}`);
}

function includes(contender: Contender): boolean {
  if (contender === direct) return true;
  if (options.only && !options.only.includes(contender.name)) return false;
  const version = versions[contender.name] ?? contender.version();
  if (version === undefined) skipped.add(`${contender.name}, which is not installed`);
  else versions[contender.name] = version;
  return version !== undefined;
}

async function measure(row: Row): Promise<Result> {
  const rig = new Rig();
  const profile = (label: string): string | undefined =>
    options.profile && resolve(options.profile, `${row.name}-${label.replace(/\W+/g, "-")}`);
  try {
    return judge(row, await row.measure({ rig, seconds: options.seconds, rounds: options.rounds, includes, profile }));
  } catch (error) {
    process.exitCode = 1;
    return { ...judge(row, []), failure: error instanceof Error ? error.message : String(error) };
  } finally {
    await rig.close();
  }
}

async function run(rows: readonly Row[]): Promise<void> {
  const missing = ["taskset", "wrk", "nginx"].filter((name) => !onPath(name));
  if (missing.length > 0) program.error(`the benchmark needs Linux and these programs: ${missing.join(", ")}`);
  if (availableParallelism() < 2) program.error("the benchmark needs two cores");
  const hardware = `${cpus()[0]?.model}, ${cpus().length} cores, ${Math.round(totalmem() / 2 ** 30)} GiB, Linux ${release()}`;
  for (const [name, flag] of Object.entries({ wrk: "-v", nginx: "-v", "redis-server": "--version" })) {
    const version = programVersion(name, flag);
    if (version !== undefined) versions[name] = version;
  }
  execFileSync("taskset", ["--all-tasks", "--cpu-list", "--pid", LOAD_CORE, String(process.pid)]);
  // Exiting is what clears up a row that is under way.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const)
    process.on(signal, () => process.exit(128 + constants.signals[signal]));

  const results: Result[] = [];
  for (const row of rows) {
    const absent = row.needs?.find((name) => !onPath(name));
    if (absent !== undefined) {
      skipped.add(`the row ${row.name}, which needs ${absent}`);
      continue;
    }
    console.error(`${row.name}...`);
    const result = await measure(row);
    if (rows.length > 1) console.error(markdownRow(result).join("\n"));
    results.push(result);
  }
  const { seconds, rounds } = options;
  const report = { hardware, versions, seconds, rounds, skipped: [...skipped], rows: results };
  console.log(options.json ? JSON.stringify(report, null, 2) : markdown(report));
}

const rowNames = ROWS.map(({ name }) => name);
requireKnown("row", program.args, rowNames);
requireKnown("contender", options.only ?? [], CONTENDER_NAMES);
if (options.list) for (const { name, title } of ROWS) console.log(name.padEnd(18) + title);
else await run(ROWS.filter(({ name }) => program.args.length === 0 || program.args.includes(name)));
