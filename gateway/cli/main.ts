#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import * as admin from "./admin.ts";
import * as audit from "./audit.ts";
import * as bound from "./bound.ts";
import * as check from "./check.ts";
import * as demo from "./demo.ts";
import * as replay from "./replay.ts";
import * as serve from "./serve.ts";
import * as start from "./start.ts";

const program = new Command("spendgate")
  .description("A reverse proxy that caps what AI agents spend on paid APIs")
  .version(createRequire(import.meta.url)("spendgate/package.json").version)
  .showHelpAfterError("Add --help for usage.")
  .exitOverride();
for (const command of [serve, start, demo, check, bound, replay, audit, admin]) command.register(program);

try {
  await program.parseAsync();
} catch (error) {
  // Commander has already printed its own errors.
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else {
    console.error(error instanceof Error ? error.message : error);
    process.exitCode = 1;
  }
}
