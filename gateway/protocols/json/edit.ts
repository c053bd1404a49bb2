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
  const [step, ...below] = path;
  if (step !== undefined) {
    const inner = rawMember(body, step);
    return editMembers(body, { [step]: editMembers(inner?.[0] === OPEN_OBJECT ? inner : EMPTY, set, remove, below) });
  }
  const text = body.toString("latin1");
  const start = rootStart(body);
  const members = membersAt(text, start);
  const opening = members[0]?.start ?? start + 1;
  const pieces = [body.subarray(0, opening)];
  let previousEnd = opening;
  for (const { key, start, valueStart, end } of members) {
    const from = pieces.length === 1 ? start : previousEnd;
    previousEnd = end;
    if (Object.hasOwn(set, key)) pieces.push(body.subarray(from, valueStart), serialise(set[key]));
    else if (!remove.includes(key)) pieces.push(body.subarray(from, end));
  }
  for (const [key, value] of Object.entries(set)) {
    if (members.some((member) => member.key === key)) continue;
    pieces.push(Buffer.from(`${pieces.length === 1 ? "" : ","}${JSON.stringify(key)}:`), serialise(value));
  }
  pieces.push(body.subarray(previousEnd));
  return Buffer.concat(pieces);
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
  const found = membersAt(body.toString("latin1"), start).findLast(({ key }) => key === name);
  return found && body.subarray(found.valueStart, found.end);
}

/** The bytes of each element of an array. */
export function rawElements(body: Buffer): Buffer[] {
  return elementsAt(body.toString("latin1"), rootStart(body)).map(({ start, end }) => body.subarray(start, end));
}

const EMPTY = Buffer.from("{}");

function serialise(value: unknown): Buffer {
  return Buffer.isBuffer(value) ? value : Buffer.from(JSON.stringify(value) ?? "null");
}
