import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { Failure } from "../../../../gateway/failures.ts";
import { Outline } from "../../../../gateway/protocols/json/outline.ts";
import { parseJson } from "../../../../gateway/protocols/json/parse.ts";
import { documents, seeded } from "./documents.ts";

const BULKY = new Set(["bulk"]);
const long = "x".repeat(20_000);
const outlineOf = (text) => new Outline(Buffer.from(text), BULKY);

const restored = (outline) => outline.whole(outline.value);

function outcome(read) {
  try {
    return { value: read() };
  } catch (error) {
    assert.ok(error instanceof Failure, error);
    return { error: error.message };
  }
}

/** Lengthens some strings, keys among them, so that their quotes and backslashes fall at every distance from the ends. */
function lengthened(text, pads) {
  let count = 0;
  return text.replace(/"((?:[^"\\]|\\.)*)"/g, (whole, inside) => {
    const pad = pads[count++ % pads.length];
    return pad === 0 ? whole : `"${inside}${"y".repeat(pad)}${inside}"`;
  });
}

const pads = fc.array(fc.oneof(fc.nat(60), fc.integer({ min: 240, max: 300 })), { minLength: 1, maxLength: 3 });
const requests = fc.tuple(documents, documents, pads).map(([inside, outside, lengths]) => {
  return `{"bulk" : ["${long}",${lengthened(inside.text, lengths)}],"other":${lengthened(outside.text, lengths)}}`;
});

test("an outline reads as the whole request does, and is refused in the same words", () => {
  const seen = new Set();
  fc.assert(
    fc.property(requests, (text) => {
      const whole = outcome(() => parseJson(Buffer.from(text)));
      seen.add("error" in whole);
      assert.deepEqual(
        outcome(() => restored(outlineOf(text))),
        whole,
      );
      if ("error" in whole) return;
      assert.ok(outlineOf(text).abridged);
      assert.deepEqual(outlineOf(text).value.other, whole.value.other);
    }),
    seeded,
  );
  assert.equal(seen.size, 2);
});

test("a damaged request is never read as anything that the whole is not", () => {
  const damage = fc.constantFrom("", '"', "\\", ":", ",", "{", "]", "\x7f", "\n", '\\"', '":"');
  fc.assert(
    fc.property(requests, fc.nat(), damage, (text, from, bytes) => {
      const at = text.length - 1 - (from % (text.length - long.length));
      const damaged = text.slice(0, at) + bytes + text.slice(at + 1);
      assert.deepEqual(
        outcome(() => restored(outlineOf(damaged))).value,
        outcome(() => parseJson(Buffer.from(damaged))).value,
      );
    }),
    seeded,
  );
});

test("only the values within a bulky member of the outermost object are cut", () => {
  const request = { bulk: { [long]: long + long }, nested: { bulk: long }, name: "bulk", after: long };
  const outline = outlineOf(JSON.stringify(request));
  const { bulk, ...rest } = outline.value;
  assert.deepEqual({ ...rest, bulk: request.bulk }, request);
  const { start, end } = outline.cutOf(bulk[long]);
  assert.equal(outline.body.toString("latin1", start, end), request.bulk[long]);
});

test("a caller's string is not taken for a stand-in, however it is spelt", () => {
  const standIn = outlineOf(`{"bulk":"${long}"}`).value.bulk;
  for (const mark of ["\x7f", "\\u007f", "\\u007F"]) {
    const outline = outlineOf(`{"bulk":["${long}","${mark}${standIn.slice(1)}"]}`);
    assert.deepEqual(restored(outline), { bulk: [long, standIn] });
  }
});

test("hundreds of strings each come back in their own place", () => {
  const bulk = Array.from({ length: 1001 }, (_, index) => `${index}`.padEnd(300, "é"));
  assert.deepEqual(restored(outlineOf(JSON.stringify({ bulk }))), { bulk });
});

test("a fault after a long string is reported where it lies, and a bad byte within one is named", () => {
  assert.throws(() => outlineOf(`{"bulk":"${long}" "a":1}`), /position 20011/);
  assert.throws(() => restored(outlineOf(`{"bulk":"${long}\\q"}`)), /position 20010/);
  assert.throws(() => outlineOf(`{"bulk":["${long}","${long}`), /not valid JSON/);
  assert.throws(() => new Outline(Buffer.from(`{"bulk":"${long}é"}`, "latin1"), BULKY), /not UTF-8/);
});
