import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { MAX_JSON_DEPTH, MAX_JSON_ITEMS, MAX_PARSED_BYTES } from "../../../../gateway/bounds.ts";
import { Failure } from "../../../../gateway/failures.ts";
import { member, parseJson, readJson } from "../../../../gateway/protocols/json/parse.ts";
import { documents, seeded } from "./documents.ts";

const parse = (text) => parseJson(Buffer.from(text));

test("a document is refused if it repeats a key, and otherwise parses as JSON.parse has it", () => {
  const seen = new Set();
  fc.assert(
    fc.property(documents, ({ text, repeats }) => {
      seen.add(repeats);
      if (repeats) assert.throws(() => parse(text), /repeats the key/);
      else assert.deepEqual(parse(text), JSON.parse(text));
    }),
    seeded,
  );
  assert.equal(seen.size, 2);
});

test("a damaged document parses or is a Failure", () => {
  fc.assert(
    fc.property(documents, fc.nat(), fc.uint8Array({ maxLength: 3 }), ({ text }, at, bytes) => {
      const whole = Buffer.from(text);
      const body = Buffer.concat([
        whole.subarray(0, at % whole.length),
        bytes,
        whole.subarray((at % whole.length) + 1),
      ]);
      try {
        assert.deepEqual(parseJson(body), readJson(body));
      } catch (error) {
        assert.ok(error instanceof Failure, error);
      }
    }),
    seeded,
  );
});

test("a repeated key is named, however it is spelt", () => {
  assert.throws(() => parse('{"a":{"model":1,"mod\\u0065l":2}}'), /repeats the key "model"/);
  assert.throws(() => parse('{"__proto__":1,"__proto__":2}'), /repeats the key "__proto__"/);
});

test("a byte-order mark is fine, and other encodings are named", () => {
  assert.deepEqual(parse('\ufeff{"a":"\ufffd"}'), { a: "\ufffd" });
  assert.throws(() => parseJson(Buffer.from('{"a":"é"}', "latin1")), /not UTF-8/);
  assert.throws(() => parseJson(Buffer.from('\ufeff{"a":1}', "utf16le")), /not UTF-8/);
});

test("the error for malformed text does not quote the body", () => {
  for (const text of ['{"key":sk-secret}', `{"pad":"${"x".repeat(99)}","key":sk-secret, "more":"${"x".repeat(99)}"}`]) {
    assert.throws(
      () => parse(text),
      (error) => error.code === "bad_request" && /not valid JSON/.test(error.message) && !/secr/.test(error.message),
    );
  }
});

test("integers that a double would round keep their digits", () => {
  assert.deepEqual(
    parse('[9007199254740993,-9007199254740993,9007199254740991,1e30,0.12345678901234567,"a 9007199254740993"]'),
    [
      "9007199254740993",
      "-9007199254740993",
      9007199254740991,
      1e30,
      Number("0.12345678901234567"),
      "a 9007199254740993",
    ],
  );
});

test("nesting is allowed up to its bound and no further", () => {
  const nested = (depth, pad = "") => `${"[".repeat(depth)}"${pad}"${"]".repeat(depth)}`;
  for (const pad of ["", "[".repeat(2_000_000)]) {
    assert.ok(Array.isArray(parse(nested(MAX_JSON_DEPTH, pad))));
    assert.throws(() => parse(nested(MAX_JSON_DEPTH + 1, pad)), /nested more than 256/);
  }
  assert.throws(() => parse("[".repeat(1000)), /nested more than 256/);
  assert.throws(() => parseJson(Buffer.alloc(MAX_PARSED_BYTES, "[")), /nested more than 256/);
  assert.equal(readJson(Buffer.from(nested(100_000))), undefined);
});

test("a body of millions of empty objects is refused before it is built", () => {
  assert.throws(() => parse(`[${"{},".repeat(MAX_JSON_ITEMS)}{}]`), { code: "body_too_large" });
});

test("a member is read only when no other key could stand for it", () => {
  assert.equal(member({ model: "a", modem: "b" }, "model"), "a");
  assert.equal(member({}, "constructor"), undefined);
  assert.equal(member([1], "length"), undefined);
  assert.throws(() => member({ model: "a", MODEL: "b" }, "model"), /"MODEL" could be read as "model"/);
  assert.throws(() => member({ "max_to\u212aen\u017f": 9 }, "max_tokens"), Failure);
});

test("an escaped key is read rightly after a body that had its spelling as a key", () => {
  const primed = [parse('{"first":1,"\\\\u006d":1}'), parse('{"method":1,"\\\\u006d":1}')];
  assert.deepEqual(parse('{"first":1,"\\u006dethod":2}'), { first: 1, method: 2 });
  assert.throws(() => parse('{"method":1,"\\u006dethod":2}'), /repeats the key "method"/);
  assert.deepEqual(Object.keys(primed[0]), ["first", "\\u006d"]);
});

test("long text in any script is decoded exactly, and a bad byte in it is named", () => {
  const value = { text: "é ж 汉 😀 \ufffd ".repeat(1000) };
  const body = Buffer.from(`\ufeff${JSON.stringify(value)}`);
  assert.deepEqual(parseJson(body), value);
  assert.throws(() => parseJson(body.fill(0xff, 5000, 5001)), /not UTF-8/);
});
