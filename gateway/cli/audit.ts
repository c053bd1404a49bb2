import { type Command, InvalidArgumentError } from "commander";

export function register(program: Command): void {
  program
    .command("audit")
    .description("work with the audit log")
    .command("verify")
    .description("check an audit log's hash chain, and name the first bad line")
    .argument("<audit-log...>", "the log and its rotated files, in any order; *.gz is read as gzip, and - is stdin")
    .option("--head <hash>", "a head printed earlier: fail unless the log still holds that line", parseHash)
    .action(verify);
}

function parseHash(text: string): string {
  const hash = text.trim().toLowerCase();
  if (!/^[0-9a-f]{64}$/.test(hash)) throw new InvalidArgumentError("A head is 64 hexadecimal digits.");
  return hash;
}

async function verify(files: string[], options: { head?: string }): Promise<void> {
  const { verifyLogs } = await import("../audit/verify.ts");
  const { chains, warnings } = await verifyLogs(files, options.head);
  const lines = chains.flatMap(({ from, to }) => [
    `ok: ${to.n - from.n} lines, n ${from.n + 1} to ${to.n}`,
    ...(from.n > 0 ? [`  follows ${from.hash} (in an earlier file, not checked)`] : []),
    `  head ${to.hash}`,
  ]);
  if (chains.length > 1)
    lines.push(`warning: these are ${chains.length} separate chains; nothing ties one to the next`);
  console.log([...lines, ...warnings.map((warning) => `warning: ${warning}`)].join("\n"));
}
