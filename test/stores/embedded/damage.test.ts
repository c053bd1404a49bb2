import assert from "node:assert/strict";
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { crc32 } from "node:zlib";
import fc from "fast-check";
import { FILE_HEADER_BYTES, fileHeader } from "../../../gateway/stores/embedded/format.ts";
import { add, row, set, txn } from "../transactions.ts";
import { journalOf, open, recordingLog, storeDir } from "./directories.ts";

const COMMITS = 12;
const count = txn([row("s:a", [add("calls")])]);

/**
 * A closed store of 12 commits, where `ends[n]` is the journal's size after n of them. `crashed` is the journal as a
 * crash would leave it before any commit was synced. `reopen` gives the count that some bytes hold.
 */
async function written(t) {
  const dir = storeDir();
  const store = await open(t, dir);
  const ends = [statSync(journalOf(dir)).size];
  for (let i = 0; i < COMMITS; i++) {
    await store.commit(txn([row("s:a", [add("calls"), set("text", `${i}`.repeat(100))])]));
    ends.push(statSync(journalOf(dir)).size);
  }
  await store.close();
  const closed = readFileSync(journalOf(dir));
  const crashed = Buffer.concat([fileHeader(FILE_HEADER_BYTES), closed.subarray(FILE_HEADER_BYTES, ends.at(-1))]);
  const reopen = async (bytes, options) => {
    writeFileSync(journalOf(dir), bytes);
    const again = await open(t, dir, options);
    const calls = again.peek("s:a").calls ?? 0;
    await again.close();
    return calls;
  };
  return { dir, ends, closed, crashed, reopen };
}

const offsets = (min, max, numRuns) => fc.sample(fc.noBias(fc.integer({ min, max })), { seed: 5, numRuns });

function flipped(bytes, at) {
  const copy = Buffer.from(bytes);
  copy[at] ^= 1 << (at % 8);
  return copy;
}

test("a tail torn at any byte loses no earlier count", async (t) => {
  const { ends, crashed, reopen } = await written(t);
  for (const size of [...offsets(ends[0], crashed.length, 60), ends[5] - 1, ends[5], ends[5] + 1, ends[5] + 12]) {
    assert.equal(
      await reopen(crashed.subarray(0, size)),
      ends.findLastIndex((end) => end <= size),
    );
  }
});

test("rubbish after the last write is dropped with a warning, and counting goes on", async (t) => {
  const { dir, closed, crashed, reopen } = await written(t);
  for (const journal of [closed, crashed]) {
    for (const rubbish of [Buffer.from("x"), Buffer.alloc(4096), Buffer.alloc(100, 0xff), crashed.subarray(40)]) {
      const log = recordingLog();
      assert.equal(await reopen(Buffer.concat([journal, rubbish]), { log }), COMMITS);
      assert.match(log.lines.join(), new RegExp(`warn: dropped an unfinished write of ${rubbish.length} bytes`));
    }
  }
  const store = await open(t, dir);
  await store.commit(count);
  await store.close();
  assert.equal((await open(t, dir)).peek("s:a").calls, COMMITS + 1);
});

test("a sector that a power cut left unwritten ends the journal, unless it had been synced", async (t) => {
  const { ends, closed, crashed, reopen } = await written(t);
  assert.equal(
    await reopen(crashed.fill(0, 512, 1024)),
    ends.findLastIndex((end) => end <= 512),
  );
  await assert.rejects(reopen(closed.fill(0, 512, 1024)), /damaged/);
});

test("a flipped bit anywhere before the last write is an error that leaves the file as it is", async (t) => {
  const { dir, ends, closed, crashed, reopen } = await written(t);
  const cases = [
    ...[...Array(60).keys(), ...offsets(0, closed.length - 1, 150)].map((at) => flipped(closed, at)),
    ...offsets(0, ends.at(-2) - 1, 150).map((at) => flipped(crashed, at)),
  ];
  for (const bytes of cases) {
    await assert.rejects(reopen(bytes), /the store is damaged: .*counts\.journal.*Restore the directory from a backup/);
    assert.deepEqual(readFileSync(journalOf(dir)), bytes);
  }
});

test("a journal that lost synced bytes, at its end or in its middle, is an error", async (t) => {
  const { ends, closed, reopen } = await written(t);
  for (const size of [0, FILE_HEADER_BYTES, ...ends.slice(0, -1), ...offsets(0, ends.at(-1) - 1, 60)]) {
    await assert.rejects(reopen(closed.subarray(0, size)), /the store is damaged/);
  }
  await assert.rejects(reopen(Buffer.concat([closed.subarray(0, ends[3]), closed.subarray(ends[4])])), /damaged/);
});

test("a missing journal is an error, each time", async (t) => {
  const { dir } = await written(t);
  rmSync(journalOf(dir));
  await assert.rejects(open(t, dir), /damaged: .*counts\.journal is missing/);
  await assert.rejects(open(t, dir), /damaged: .*counts\.journal is missing/);
});

test("the journal alone is a whole backup", async (t) => {
  const { dir } = await written(t);
  for (const name of ["spendgate.format", "spendgate.lock"]) rmSync(join(dir, name));
  assert.equal((await open(t, dir)).peek("s:a").calls, COMMITS);
});

test("an unknown format is refused by number", async (t) => {
  const { dir, closed, reopen } = await written(t);
  closed.writeUInt32LE(2, 12);
  closed.writeUInt32LE(crc32(closed.subarray(0, 24)), 24);
  await assert.rejects(reopen(closed), /counts\.journal is in format 2, and this spendgate reads only format 1/);
  writeFileSync(join(dir, "spendgate.format"), "3\n");
  await assert.rejects(open(t, dir), /spendgate\.format is in format 3/);
});
