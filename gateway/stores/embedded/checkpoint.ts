import type { Books } from "../local/books.ts";
import type { RecordWriter } from "./records.ts";

const EMPTY_SLOTS_PER_PAUSE = 32_768;

/**
 * Writes every lease and row, and pauses whenever `full` says that the frame in hand should go out. Commits may come
 * in any pause: they reach the same file, so a row made behind the cursor or changed after its copy is still whole.
 */
export function* copyBooks({ table, leases }: Books, out: RecordWriter, full: () => boolean): Generator<void> {
  for (const [id, rows] of leases) {
    out.leaseOpened(id, rows);
    if (full()) yield;
  }
  for (let slot = 0, { end } = table.index; slot < end; slot++) {
    const key = table.index.keyAt(slot);
    if (key !== undefined) {
      const fields = table.fieldsAt(slot);
      out.row(key, false, table.expiryAt(slot));
      for (const name of Object.keys(fields)) {
        if (full()) {
          yield;
          if (table.fieldsAt(slot) !== fields) break;
          out.row(key, false, table.expiryAt(slot));
        }
        const value = fields[name];
        if (value !== undefined) out.field(name, value);
      }
    } else if (slot % EMPTY_SLOTS_PER_PAUSE === EMPTY_SLOTS_PER_PAUSE - 1) {
      yield;
    }
  }
}
