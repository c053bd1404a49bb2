import { openMemoryStore } from "../../gateway/stores/memory.ts";
import { conformance } from "./conformance.ts";

conformance("memory store", (t, options) => {
  const store = openMemoryStore(options);
  t.after(() => store.close());
  return store;
});
