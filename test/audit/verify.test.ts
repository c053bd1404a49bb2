import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { verifyLogs } from "../../gateway/audit/verify.ts";
import { tempDir } from "../support/gateway.ts";
import { run } from "../support/process.ts";
import { outcomes, rawLines, readLog, writeLog } from "./support.ts";

/** A log of two runs, and a way to verify other text in its place. */
async function sample(t) {
  const file = join(tempDir(t), "audit.jsonl");
  await writeLog(file, outcomes(3));
  await writeLog(file, outcomes(2));
  const verify = (content, pinned) => {
    writeFileSync(`${file}.copy`, Array.isArray(content) ? `${content.join("\n")}\n` : content);
    return verifyLogs([`${file}.copy`], pinned);
  };
  return { file, lines: rawLines(file), head: readLog(file).at(-1).hash, verify };
}

/** Three files of one chain, oldest first. */
async function rotated(t) {
  const file = join(tempDir(t), "audit.jsonl");
  for (const suffix of [".2", ".1", ""]) {
    await writeLog(file, outcomes(2));
    renameSync(file, file + suffix);
  }
  return [`${file}.2`, `${file}.1`, file];
}

const atLine = (n) => new RegExp(`\\.copy:${n}: `);

test("each hash is the SHA-256 that the docs describe", async (t) => {
  let prev = "0".repeat(64);
  for (const line of (await sample(t)).lines) {
    prev = createHash("sha256")
      .update(prev)
      .update(line.slice(0, line.lastIndexOf(',"hash"')))
      .digest("hex");
    assert.equal(JSON.parse(line).hash, prev);
  }
});

test("editing any line, anywhere in it, fails at that line", async (t) => {
  const { lines, verify } = await sample(t);
  for (const [i, line] of lines.entries()) {
    for (let at = i; at < line.length; at += 13) {
      const edited = line.slice(0, at) + (line[at] === "a" ? "b" : "a") + line.slice(at + 1);
      await assert.rejects(verify(lines.with(i, edited)), atLine(i + 1), edited);
    }
  }
  await assert.rejects(verify(lines.with(-1, lines.at(-1).replace("stop", "spot")).join("\n")), atLine(lines.length));
});

test("dropping, repeating or swapping lines fails at the first one out of place", async (t) => {
  const { lines, verify } = await sample(t);
  for (let i = 0; i < lines.length - 1; i++) {
    await assert.rejects(verify(lines.toSpliced(i, 1)), atLine(i + 1));
    await assert.rejects(verify(lines.toSpliced(i, 0, lines[i])), atLine(i + 2));
    await assert.rejects(verify(lines.toSpliced(i, 2, lines[i + 1], lines[i])), atLine(i + 1));
    await assert.rejects(verify(lines.slice(i + 1)), /copy:1: .*first lines are missing/);
  }
});

test("a cut tail shows only against a pinned head", async (t) => {
  const { lines, head, verify } = await sample(t);
  assert.equal((await verify(lines, head)).chains[0].to.hash, head);
  assert.notEqual((await verify(lines.slice(0, -1))).chains[0].to.hash, head);
  await assert.rejects(verify(lines.slice(0, -1), head), /no line has the hash/);
});

test("an unfinished last line is a warning", async (t) => {
  const { lines, verify } = await sample(t);
  const { warnings } = await verify(lines.join("\n").slice(0, -20));
  assert.match(warnings.join(), new RegExp(`:${lines.length}: the last line is unfinished`));
});

test("CRLF, a byte-order mark, blank lines and no last newline change nothing", async (t) => {
  const { lines, head, verify } = await sample(t);
  for (const content of [`\ufeff${lines.join("\r\n")}\r\n`, lines.join("\n"), `\n${lines.join("\n\n")}\n\n`]) {
    const { chains, warnings } = await verify(content);
    assert.deepEqual([chains[0].to.hash, warnings], [head, []]);
  }
});

test("rotated files verify in any order, gzipped or joined, and a missing one is named", async (t) => {
  const [oldest, middle, newest] = await rotated(t);
  writeFileSync(`${oldest}.gz`, gzipSync(readFileSync(oldest)));
  const joined = (...files) => {
    writeFileSync(`${newest}.all`, files.map((file) => readFileSync(file, "utf8")).join(""));
    return [`${newest}.all`];
  };
  for (const files of [[newest, middle, `${oldest}.gz`], joined(oldest, middle, newest)]) {
    assert.deepEqual(
      (await verifyLogs(files)).chains.map(({ from, to }) => [from.n, to.n]),
      [[0, 15]],
    );
  }
  await assert.rejects(verifyLogs([oldest, newest]), /audit\.jsonl:1: .*n is 11 where 6 should come/);
  await assert.rejects(verifyLogs(joined(oldest, newest)), /all:6: lines are missing/);
  await assert.rejects(verifyLogs(joined(newest, middle)), /all:6: .*join files oldest first/);
});

test("what is not a log gets a message that says why", async (t) => {
  const { file, lines, verify } = await sample(t);
  await assert.rejects(verify(""), /no audit lines/);
  await assert.rejects(verify(gzipSync(lines.join("\n"))), /gzip if named \*\.gz/);
  await assert.rejects(verify(Buffer.from(lines.join("\n"), "utf16le")), /UTF-8/);
  await assert.rejects(verify("x".repeat(3_000_000)), /longer than 1 MiB/);
  await assert.rejects(verify(lines.with(0, lines[0].replace('"format":1', '"format":2'))), /copy:1: .*has format 2/);
  await assert.rejects(verifyLogs([`${file}.absent.gz`]), /cannot read .*absent.*ENOENT/);
  writeFileSync(`${file}.gz`, gzipSync(lines.join("\n")).subarray(0, 200));
  await assert.rejects(verifyLogs([`${file}.gz`]), /cannot read .*unexpected end of file/);
});

test("the command prints the head, or exits 1 with the first bad line", async (t) => {
  const { file, lines, head } = await sample(t);
  const good = await run(["audit", "verify", file]);
  assert.deepEqual([good.code, good.stdout], [0, `ok: 10 lines, n 1 to 10\n  head ${head}\n`]);
  writeFileSync(file, lines.with(3, lines[3].replace("0.005", "0.001")).join("\n"));
  const bad = await run(["audit", "verify", file]);
  assert.equal(bad.code, 1);
  assert.match(bad.stderr, /audit\.jsonl:4: this line does not match its hash/);
});
