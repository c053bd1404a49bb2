import { type Command, InvalidArgumentError } from "commander";

interface Options {
  readonly sessions: number;
  readonly json?: boolean;
  readonly upstream?: string;
  readonly tool?: string;
}

export function register(program: Command): void {
  program
    .command("bound")
    .description("work out the worst bill that a policy allows")
    .argument("[files...]", "policy files, which merge", ["app.yaml"])
    .option("--sessions <n>", "how many sessions the total is for", sessionCount, 1)
    .option("--json", "print JSON, in which null is unbounded")
    .option("--upstream <url>", "the upstream that serve will be given")
    .option("--tool <name>", "the name of that upstream's calls")
    .action(async (files: string[], options: Options) => {
      process.stdout.write(await bound(files, options));
    });
}

function sessionCount(text: string): number {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError("Write a whole number above 0, such as 1000.");
  return Number(text);
}

async function bound(files: readonly string[], { sessions, json, ...flags }: Options): Promise<string> {
  const { readPolicy } = await import("../config.ts");
  const { boundOf } = await import("../../policies/bound/bound.ts");
  const { boundAsJson, boundAsText } = await import("../../policies/bound/report.ts");
  const policy = await readPolicy(files, { env: process.env, flags, unsetVariables: "placeholder" });
  const worst = boundOf(policy, sessions);
  return json ? `${JSON.stringify(boundAsJson(worst, policy), null, 2)}\n` : boundAsText(worst, policy);
}
