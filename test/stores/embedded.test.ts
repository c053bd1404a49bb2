import { openStore } from "../../gateway/stores/open.ts";
import { conformance } from "./conformance.ts";
import { storeDir } from "./embedded/directories.ts";

conformance("embedded store", async (t, options) => {
  const store = await openStore(storeDir(), options);
  t.after(() => store.close());
  return store;
});
