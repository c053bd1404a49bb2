import assert from "node:assert/strict";
import { test } from "node:test";
import { createParser } from "eventsource-parser";
import fc from "fast-check";
import { MAX_EVENT_BYTES } from "../../../../gateway/bounds.ts";
import { EventSplitter, eventData } from "../../../../gateway/protocols/json/sse.ts";
import { seeded } from "./documents.ts";

const lines = fc.constantFrom("data: é😀", "data:", "data: {}", ": ping", "event: x", "id: 1");
const endings = fc.constantFrom("\n", "\r\n", "\r");
const sizes = fc.array(fc.integer({ min: 1, max: 12 }), { minLength: 1 });

function chunksOf(text, lengths) {
  const bytes = Buffer.from(text);
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunks.at(-1).length) {
    chunks.push(bytes.subarray(at, at + lengths[chunks.length % lengths.length]));
  }
  return chunks;
}

test("each event comes out whole, with the chunk that completes it, however the stream is cut", () => {
  fc.assert(
    fc.property(fc.array(fc.array(lines, { minLength: 1, maxLength: 3 })), endings, sizes, (events, end, lengths) => {
      const written = events.map((event) => event.join(end) + end + end);
      const splitter = new EventSplitter();
      const out = [];
      let pushed = 0;
      for (const chunk of chunksOf(written.join(""), lengths)) {
        out.push(...splitter.push(chunk).map(String));
        pushed += chunk.length;
        let total = 0;
        const complete = written.filter((event) => {
          total += Buffer.byteLength(event);
          return total <= pushed;
        });
        assert.deepEqual(out, complete);
      }
      assert.equal(splitter.rest().length, 0);
    }),
    seeded,
  );
});

test("with mixed line endings no byte is lost, and the data is what a client reads", () => {
  fc.assert(
    fc.property(
      fc.array(fc.tuple(fc.oneof(lines, fc.constant("")), endings), { size: "medium" }),
      sizes,
      (parts, lengths) => {
        const text = parts.flat().join("");
        const splitter = new EventSplitter();
        const pieces = [...chunksOf(text, lengths).flatMap((chunk) => splitter.push(chunk)), splitter.rest()];
        assert.equal(Buffer.concat(pieces).toString(), text);
        const expected = [];
        createParser({ onEvent: ({ data }) => expected.push(data) }).feed(`${text}\n\n`);
        assert.deepEqual(
          pieces.flatMap((piece) => eventData(piece) ?? []),
          expected,
        );
      },
    ),
    seeded,
  );
});

test("an endless event is handed over in pieces, and the next is split as usual", () => {
  const splitter = new EventSplitter();
  const chunk = Buffer.alloc(65536, "x");
  let held = 0;
  for (let pushed = 0; pushed < MAX_EVENT_BYTES * 1.5; pushed += chunk.length) {
    held += chunk.length - Buffer.concat(splitter.push(chunk)).length;
    assert.ok(held <= MAX_EVENT_BYTES);
  }
  assert.ok(splitter.overflowed);
  assert.equal(held, 0);
  assert.equal(eventData(splitter.push(Buffer.from("\n\ndata: next\n\n"))[1]), "next");
});

test("data joins its lines, after any byte-order mark", () => {
  assert.equal(eventData(Buffer.from("\ufeffdata: a\r\ndata:b\r\n\r\n")), "a\nb");
  assert.equal(eventData(Buffer.from(": ping\n\n")), undefined);
});
