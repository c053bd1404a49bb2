/** Judges a row's lines against its targets, and prints the table. */

import type { Figures, Line, Row, Target } from "./row.ts";

export interface Result {
  readonly name: string;
  readonly title: string;
  readonly reference?: string;
  readonly lines: readonly (Line & { readonly ratio?: number })[];
  /** `met` is null when a line that the target needs was not measured. */
  readonly targets: readonly { readonly text: string; readonly value: number | null; readonly met: boolean | null }[];
  readonly failure?: string;
}

export interface Report {
  readonly hardware: string;
  readonly versions: Readonly<Record<string, string>>;
  readonly seconds: number;
  readonly rounds: number;
  readonly skipped: readonly string[];
  readonly rows: readonly Result[];
}

export function judge({ name, title, reference, targets = [] }: Row, lines: readonly Line[]): Result {
  const figure = (label: string | undefined, key: keyof Figures): number =>
    lines.find((line) => line.label === label)?.figures[key] ?? Number.NaN;
  const ours = lines[0]?.label.startsWith("spendgate") ? lines[0].label : undefined;
  const verdict = (target: Target): Result["targets"][number] => {
    const base = Math.max(...(target.versus?.map((label) => figure(label, target.figure)) ?? [1]));
    const value = figure(ours, target.figure) / base;
    if (Number.isNaN(value)) return { text: target.text, value: null, met: null };
    return { text: target.text, value, met: "atLeast" in target ? value >= target.atLeast : value < target.below };
  };
  const ratio = ({ label }: Line): number | undefined =>
    figure(label, "callsPerSecond") / figure(reference, "callsPerSecond") || undefined;
  const compared = lines.map((line) => ({ ...line, ratio: ratio(line) }));
  return { name, title, reference, lines: compared, targets: targets.map(verdict) };
}

/** Figures with no column of their own. `#` stands for the number. */
const OTHER_FIGURES: Record<Exclude<keyof Figures, "callsPerSecond" | "cpuUs" | "peakMB">, string> = {
  addedP50Ms: "adds # ms at p50",
  addedP99Ms: "adds # ms at p99",
  p50Ms: "p50 # ms",
  p99Ms: "p99 # ms",
  checkpoints: "checkpoints: #",
  queuedPercent: "#% of calls waited",
  besidesCacheMB: "# MB besides the cache",
  scrapeMs: "scrape # ms",
  restartMs: "ready # ms after a clean stop",
  recoveryMs: "ready # ms after kill -9",
  startMs: "ready in # ms",
  idleMB: "# MB idle",
  commandMs: "takes # ms",
  redisCpuUs: "Redis CPU # µs a call",
};

const HEAD = ["Row", "Contender", "Calls/s", "CPU µs a call", "Peak MB", "Ratio", "Also", "Target"];
const ALIGNMENT = ["---", "---", "--:", "--:", "--:", "--:", "---", "---"];

function number(value: number | undefined): string {
  if (value === undefined) return "";
  const size = Math.abs(value);
  return value.toLocaleString("en-US", { maximumFractionDigits: size >= 100 ? 0 : size >= 10 ? 1 : 2 });
}

function tableLine(cells: readonly string[]): string {
  return `| ${cells.map((cell) => cell.replaceAll("|", "\\|").replace(/\s+/g, " ")).join(" | ")} |`;
}

export function markdownRow({ title, lines, targets, failure }: Result): string[] {
  if (failure !== undefined) return [tableLine([title, "", "", "", "", "", `**FAILED**: ${failure}`, ""])];
  const verdicts = targets.map(
    ({ text, met }) => `${text}: ${met === null ? "not measured" : met ? "met" : "**missed**"}`,
  );
  return lines.map(({ label, figures, ratio, note }, i) => {
    const others = Object.entries(OTHER_FIGURES).flatMap(([key, wording]) => {
      const value = figures[key as keyof Figures];
      return value === undefined ? [] : wording.replace("#", number(value));
    });
    return tableLine([
      i === 0 ? title : "",
      label,
      ...[figures.callsPerSecond, figures.cpuUs, figures.peakMB].map(number),
      ratio === undefined ? "" : `${ratio.toFixed(2)}×`,
      [...others, ...(note ? [note] : [])].join("; "),
      i === 0 ? verdicts.join("<br>") : "",
    ]);
  });
}

export function markdown({ hardware, versions, seconds, rounds, skipped, rows }: Report): string {
  const software = Object.entries(versions).map(([name, version]) => `${name} ${version}`);
  return [
    ...[HEAD, ALIGNMENT].map(tableLine),
    ...rows.flatMap(markdownRow),
    "",
    `- Hardware: ${hardware}.`,
    `- Versions: ${software.join(", ")}.`,
    "- Each contender has one core. The load, the upstream and Redis share another.",
    `- Rates are medians of interleaved rounds (${rounds} of ${seconds} s), after a warm-up. A ratio is to the line at 1.00×.`,
    ...(skipped.length > 0 ? [`- Skipped: ${skipped.join("; ")}.`] : []),
  ].join("\n");
}
