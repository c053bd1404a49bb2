import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { MAX_FORM_FIELDS } from "../../../../gateway/bounds.ts";
import { http } from "../../../../gateway/protocols/http/index.ts";
import { seeded } from "../json/documents.ts";

const FORM = "application/x-www-form-urlencoded";
const JSON_TYPE = "application/json";

function open(query, body, type) {
  const request = {
    method: "POST",
    path: "/",
    query,
    headers: { "content-type": type },
    body: body && Buffer.from(body),
  };
  return http({ tools: [] }, []).open(request);
}

const params = (...args) => ({ ...open(...args).params() });

async function multipart(fill) {
  const form = new FormData();
  fill(form);
  const encoded = new Response(form);
  return [await encoded.arrayBuffer(), encoded.headers.get("content-type")];
}

test("a query string gives text, and lists where a key repeats", () => {
  assert.deepEqual(params("q=a+b%20%C3%A9&tag=1&tag=2&flag&&e="), { q: "a b é", tag: ["1", "2"], flag: "", e: "" });
});

test("any query that URLSearchParams writes is read back, also as a form, and also unescaped", () => {
  fc.assert(
    fc.property(fc.dictionary(fc.string({ minLength: 1 }), fc.string({ unit: "grapheme" })), (fields) => {
      const text = new URLSearchParams(Object.entries(fields)).toString();
      assert.deepEqual(params(text), { ...fields });
      assert.deepEqual(params("", text, FORM), { ...fields });
      assert.deepEqual(params(text.replace(/%[89A-F]./g, unescape)), { ...fields });
    }),
    seeded,
  );
});

test("a bad escape hides neither the good ones nor a later param", () => {
  assert.deepEqual(params("q=%62ad+100%&u=%u0041"), { q: "bad 100%", u: "%u0041" });
  assert.equal(params(`${Array.from({ length: 2000 }, (_, n) => `k${n}=`).join("&")}&q=late`).q, "late");
  assert.throws(() => params("q=bad#x"), /%23/);
});

test("keys that name Object's own members are ordinary params", () => {
  const read = open("__proto__=a&constructor=b", '{"__proto__":{"admin":true}}', JSON_TYPE).params();
  assert.deepEqual(Object.entries(read), [
    ["__proto__", { admin: true }],
    ["constructor", "b"],
  ]);
  assert.equal(read.admin, undefined);
});

test("a JSON object is read under any content type, over the query", () => {
  for (const type of [
    JSON_TYPE,
    "Application/JSON; charset=utf-8",
    "a/b+json",
    FORM,
    "text/plain",
    "multipart/form-data",
    undefined,
  ]) {
    assert.deepEqual(params("q=a&n=1", '\ufeff { "q":"b"}', type), { q: "b", n: "1" }, type);
  }
  assert.deepEqual(params("", '{"q":"b"} and more', "text/plain"), { q: "b" });
});

test("other bodies give no params", () => {
  for (const body of ["plain words", "{\\rtf1 }", '{"cut":', "[1]", Uint8Array.of(0, 255, 123)]) {
    assert.deepEqual(params("n=1", body, "application/octet-stream"), { n: "1" });
  }
  assert.deepEqual(params("n=1", "[1]", JSON_TYPE), { n: "1" });
  assert.deepEqual(params("n=1", "", JSON_TYPE), { n: "1" });
});

test("JSON that only a lenient server could read is refused", () => {
  assert.throws(() => params("", "{q: 1}", JSON_TYPE), /not valid JSON/);
  assert.throws(() => params("", '{"q":"a","n":NaN}'), /not valid JSON/);
  assert.throws(() => params("", '{"q":"a","q":"b"}', FORM), /repeats the key "q"/);
  assert.throws(() => params("", Buffer.from('\ufeff{"q":"a"}', "utf16le")), /not UTF-8/);
});

test("a multipart form's fields are params, and its files are not", async () => {
  const [body, type] = await multipart((form) => {
    for (const tag of ["é", "", "c"]) form.append("tag", tag);
    form.append("upload", new Blob(["bytes"]), "a.txt");
  });
  assert.deepEqual(params("", body, type), { tag: ["é", "", "c"] });
  assert.throws(() => params("", body.slice(0, -20), type), /no closing boundary/);
  assert.throws(() => params("", body, "multipart/form-data"), /names no boundary/);
});

test("a form of too many fields is refused", () => {
  assert.throws(() => params("", "a&".repeat(MAX_FORM_FIELDS + 1), FORM), { code: "body_too_large" });
});

test("an edit lands where the param lives, and leaves other bytes alone", () => {
  const edit = (...args) => {
    const { query, body } = open(...args).outgoing({ set: { n: 5, added: "a b" }, remove: ["debug"] });
    return [query, body?.toString()];
  };
  assert.deepEqual(edit("q=%7e+x&n=9&N=9&%64ebug=1"), ["q=%7e+x&n=5&added=a+b", undefined]);
  assert.deepEqual(edit("n=9", '{"id":12345678901234567890,"Debug":1}', JSON_TYPE), [
    "n=5",
    '{"id":12345678901234567890,"added":"a b"}',
  ]);
  assert.deepEqual(edit("n=9", '{"n":9,"N":9}', JSON_TYPE), ["n=5", '{"n":5,"added":"a b"}']);
  assert.deepEqual(edit("k=1", "q=%7e&n=9", FORM), ["k=1", "q=%7e&n=5&added=a+b"]);
  assert.deepEqual(edit("", "words", "text/plain"), ["n=5&added=a+b", "words"]);
});

test("an edited multipart form keeps its files", async () => {
  const bytes = Uint8Array.of(0, 255, 13, 10, 45, 45);
  const [body, type] = await multipart((form) => {
    form.append("n", "9");
    form.append("upload", new Blob([bytes], { type: "image/png" }), "é.png");
  });
  const edited = open("", body, type).outgoing({ set: { n: 5 }, remove: [] }).body;
  const form = await new Response(edited, { headers: { "content-type": type } }).formData();
  assert.deepEqual(form.getAll("n"), ["5"]);
  const file = form.get("upload");
  assert.deepEqual([file.name, file.type, new Uint8Array(await file.arrayBuffer())], ["é.png", "image/png", bytes]);
});
