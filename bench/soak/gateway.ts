import { readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CONTENDER_CORE, freePort, LOAD_CORE, loopback, type Process, type Rig, repo, until } from "../rig/rig.ts";

const CLI = [process.execPath, repo("dist/spendgate.js")] as const;

export interface ReportRow {
  readonly tool: string;
  readonly calls: number;
  readonly usd: number;
  readonly estimated_usd: number;
}

const sizeOf = (path: string): number => statSync(path, { throwIfNoEntry: false })?.size ?? 0;

/** The built gateway, with its default store and an audit log, and what an operator does to it. */
export class Gateway {
  url = "";
  readonly audit = { files: 0, lines: 0, faults: [] as string[] };
  readonly #rig: Rig;
  readonly #policy: (edition: number) => string;
  readonly #file: string;
  readonly #log: string;
  readonly #months = new Set<string>();
  #ports: readonly [listen: number, admin: number] = [0, 0];
  #process!: Process;
  #edition = 0;
  #head: string | undefined;
  #verifying: Promise<void> = Promise.resolve();

  constructor(rig: Rig, policy: (edition: number) => string) {
    this.#rig = rig;
    this.#policy = policy;
    this.#file = rig.file("gateway.yaml", policy(0));
    this.#log = join(rig.dir, "audit.jsonl");
  }

  async start(): Promise<void> {
    if (this.url === "") this.#ports = [await freePort(), await freePort()];
    const [listen, admin] = this.#ports;
    const files = [repo("policies/examples/session-cap.yaml"), this.#file];
    const flags = ["--listen", `127.0.0.1:${listen}`, "--admin", `127.0.0.1:${admin}`, "--audit", this.#log];
    this.url = loopback(listen);
    this.#months.add(thisMonth());
    this.#process = this.#rig.start(CONTENDER_CORE, [...CLI, "serve", ...files, ...flags]);
    await this.#process.listening(admin);
  }

  async crashAndRestart(): Promise<void> {
    await this.#process.stop("SIGKILL");
    await this.start();
  }

  /** Stops it cleanly, and verifies the rest of the audit log. */
  async stop(): Promise<void> {
    await this.#process.stop("SIGTERM");
    await this.#process.output();
    await this.#verifying;
    await this.#verify(this.#log);
  }

  /** Edits the policy and rotates the audit log, both on one SIGHUP. The old log is verified and then deleted. */
  async reloadAndRotate(): Promise<void> {
    const reloads = async (): Promise<number> => (await this.metrics())("spendgate_reloads_total");
    const before = await reloads();
    const rotated = `${this.#log}.${++this.#edition}`;
    writeFileSync(`${this.#file}.new`, this.#policy(this.#edition));
    renameSync(`${this.#file}.new`, this.#file);
    renameSync(this.#log, rotated);
    process.kill(this.#process.pid, "SIGHUP");
    await until("a reload and a new audit log", async () => sizeOf(this.#log) > 0 && (await reloads()) > before, 50);
    if ((await this.metrics())("spendgate_last_reload_ok") !== 1) throw new Error("the gateway refused a reload");
    this.#verifying = this.#verifying.then(() => this.#verify(rotated));
  }

  /** Scrapes once, and gives a function that sums a metric over its labels. */
  async metrics(): Promise<(name: string) => number> {
    const text = await (await this.#get("/metrics")).text();
    return (name) => {
      if (!text.includes(`# TYPE ${name} `)) throw new Error(`the gateway has no metric ${name}`);
      const samples = text.matchAll(new RegExp(`^${name}(?:\\{.*\\})? (\\S+)$`, "gm"));
      return [...samples].reduce((sum, [, value]) => sum + Number(value), 0);
    };
  }

  async report(): Promise<ReportRow[]> {
    const rows: ReportRow[] = [];
    for (const month of this.#months.add(thisMonth())) {
      rows.push(...((await (await this.#get(`/api/report?month=${month}`)).json()) as { rows: ReportRow[] }).rows);
    }
    return rows;
  }

  storeBytes(): number {
    const dir = join(this.#rig.dir, ".spendgate");
    return readdirSync(dir).reduce((sum, name) => sum + sizeOf(join(dir, name)), 0);
  }

  async #get(path: string): Promise<Response> {
    // If the gateway has died, this throws with what it last logged.
    const reply = await fetch(loopback(this.#ports[1]) + path).catch(async (error: unknown) => {
      await this.#process.listening(this.#ports[1]);
      throw error;
    });
    if (!reply.ok) throw new Error(`${path} answered ${reply.status}: ${await reply.text()}`);
    return reply;
  }

  async #verify(file: string): Promise<void> {
    const { audit } = this;
    try {
      const said = await this.#rig.start(LOAD_CORE, ["nice", ...CLI, "audit", "verify", file]).output();
      const [follows, head] = [/follows (\w+)/, /head (\w+)/].map((pattern) => pattern.exec(said)?.[1]);
      if (follows !== this.#head) audit.faults.push(`file ${audit.files + 1} does not follow the one before it`);
      // A crash may cost the log its last lines, and it says so. Nothing else may.
      audit.faults.push(...(said.match(/^warning: (?!.*(?:crash|did not stop cleanly)).*/gm) ?? []));
      audit.lines += Number(/ok: (\d+) lines/.exec(said)?.[1]);
      this.#head = head;
    } catch (error) {
      audit.faults.push((error as Error).message);
    }
    audit.files++;
    rmSync(file, { force: true });
  }
}

function thisMonth(): string {
  return new Date().toISOString().slice(0, 7);
}
