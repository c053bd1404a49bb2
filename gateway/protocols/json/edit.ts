/** Edits JSON as bytes, so that big numbers, key order and white space survive. Bodies must be valid JSON. */

import type { JsonObject } from "./parse.ts";
import { elementsAt, membersAt, OPEN_OBJECT, QUOTE, rootStart } from "./scan.ts";

/**
 * Sets and removes members of the object at `path`, which is created if it is absent or is no object. A member is
 * replaced where it stands, or else added last. A Buffer in `set` is JSON already, and is written as it is.
 */
export function editMembers(
  body: Buffer,
  set: Readonly<JsonObject>,
  remove: readonly string[] = [],
  path: readonly string[] = [],
): Buffer {
  const pieces: Buffer[] = [];
  writeEdited(pieces, body, set, remove, path);
  return Buffer.concat(pieces);
}

/** Adds to `pieces`, so that however deep the edit lies, the body is copied once. */
function writeEdited(
  pieces: Buffer[],
  body: Buffer,
  set: Readonly<JsonObject>,
  remove: readonly string[],
  path: readonly string[],
): void {
  const step = path[0];
  const names = step === undefined ? Object.keys(set) : [step];
  const writeValue = (key: string, old: Buffer | undefined): void => {
    if (step === undefined) pieces.push(serialise(set[key]));
    else writeEdited(pieces, old?.[0] === OPEN_OBJECT ? old : EMPTY, set, remove, path.slice(1));
  };
  const root = rootStart(body);
  const members = membersAt(body, root);
  let previousEnd = members[0]?.start ?? root + 1;
  let copied = 0;
  let empty = true;
  for (const { key, start, valueStart, end } of members) {
    const replaced = names.includes(key);
    const removed = !replaced && step === undefined && remove.includes(key);
    // A member goes with the comma before it, and the first that stays must have none.
    if (removed || (empty && start > previousEnd)) {
      pieces.push(body.subarray(copied, previousEnd));
      copied = removed ? end : start;
    }
    if (replaced) {
      pieces.push(body.subarray(copied, valueStart));
      writeValue(key, body.subarray(valueStart, end));
      copied = end;
    }
    empty &&= removed;
    previousEnd = end;
  }
  for (const key of names) {
    if (members.some((member) => member.key === key)) continue;
    pieces.push(body.subarray(copied, previousEnd), Buffer.from(`${empty ? "" : ","}${JSON.stringify(key)}:`));
    writeValue(key, undefined);
    copied = previousEnd;
    empty = false;
  }
  pieces.push(body.subarray(copied));
}

/** Writes a first member into an object that has none of that name. */
export function prependMember(body: Buffer, name: string, value: unknown): Buffer {
  const inside = rootStart(body) + 1;
  const rest = body.subarray(inside);
  const written = `${JSON.stringify(name)}:${JSON.stringify(value)}${rest[rootStart(rest)] === QUOTE ? "," : ""}`;
  return Buffer.concat([body.subarray(0, inside), Buffer.from(written), rest]);
}

/** The bytes of a member's value. Of a repeated key it is the last, as JSON.parse has it. */
export function rawMember(body: Buffer, name: string): Buffer | undefined {
  const start = rootStart(body);
  if (body[start] !== OPEN_OBJECT) return undefined;
  const found = membersAt(body, start).findLast(({ key }) => key === name);
  return found && body.subarray(found.valueStart, found.end);
}

/** The bytes of each element of an array. */
export function rawElements(body: Buffer): Buffer[] {
  return elementsAt(body, rootStart(body)).map(({ start, end }) => body.subarray(start, end));
}

const EMPTY = Buffer.from("{}");

function serialise(value: unknown): Buffer {
  return Buffer.isBuffer(value) ? value : Buffer.from(JSON.stringify(value) ?? "null");
}
