import { pipeline } from "node:stream/promises";
import type { Command } from "commander";

interface Options {
  readonly upstream?: string;
  readonly tool?: string;
  readonly json?: boolean;
}

export function register(program: Command): void {
  program
    .command("replay")
    .description("say what a policy would have done with the calls in an audit log")
    .argument("<audit-log>", "one gateway's log; *.gz is read as gzip, and - is stdin")
    .argument("[files...]", "policy files, which merge", ["app.yaml"])
    .option("--upstream <url>", "the upstream that serve would be given; nothing is sent to it")
    .option("--tool <name>", "the name of that upstream's calls")
    .option("--json", "print the report as JSON")
    .action(replay);
}

async function replay(log: string, files: string[], { json, ...flags }: Options): Promise<void> {
  const stray = files.find((file) => /\.jsonl\b|\.gz$/.test(file));
  if (stray !== undefined) {
    throw new Error(
      `${stray} looks like an audit log, in a policy's place. Name one log first; ` +
        "for several, join them oldest first: zcat -f OLD NEW | spendgate replay - POLICY",
    );
  }
  const { readPolicy } = await import("../config.ts");
  const { replayLog } = await import("../audit/replay/replay.ts");
  const { formatReport, jsonReport } = await import("../audit/replay/format.ts");
  const policy = await readPolicy(files, { env: process.env, flags, unsetVariables: "placeholder" });
  const report = await replayLog(log, policy);
  await pipeline(json ? jsonReport(report) : [formatReport(report)], process.stdout).catch(
    (error: NodeJS.ErrnoException) => {
      // A reader such as `head` has had all that it wants.
      if (error.code !== "EPIPE") throw error;
    },
  );
}
