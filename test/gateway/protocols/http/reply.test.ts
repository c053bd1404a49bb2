import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { mayBeJson, withNotice } from "../../../../gateway/protocols/http/reply.ts";
import { isObject } from "../../../../gateway/protocols/json/parse.ts";
import { documents, seeded } from "../json/documents.ts";

const notice = { messages: [{ role: "system", content: "Slow down." }] };
const member = `"spendgate":${JSON.stringify(notice)}`;
const annotate = (text, style = "body") => withNotice(Buffer.from(text), notice, style)?.toString();

test("the notice is the first member of any object, and the rest keeps its bytes", () => {
  fc.assert(
    fc.property(documents, ({ text }) => {
      const value = JSON.parse(text);
      const edited = annotate(text);
      if (!isObject(value)) return assert.equal(edited, undefined);
      assert.ok(edited.trimStart().startsWith(`{${member}`));
      assert.deepEqual(JSON.parse(edited), { ...value, spendgate: notice });
      if (!Object.hasOwn(value, "spendgate")) assert.equal(edited.replace(`${member},`, "").replace(member, ""), text);
    }),
    seeded,
  );
});

test("a body that only starts like an object is left alone", () => {
  for (const text of ["", '{"a":', '{"a":1}\n{"a":2}', "{a}"]) assert.equal(annotate(text), undefined);
  assert.equal(annotate("{}", "header"), undefined);
});

test("a named field gets the text first, unless it holds something else", () => {
  const answer = (text) => JSON.parse(annotate(text, { field: "answer" })).answer;
  assert.equal(answer('{"answer":"Paris"}'), "Slow down.\n\nParis");
  assert.equal(answer('{"answer":null}'), "Slow down.");
  assert.equal(answer("{}"), "Slow down.");
  assert.deepEqual(answer('{"answer":[1]}'), [1]);
});

test("streams and binary replies are not held back for a notice", () => {
  for (const type of ["", "application/json", "application/ld+json", "text/plain"]) assert.ok(mayBeJson(type), type);
  for (const type of [
    "text/event-stream",
    "application/x-ndjson",
    "application/stream+json",
    "application/json-seq",
    "image/png",
  ]) {
    assert.ok(!mayBeJson(type), type);
  }
});

test("a large reply keeps its bytes, and a member of its own does not replace the notice", () => {
  const pad = `"text":"spendgate ${"x".repeat(100_000)}"`;
  assert.equal(annotate(`{${pad}}`), `{${member},${pad}}`);
  assert.equal(annotate(`{${pad},"spendgate":1,"z":2}`), `{${member},${pad},"z":2}`);
  assert.equal(annotate(`{${pad}}\n{${pad}}`), undefined);
});
