/** Messages that a reply couldn't carry wait in the session's row for the next one that can. */

import type { Message } from "../../policies/call.ts";
import type { CallScope } from "../../policies/engine/call-scope.ts";
import { Draft } from "../../policies/engine/draft.ts";
import { sessionFields } from "../../policies/rows.ts";
import type { Write } from "../../policies/txn.ts";
import { type Store, StoreUnavailable } from "../stores/store.ts";

/** A session that only calls models never collects its messages, so only the latest are kept. */
const MAX_MESSAGES = 16;
const MAX_MESSAGE_LENGTH = 8192;
const field = sessionFields.messages;

export async function post(store: Store, scope: CallScope, messages: readonly Message[]): Promise<void> {
  const lines = messages.map(({ role, content }) =>
    JSON.stringify({ role, content: content.slice(0, MAX_MESSAGE_LENGTH) }),
  );
  await swap(
    store,
    scope,
    lines.map((line) => ({ op: "append", field, line, keep: MAX_MESSAGES })),
  );
}

/** Each message is collected once, whichever gateways ask. */
export async function collect(store: Store, scope: CallScope): Promise<Message[]> {
  const text = await swap(store, scope, [{ op: "set", field, value: "" }]);
  return text === "" ? [] : [...new Set(text.split("\n"))].map((line) => JSON.parse(line) as Message);
}

/** Gives the text that the writes replaced. A lost store loses a message, never the reply that it rode on. */
async function swap(store: Store, { session }: CallScope, writes: readonly Write[]): Promise<string> {
  const draft = new Draft(undefined, store.nowMs());
  const row = draft.blindRow(session.key, session.ttlMs);
  row.writes.push(...writes);
  row.read(field);
  try {
    const commit = await store.commit(draft);
    return commit.ok && typeof commit.before[0] === "string" ? commit.before[0] : "";
  } catch (error) {
    if (error instanceof StoreUnavailable) return "";
    throw error;
  }
}
