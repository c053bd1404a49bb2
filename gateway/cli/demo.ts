import type { Command } from "commander";
import type { Flags } from "../../policies/load/load.ts";

export function register(program: Command): void {
  program
    .command("demo")
    .description("play a runaway agent among normal ones, against a bundled upstream")
    .option("--keep", "leave it running, with live traffic and the page")
    .option("--listen <HOST:PORT>", "where agents call")
    .option("--admin <HOST:PORT>", "where the page is served")
    .action(async ({ keep, ...flags }: Flags & { keep?: boolean }) => {
      const { demo } = await import("../demo/demo.ts");
      await demo(keep === true, flags);
    });
}
