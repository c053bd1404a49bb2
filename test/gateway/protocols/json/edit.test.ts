import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { editMembers, rawElements, rawMember } from "../../../../gateway/protocols/json/edit.ts";
import { isObject } from "../../../../gateway/protocols/json/parse.ts";
import { arrays, keys, objects, seeded } from "./documents.ts";

function model(value, set, remove, [step, ...below]) {
  const entries = Object.entries(isObject(value) ? value : {});
  if (step === undefined) return Object.fromEntries([...entries.filter(([key]) => !remove.includes(key)), ...set]);
  return Object.fromEntries([...entries, [step, model(new Map(entries).get(step), set, remove, below)]]);
}

test("editing bytes gives the value that editing the parsed object would", () => {
  const sets = fc.array(fc.tuple(keys, fc.constantFrom(null, 1, 'é"', [1], { a: 2 })), { maxLength: 3 });
  const some = fc.array(keys, { maxLength: 2 });
  fc.assert(
    fc.property(objects, sets, some, some, ({ text }, set, remove, path) => {
      const edited = editMembers(Buffer.from(text), Object.fromEntries(set), remove, path);
      const expected = JSON.stringify(model(JSON.parse(text), set, remove, path));
      assert.deepEqual(JSON.parse(edited.toString()), JSON.parse(expected));
    }),
    seeded,
  );
});

test("an edit of nothing changes no byte", () => {
  fc.assert(
    fc.property(objects, ({ text }) => {
      assert.equal(editMembers(Buffer.from(`\ufeff ${text}\n`), {}).toString(), `\ufeff ${text}\n`);
    }),
    seeded,
  );
});

test("big numbers, key order and white space survive an edit", () => {
  const body = Buffer.from('{ "z": 12345678901234567890, "2": 1.0,\n"gone": [], "o": {"n": 1, "k": 1e2} }');
  assert.equal(
    editMembers(editMembers(body, { n: 2, added: true }, [], ["o"]), {}, ["gone"]).toString(),
    '{ "z": 12345678901234567890, "2": 1.0, "o": {"n": 2, "k": 1e2,"added":true} }',
  );
});

test("raw members and elements are the bytes of the parsed ones", () => {
  fc.assert(
    fc.property(objects, arrays, (object, array) => {
      for (const [key, value] of Object.entries(JSON.parse(object.text))) {
        assert.deepEqual(JSON.parse(String(rawMember(Buffer.from(object.text), key))), value);
      }
      const elements = rawElements(Buffer.from(array.text)).map((raw) => JSON.parse(String(raw)));
      assert.deepEqual(elements, JSON.parse(array.text));
    }),
    seeded,
  );
});
