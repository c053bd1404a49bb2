import { type Command, InvalidArgumentError, Option } from "commander";
import { type Unit, units } from "../../policies/usage.ts";
import type { ActionResult } from "../admin/actions.ts";
import type { Report } from "../admin/report.ts";
import type { SessionDetail, TopSessions } from "../admin/sessions.ts";
import type { AdminRequest } from "./admin-client.ts";

interface Common {
  readonly admin: string;
  readonly json?: boolean;
}

interface Target extends Common {
  readonly tenant?: string;
  readonly force?: boolean;
}

type Formats = typeof import("./admin-format.ts");

const DEFAULT_TENANT = "default";
const FORCE_HELP = "go ahead even if the gateway has not seen this name";

export function register(program: Command): void {
  command(program, "sessions", "list the top spenders, or show one session's counters")
    .argument("[session]", "the session to show")
    .option("--tenant <id>", `the session's tenant (default: "${DEFAULT_TENANT}")`)
    .addOption(
      new Option("--unit <unit>", "what to rank by (default: usd if any is spent, else tokens, else calls)").choices(
        units,
      ),
    )
    .option("--top <n>", "how many to list, up to 100", amount, 10)
    .action(sessions);

  for (const event of ["block", "unblock"]) {
    command(program, event, event === "block" ? "refuse every call of a session or a tenant" : "lift a block")
      .argument("[session]", "the session; leave it out for the whole tenant")
      .option("--tenant <id>", `the tenant (default for a session: "${DEFAULT_TENANT}")`)
      .option("--force", FORCE_HELP)
      .action(async (session: string | undefined, options: Target, self: Command) => {
        if (session === undefined && options.tenant === undefined)
          self.error("error: name a session, or a whole tenant with --tenant", { exitCode: 2 });
        await act(self, event, { session });
      });
  }

  command(program, "grant", "let one session spend more")
    .argument("<session>", "the session")
    .option("--tenant <id>", `the session's tenant (default: "${DEFAULT_TENANT}")`)
    .option("--calls <n>", "more calls", amount)
    .option("--tokens <n>", "more tokens", amount)
    .option("--usd <dollars>", "more dollars", amount)
    .option("--force", FORCE_HELP)
    .action((session: string, { calls, tokens, usd }: Partial<Record<Unit, number>>, self: Command) =>
      act(self, "grant", { session, calls, tokens, usd }),
    );

  command(program, "report", "a month's spend by tenant, tool and model")
    .option("--month <YYYY-MM>", "the month, in UTC (default: this one)")
    .addOption(new Option("--csv", "print CSV").conflicts("json"))
    .action(report);
}

function command(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .addOption(
      new Option("--admin <host:port>", "a running gateway's admin address, or its URL")
        .env("SPENDGATE_ADMIN")
        .default("127.0.0.1:9464"),
    )
    .option("--json", "print JSON");
}

function amount(text: string): number {
  if (!/^(?:\d+\.?\d*|\.\d+)$/.test(text)) throw new InvalidArgumentError("Write a plain number, such as 20 or 0.5.");
  return Number(text);
}

async function sessions(
  session: string | undefined,
  options: Target & { unit?: Unit; top: number },
  self: Command,
): Promise<void> {
  if (session !== undefined) {
    const query = { tenant: options.tenant ?? DEFAULT_TENANT, session };
    await show<SessionDetail>(self, { path: "session", query }, (formats) => formats.sessionDetail);
    return;
  }
  if (options.tenant !== undefined)
    self.error("error: --tenant goes with a session; the list is of all tenants", { exitCode: 2 });
  const query = { count: String(options.top), ...(options.unit && { unit: options.unit }) };
  await show<TopSessions>(self, { path: "sessions", query }, (formats) => formats.topSessions);
}

async function act(self: Command, event: string, details: object): Promise<void> {
  const { tenant = DEFAULT_TENANT, force } = self.opts<Target>();
  await show<ActionResult>(
    self,
    { path: event, body: { tenant, force, ...details } },
    (formats) => formats.actionResult,
  );
}

async function report({ month, csv }: { month?: string; csv?: boolean }, self: Command): Promise<void> {
  const request: AdminRequest = { path: "report", query: month === undefined ? {} : { month } };
  const result = await show<Report>(self, request, (formats) => (csv ? formats.reportCsv : formats.report));
  if (!result.complete)
    process.stderr.write(`Daily totals are kept for 400 days, so some or all of ${result.month} is gone.\n`);
}

async function show<T>(
  self: Command,
  request: AdminRequest,
  pick: (formats: Formats) => (value: T) => string,
): Promise<T> {
  const [{ askGateway, Misuse }, formats] = await Promise.all([
    import("./admin-client.ts"),
    import("./admin-format.ts"),
  ]);
  const { admin, json } = self.opts<Common>();
  const value = (await askGateway(admin, process.env.SPENDGATE_ADMIN_TOKEN, request).catch((error: unknown) => {
    if (error instanceof Misuse) self.error(`error: ${error.message}`, { exitCode: 2 });
    throw error;
  })) as T;
  process.stdout.write(json ? formats.json(value) : pick(formats)(value));
  return value;
}
