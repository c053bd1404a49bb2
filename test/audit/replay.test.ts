import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { jsonReport } from "../../gateway/audit/replay/format.ts";
import { Sequencer } from "../../gateway/audit/replay/order.ts";
import { replayLog } from "../../gateway/audit/replay/replay.ts";
import { readPolicy } from "../../gateway/config.ts";
import { NO_CHARGE } from "../../policies/usage.ts";
import { policyFile, tempDir } from "../support/gateway.ts";
import { run } from "../support/process.ts";
import { open, outcome, outcomes, rawLines, START_MS, writeLog } from "./support.ts";

function candidate(limits, { tool = {}, upstream = {} } = {}) {
  const tools = { "web.search": { cost_usd: 0.005, ...tool } };
  return { gateway: { upstreams: { api: { url: "http://127.0.0.1:9", tools, ...upstream } }, limits } };
}

const cap = (calls, more) => [{ id: "cap", per: "session", calls, ...more }];

async function logOf(t, calls) {
  const file = join(tempDir(t), "audit.jsonl");
  await writeLog(file, calls);
  return file;
}

async function replay(t, log, config) {
  const file = Array.isArray(log) ? await logOf(t, log) : log;
  return replayLog(file, await readPolicy([policyFile(t, config)], { env: {} }));
}

function refused(n, rest) {
  const refusal = { rule: "cap", status: "rate_limited", message: "" };
  return outcome(n, { kind: "refused", refusal, end: undefined, settledSeq: 0, charge: NO_CHARGE, ...rest });
}

test("a tighter cap names the sessions it would have stopped, and what that saves", async (t) => {
  const calls = outcomes(8).map((_, i) => outcome(i + 1, { caller: { session: i < 6 ? "runaway" : "quiet" } }));
  const report = await replay(t, calls, candidate(cap(2)));
  assert.deepEqual(report.outcomes, { forwarded: 4, cached: 0, fallback: 0, refused: 4, failed: 0 });
  assert.deepEqual([report.spend_usd, report.recorded.spend_usd, report.notes], [0.02, 0.04, []]);
  assert.deepEqual(report.changes, [{ recorded: "forwarded", replayed: "refused", calls: 4 }]);
  assert.deepEqual(report.stopped_sessions, [
    {
      tenant: "acme",
      session: "runaway",
      at: "2026-12-01T00:00:00.003Z",
      rule: "cap",
      calls_stopped: 4,
      newly_stopped: 4,
      avoided_usd: 0.02,
    },
  ]);
});

test("calls that were refused when recorded are priced by estimate, and marked", async (t) => {
  const call = { estimate: { tokens: 700, nanodollars: 30_000_000, metered: true }, upstream: "llm" };
  const config = candidate(cap(5));
  config.gateway.upstreams.llm = { url: "http://127.0.0.1:9", protocol: "openai" };
  const report = await replay(t, [outcome(1), refused(2, { call, tool: "llm.chat" })], config);
  assert.deepEqual([report.outcomes.forwarded, report.spend_usd, report.tokens], [2, 0.035, 700]);
  assert.deepEqual(report.estimated, { calls: 1, spend_usd: 0.03 });
});

test("the candidate's price for a call replaces the recorded one", async (t) => {
  const budget = [{ id: "bill", per: "session", usd: 0.25 }];
  const report = await replay(t, outcomes(5), candidate(budget, { tool: { cost_usd: 0.1 } }));
  assert.deepEqual([report.outcomes.forwarded, report.spend_usd], [2, 0.2]);
});

test("windows run on the log's clock", async (t) => {
  const calls = [0, 1, 2, 4000, 4001].map((s, i) => {
    const atMs = START_MS + s * 1000;
    return outcome(i + 1, { decidedAtMs: atMs, settledAtMs: atMs });
  });
  assert.equal((await replay(t, calls, candidate(cap(2, { window: "1h" })))).outcomes.refused, 1);
});

test("calls wait as long as the candidate lets them, and no longer", async (t) => {
  const quota = (max_wait) => candidate([], { upstream: { quota: { calls: 1, window: "1s", max_wait } } });
  assert.equal((await replay(t, outcomes(10), quota("1m"))).outcomes.forwarded, 10);
  assert.equal((await replay(t, outcomes(10), quota("3500ms"))).outcomes.forwarded, 4);
  const slow = outcomes(6).map((each, i) => ({
    ...each,
    settledAtMs: START_MS + 1000,
    decidedSeq: i + 1,
    settledSeq: i + 7,
  }));
  const slots = [{ id: "slots", per: "global", concurrent: 2, max_wait: "1500ms" }];
  assert.equal((await replay(t, slow, candidate(slots))).outcomes.forwarded, 4);
});

test("a slow call is decided where it began, not where its line is", async (t) => {
  const quick = outcome(2, { decidedSeq: 2, settledSeq: 3, caller: { session: "quick" } });
  const slow = outcome(1, { settledSeq: 4, caller: { session: "slow" } });
  const report = await replay(t, [quick, slow], candidate(cap(1, { per: "tenant" })));
  assert.deepEqual(
    report.stopped_sessions.map(({ session }) => session),
    ["quick"],
  );
});

test("a fallback hits only what the candidate itself would have cached", async (t) => {
  const calls = ["a", "b", "a", "b"].map((query, i) =>
    outcome(i + 1, { params: { query }, call: { fingerprint: () => query } }),
  );
  const { outcomes: counts } = await replay(t, calls, candidate(cap(1), { tool: { cache: true } }));
  assert.deepEqual([counts.forwarded, counts.fallback, counts.refused], [1, 1, 2]);
});

test("two long queries that the log left out never share a cache entry", async (t) => {
  const calls = ["a", "b", "a"].map((letter, i) =>
    outcome(i + 1, { params: { query: letter.repeat(5000) }, call: { fingerprint: () => letter } }),
  );
  const result = {
    status: "rate_limited",
    fallback_tool: "cache.get",
    fallback_params: { key: "{{tool.params.query}}" },
  };
  const condition = { type: "expression", expr: "session.calls >= 1" };
  const hooks = [{ id: "cap", on: "tool_start", condition, action: { type: "gate", result } }];
  const report = await replay(t, calls, { ...candidate([]), execution: { hooks } });
  assert.deepEqual([report.outcomes.fallback, report.outcomes.refused], [1, 1]);
  assert.match(report.notes.join(), /redacted or omitted param.*: 3/);
});

test("counts go on across a restart, and a crash's gap is noted", async (t) => {
  const file = await logOf(t, [outcome(1), outcome(3)]);
  writeFileSync(file, `${rawLines(file).slice(0, -1).join("\n")}\n`);
  await writeLog(file, outcomes(2));
  const report = await replay(t, file, candidate(cap(3)));
  assert.deepEqual([report.outcomes.forwarded, report.outcomes.refused], [3, 1]);
  assert.match(report.notes.join(), /not clean: 1.*not in the log/);
});

test("an operator's grant applies at its place, whenever its line was written", async (t) => {
  const file = join(tempDir(t), "audit.jsonl");
  const audit = await open(file);
  audit.event("grant", { tenant: "acme", session: "s1", calls: 1, seq: 4 });
  for (const each of [outcome(1), refused(2), outcome(3)]) audit.call(each);
  await audit.close();
  const report = await replay(t, file, candidate(cap(1)));
  assert.deepEqual([report.calls, report.changed_calls], [3, 0]);
});

test("gzip, CRLF, a torn end and a filtered log are read, and anything else is named by line", async (t) => {
  const file = await logOf(t, outcomes(4));
  const lines = rawLines(file);
  const variant = (suffix, content) => {
    writeFileSync(file + suffix, content);
    return replay(t, file + suffix, candidate(cap(3)));
  };
  assert.equal((await variant(".gz", gzipSync(readFileSync(file)))).outcomes.refused, 1);
  assert.equal((await variant(".crlf", `\ufeff${lines.join("\r\n")}\r\n{"n":9,"ti`)).outcomes.refused, 1);
  const filtered = await variant(".part", lines.slice(3, 5).join("\n"));
  assert.deepEqual([filtered.calls, filtered.notes.length], [2, 1]);
  await assert.rejects(variant(".yaml", "gateway: {}\n"), /yaml:1: this is not a line of a spendgate audit log/);
  await assert.rejects(variant(".bad", lines.with(2, lines[2].replace('"acme"', "7")).join("\n")), /bad:3: .*tenant/);
  await assert.rejects(variant(".new", lines.join("\n").replace('"format":1', '"format":2')), /new:1: .*format 2/);
});

test("the sequencer gives every step once, in order if it has room, and holds no more than its capacity", () => {
  const numbers = Array.from({ length: 40 }, (_, i) => i + 1);
  fc.assert(
    fc.property(fc.shuffledSubarray(numbers), fc.integer({ min: 1, max: 50 }), (seqs, capacity) => {
      const sequencer = new Sequencer(capacity);
      const taken = [];
      const drain = (ended) => {
        for (let step = sequencer.take(ended); step; step = sequencer.take(ended)) taken.push(step.seq);
      };
      for (const [i, seq] of seqs.entries()) {
        sequencer.push({ seq });
        drain(false);
        assert.ok(i + 1 - taken.length <= capacity);
      }
      drain(true);
      const sorted = (list) => list.toSorted((a, b) => a - b);
      assert.deepEqual(capacity >= seqs.length || sequencer.late === 0 ? taken : sorted(taken), sorted(seqs));
    }),
    { seed: 6, numRuns: 300 },
  );
});

test("the JSON report is whole with any number of stopped sessions, and safe on a terminal", async (t) => {
  for (const count of [0, 1, 450]) {
    const calls = outcomes(count + 1).map((_, i) => outcome(i + 1, { caller: { session: `\u202e${i}` } }));
    const report = await replay(t, calls, candidate(cap(1, { per: "tenant" })));
    const text = [...jsonReport(report)].join("");
    assert.equal(report.stopped_sessions.length, count);
    assert.deepEqual(JSON.parse(text), report);
    assert.doesNotMatch(text, /\u202e/);
  }
});

test("the command prints a report for people or as JSON, with no credential set", async (t) => {
  const log = await logOf(
    t,
    outcomes(3).map((_, i) => outcome(i + 1, { caller: { session: "a\u009b2Jb" } })),
  );
  const policy = policyFile(t, candidate(cap(1), { upstream: { headers: { "x-key": "{{env.UNSET_KEY}}" } } }));
  const [text, json, swapped] = await Promise.all([
    run(["replay", log, policy]),
    run(["replay", log, policy, "--json"]),
    run(["replay", policy, log]),
  ]);
  assert.match(text.stdout, /^refused +0 +2$/m, text.stderr);
  assert.match(text.stdout, /^spend +\$0\.015 +\$0\.005$/m);
  assert.match(text.stdout, /^acme +a\\u009b2Jb +2026-12-01T00:00:00.002Z +cap +2 +2 +\$0\.01$/m);
  assert.deepEqual([json.code, JSON.parse(json.stdout).outcomes.refused], [0, 2]);
  assert.equal(swapped.code, 1);
  assert.match(swapped.stderr, /looks like an audit log, in a policy's place/);
});
