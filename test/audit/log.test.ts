import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { open as openHandle } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { MAX_QUEUED_BYTES } from "../../gateway/audit/queue.ts";
import { verifyLogs } from "../../gateway/audit/verify.ts";
import { tempDir } from "../support/gateway.ts";
import { needsPrograms } from "../support/needs.ts";
import { until } from "../support/until.ts";
import { open, outcome, outcomes, rawLines, readCalls, readLog, recordingLog, START_MS, writeLog } from "./support.ts";

const logIn = (t) => join(tempDir(t), "audit.jsonl");
const events = (file) => readLog(file).map(({ event }) => event);
const written = (file, calls) => until(() => fs.existsSync(file) && readCalls(file).length === calls);

async function assertOneChain(files, warnings = []) {
  const verified = await verifyLogs(files);
  assert.equal(verified.chains.length, 1);
  assert.equal(verified.chains[0].from.n, 0);
  assert.equal(verified.warnings.length, warnings.length, verified.warnings.join("\n"));
  for (const [i, warning] of warnings.entries()) assert.match(verified.warnings[i], warning);
}

/** Runs `around(write)` in place of each write of lines to a file. */
async function interceptWrites(t, file, around) {
  const handle = await openHandle(file);
  const prototype = Object.getPrototypeOf(handle);
  await handle.close();
  const { write } = prototype;
  t.mock.method(prototype, "write", function (data, ...rest) {
    return Buffer.isBuffer(data)
      ? around((bytes = data) => write.call(this, bytes), data)
      : write.call(this, data, ...rest);
  });
}

/** Runs a script that has `audit`, open on `target`, and `outcome`. */
function writer(target, script, shell = 'exec "$@"') {
  const support = JSON.stringify(import.meta.resolve("./support.ts"));
  const source = `import { open, outcome } from ${support}; const audit = await open(${JSON.stringify(target)}); ${script}`;
  const node = [process.execPath, "--import", "tsx", "--input-type=module", "-e", source];
  return spawn("sh", ["-c", shell, "sh", ...node], { env: { ...process.env, TSX_DISABLE_CACHE: "1" } });
}

test("a call's line has its decision, usage, credential name and hook fields", async (t) => {
  const file = logIn(t);
  const charge = { inputTokens: 90, outputTokens: 10, cacheReadTokens: 40, nanodollars: 123_456, estimated: true };
  const fired = [{ rule: "warn_early", effect: "warn", shadow: true }];
  const refusal = { rule: "cap", status: "rate_limited", message: "No more." };
  await writeLog(file, [
    outcome(1, { charge, fired, credentialName: "env.BRAVE_KEY", auditFields: { team: "red" } }),
    outcome(2, { kind: "refused", status: 429, refusal, end: undefined, settledSeq: 0 }),
  ]);
  assert.deepEqual(events(file), ["file", "start", "call", "call", "stop"]);
  const [first, second] = readCalls(file);
  assert.deepEqual(
    [first.time, first.outcome, first.usd, first.input_tokens, first.output_tokens, first.cache_read_tokens],
    ["2026-12-01T00:00:00.001Z", "forwarded", 0.000123456, 90, 10, 40],
  );
  assert.deepEqual([first.credential, first.fields, first.fired], ["env.BRAVE_KEY", { team: "red" }, fired]);
  assert.deepEqual([second.outcome, second.status, second.refusal], ["refused", 429, refusal]);
});

test("only the owner can read the log, even one that was made with touch", async (t) => {
  const [made, touched, shared] = [logIn(t), logIn(t), logIn(t)];
  fs.writeFileSync(touched, "");
  fs.chmodSync(touched, 0o644);
  fs.writeFileSync(shared, "");
  fs.chmodSync(shared, 0o640);
  for (const file of [made, touched, shared]) await writeLog(file, []);
  assert.deepEqual(
    [made, touched, shared].map((file) => fs.statSync(file).mode & 0o777),
    [0o600, 0o600, 0o640],
  );
});

test("a second gateway is refused, also through a link or just after a rotation", async (t) => {
  const file = logIn(t);
  const audit = await open(file);
  await until(() => rawLines(file).length === 2);
  fs.symlinkSync(file, `${file}.link`);
  await assert.rejects(open(file), /another gateway is writing/);
  await assert.rejects(open(`${file}.link`), /another gateway is writing/);
  fs.renameSync(file, `${file}.1`);
  await assert.rejects(open(file), /another gateway is writing/);
  await audit.close();
  await writeLog(file, []);
});

test("a file that is something else, or of a later format, is refused and left alone", async (t) => {
  const file = logIn(t);
  for (const [content, message] of [
    ["gateway: {}", /does not begin like a spendgate audit log/],
    ['{"n":1,"time":"2030-01-01T00:00:00.000Z","event":"file","format":2,"x":1}\n', /has format 2/],
  ]) {
    fs.writeFileSync(file, content);
    await assert.rejects(open(file), message);
    assert.equal(fs.readFileSync(file, "utf8"), content);
  }
  await assert.rejects(open(tempDir(t)), /it is a directory/);
});

test("the chain goes on after a crash that cut the log at any byte", async (t) => {
  const whole = logIn(t);
  await writeLog(whole, outcomes(1));
  const bytes = fs.readFileSync(whole);
  const ends = [...bytes.keys()].filter((at) => bytes[at] === 10);
  for (const length of [1, 4, 90, 700, ...ends.flatMap((at) => [at - 1, at, at + 1])]) {
    const file = logIn(t);
    fs.writeFileSync(file, bytes.subarray(0, length));
    await writeLog(file, [outcome(7)]);
    const { chains } = await verifyLogs([file]);
    assert.equal(chains.length, 1);
    assert.equal(readCalls(file).length, length >= ends[2] ? 2 : 1, `cut at ${length}`);
  }
});

test("a torn line is kept in the next start line", async (t) => {
  const file = logIn(t);
  await writeLog(file, outcomes(1));
  fs.appendFileSync(file, '{"n":5,"ti');
  await writeLog(file, []);
  assert.equal(readLog(file).at(-2).details.torn_line, '{"n":5,"ti');
});

test("the chain goes on after kill -9 under load", async (t) => {
  const file = logIn(t);
  const child = writer(file, "let n = 0; setInterval(() => audit.call(outcome(++n)), 0);");
  t.after(() => child.kill("SIGKILL"));
  await until(() => fs.existsSync(file) && rawLines(file).length > 20);
  child.kill("SIGKILL");
  await once(child, "close");
  await writeLog(file, outcomes(1));
  await assertOneChain([file], [/crash|did not stop cleanly/]);
});

test("lines cut from the end while the gateway was stopped are reported", async (t) => {
  const file = logIn(t);
  await writeLog(file, outcomes(5));
  fs.writeFileSync(file, `${rawLines(file).slice(0, -3).join("\n")}\n`);
  const { log, errors } = recordingLog();
  await writeLog(file, [], { log });
  assert.match(errors[0], /last lines are missing/);
  await assertOneChain([file], [/3 lines before this start/]);
});

const rotations = {
  "a rename": (file) => fs.renameSync(file, `${file}.1`),
  "a rename and SIGHUP": async (file, audit) => {
    fs.renameSync(file, `${file}.1`);
    fs.writeFileSync(file, "");
    audit.reopen();
    await until(() => rawLines(file).length > 0);
  },
  copytruncate: (file) => {
    fs.copyFileSync(file, `${file}.1`);
    fs.truncateSync(file);
  },
};
for (const [name, rotate] of Object.entries(rotations)) {
  test(`the chain goes on across ${name}`, async (t) => {
    const file = logIn(t);
    const audit = await open(file);
    audit.call(outcome(1));
    await written(file, 1);
    await rotate(file, audit);
    audit.call(outcome(2));
    await audit.close();
    assert.deepEqual([readCalls(`${file}.1`).length, readCalls(file).length], [1, 1]);
    await assertOneChain([file, `${file}.1`]);
    assert.equal((await verifyLogs([file])).chains[0].from.n, 3);
  });
}

test("copytruncate in the instant before a write still leaves a file that verifies", async (t) => {
  const file = logIn(t);
  const audit = await open(file);
  await until(() => rawLines(file).length === 2);
  await interceptWrites(t, file, (write) => {
    if (!fs.existsSync(`${file}.1`)) rotations.copytruncate(file);
    return write();
  });
  audit.call(outcome(1));
  await audit.close();
  assert.deepEqual(events(file), ["file", "call", "stop"]);
  await assertOneChain([file, `${file}.1`]);
});

test("the chain goes on when the log was rotated while the gateway was stopped", async (t) => {
  const file = logIn(t);
  await writeLog(file, outcomes(2));
  fs.renameSync(file, `${file}.1`);
  await writeLog(file, outcomes(2));
  await assertOneChain([file, `${file}.1`]);
});

test("a stalled disk is loud, holds a bounded queue, and the log says how many lines it cost", async (t) => {
  const file = logIn(t);
  const { log, errors } = recordingLog();
  let nowMs = START_MS;
  const audit = await open(file, { log, nowMs: () => nowMs });
  let resume;
  const stall = new Promise((resolve) => {
    resume = resolve;
  });
  await interceptWrites(t, file, (write) => stall.then(() => write()));
  audit.call(outcome(1));
  await until(() => {
    nowMs += 1000;
    return !audit.health().up;
  });

  const params = { a: "a".repeat(1000), b: "b".repeat(1000), c: "c".repeat(1000) };
  const sent = 8000;
  for (let n = 2; n <= sent; n++) audit.call(outcome(n, { params }));
  audit.event("block", { tenant: "acme" });
  const { droppedLines } = audit.health();
  assert.ok((sent - droppedLines) * 3000 < MAX_QUEUED_BYTES);
  assert.deepEqual(errors, ["the audit log's disk is full or too slow, so lines are being dropped"]);

  resume();
  await until(() => audit.health().up);
  await audit.close();
  assert.equal(readCalls(file).length, sent - droppedLines);
  assert.deepEqual(events(file).slice(-3), ["dropped", "block", "stop"]);
  await assertOneChain([file], [new RegExp(`${droppedLines} lines were dropped`)]);
});

test("a disk that fills in the middle of a line loses nothing once there is room", async (t) => {
  const file = logIn(t);
  const { log, errors } = recordingLog();
  const audit = await open(file, { log });
  let capacity = 1500;
  await interceptWrites(t, file, (write, data) => write(data.subarray(0, capacity - fs.statSync(file).size)));
  for (const each of outcomes(10)) audit.call(each);
  await until(() => !audit.health().up);
  assert.match(errors[0], /cannot write the audit log/);
  capacity = 1e6;
  await until(() => audit.health().up);
  await audit.close();
  assert.deepEqual(
    readCalls(file).map(({ params }) => params.query),
    outcomes(10).map(({ call }) => call.params().query),
  );
  await assertOneChain([file]);
});

test("at a real file size limit the log stays whole, is down, and still closes", needsPrograms("sh"), async (t) => {
  const file = logIn(t);
  const script = `for (let n = 1; n <= 100; n++) audit.call(outcome(n));
    while (audit.health().up) await new Promise((resolve) => setTimeout(resolve, 5));
    await audit.close();`;
  const [code] = await once(writer(file, script, 'ulimit -f 8; exec "$@"'), "close");
  assert.equal(code, 0);
  assert.ok(readCalls(file).length > 0 && readCalls(file).length < 100);
  await assertOneChain([file]);
});

test("`-` writes a chain to stdout", async (t) => {
  const file = logIn(t);
  fs.writeFileSync(file, await text(writer("-", "audit.call(outcome(1)); await audit.close();").stdout));
  assert.deepEqual(events(file), ["file", "start", "call", "stop"]);
  await assertOneChain([file]);
});
