import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { openAuditLog } from "../../gateway/audit/log.ts";
import { Redactor } from "../../gateway/audit/redact.ts";
import { silentLog } from "../../gateway/log.ts";
import { tempDir } from "../support/gateway.ts";
import { outcome, rawLines, readCalls, writeLog } from "./support.ts";

const SECRET = 'sk-Zq9/x+"é =Tail42';
const logged = (value, secrets = [SECRET]) => JSON.parse(new Redactor(secrets).object(value));

test("a secret is hidden in every spelling", () => {
  const hex = (text, prefix, width) => [...text].map((c) => prefix + c.charCodeAt(0).toString(16).padStart(width, "0"));
  const inJson = (text) => JSON.stringify(text).slice(1, -1);
  for (const spelling of [
    SECRET,
    encodeURIComponent(SECRET),
    encodeURI(SECRET),
    encodeURIComponent(SECRET).replace(/%../g, (escaped) => escaped.toLowerCase()),
    encodeURIComponent(encodeURIComponent(SECRET)),
    new URLSearchParams({ "": SECRET }).toString().slice(1),
    inJson(SECRET),
    inJson(inJson(SECRET)),
    inJson(SECRET).replace("/", "\\/"),
    hex(SECRET, "\\u", 4).join(""),
  ]) {
    assert.deepEqual(logged({ q: `100% <${spelling}>` }), { q: "100% <[redacted]>" }, spelling);
  }
});

test("a secret is hidden in every field of a line", async (t) => {
  const file = join(tempDir(t), "audit.jsonl");
  const s = `a ${SECRET}`;
  const call = outcome(1, {
    caller: { tenant: s, session: s, userId: s, agentId: s, runId: s },
    call: { tool: `${s}!`, model: s },
    tool: s,
    params: { [s]: [{ deep: s }], pin: 90210417 },
    refusal: { rule: s, status: s, message: s },
    end: { httpStatus: 500, durationMs: 1, error: { message: s } },
    auditFields: { copy: s },
  });
  await writeLog(file, [call], { secrets: [SECRET, "90210417"] });
  assert.doesNotMatch(readFileSync(file, "utf8"), /Zq9|Tail42|90210417/);
  assert.equal(readCalls(file)[0].session, "a [redacted]");
});

test("credential-like params are hidden, with any copy that a hook or a message made", async (t) => {
  const file = join(tempDir(t), "audit.jsonl");
  const params = { api_key: "callers-own", max_tokens: 5, url: "https://a.example/?x=1&access_token=abc#top" };
  const auditFields = { note: `sent ${JSON.stringify(params)}`, params };
  await writeLog(file, [outcome(1, { params, auditFields }), outcome(2, { params: { query: "callers-own" } })]);
  assert.doesNotMatch(rawLines(file)[2], /callers-own|=abc/);
  assert.deepEqual(
    readCalls(file).map((line) => line.params),
    [
      { api_key: "[redacted]", max_tokens: 5, url: "https://a.example/?x=1&access_token=[redacted]#top" },
      { query: "callers-own" },
    ],
  );
});

test("a reload's new secrets are hidden, and so are the ones it removed", async (t) => {
  const file = join(tempDir(t), "audit.jsonl");
  let secrets = ["old-secret"];
  const audit = await openAuditLog(file, { log: silentLog, secrets: () => secrets, nowMs: Date.now });
  secrets = ["new-secret"];
  audit.call(outcome(1, { params: { q: "old-secret new-secret" } }));
  await audit.close();
  assert.deepEqual(readCalls(file)[0].params, { q: "[redacted] [redacted]" });
});

test("a secret that spells part of JSON leaves the line readable", () => {
  assert.deepEqual(logged({ a: true, b: "true" }, ["true", '":']), { a: true, b: "[redacted]" });
});

test("big values are left out and the small ones after them kept", () => {
  const messages = Array.from({ length: 5000 }, () => ({ role: "user", content: "x".repeat(100) }));
  assert.deepEqual(logged({ prompt: "x".repeat(500_000), messages, model: "m", max_tokens: 9 }), {
    prompt: "[omitted]",
    messages: "[omitted]",
    model: "m",
    max_tokens: 9,
  });
});

test("no shape of params makes a long line", () => {
  let deep = {};
  for (let i = 0; i < 250; i++) deep = { deep };
  const wide = Object.fromEntries(Array.from({ length: 50_000 }, (_, i) => [`k${i}`, i]));
  const empties = Object.fromEntries(Array.from({ length: 5000 }, (_, i) => [`k${i}`, [[], {}]]));
  for (const params of [deep, wide, empties, { wide: [wide] }, { ["k".repeat(99_999)]: 1 }]) {
    const json = new Redactor([]).object(params);
    assert.ok(json.length < 6000, `${json.length} characters`);
    assert.match(JSON.stringify(JSON.parse(json)), /\[omitted\]/);
  }
});

test("any small text comes back as it was, on one line", () => {
  fc.assert(
    fc.property(
      fc.string({ unit: fc.oneof(fc.nat(0xffff), fc.nat(0x7f)).map((n) => String.fromCharCode(n)) }),
      (text) => {
        const json = new Redactor([SECRET]).text(text);
        assert.doesNotMatch(json, /[\n\r\u0085\u2028\u2029]/);
        assert.equal(JSON.parse(Buffer.from(json).toString()), text);
      },
    ),
    { seed: 6, numRuns: 2000 },
  );
});
