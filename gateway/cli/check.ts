import type { Command } from "commander";

interface Options {
  readonly upstream?: string;
  readonly tool?: string;
  readonly schema?: boolean;
}

export function register(program: Command): void {
  program
    .command("check")
    .description("validate a policy, and say what it enforces and what it doesn't")
    .argument("[files...]", "policy files, which merge", ["app.yaml"])
    .option("--upstream <url>", "the upstream that serve will be given")
    .option("--tool <name>", "the name of that upstream's calls")
    .option("--schema", "print the JSON Schema of a policy instead")
    .action(async (files: string[], { schema, ...flags }: Options) => {
      process.stdout.write(schema ? await jsonSchema() : await check(files, flags));
    });
}

async function jsonSchema(): Promise<string> {
  const { policyJsonSchema } = await import("../../policies/load/json-schema.ts");
  return policyJsonSchema();
}

async function check(files: readonly string[], flags: Omit<Options, "schema">): Promise<string> {
  const { readPolicy } = await import("../config.ts");
  const { describePolicy } = await import("../../policies/check/check.ts");
  const policy = await readPolicy(files, { env: process.env, flags });
  return `${files.join(" + ")} is valid.\n\n${describePolicy(policy)}`;
}
