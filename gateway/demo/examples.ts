import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** The package names itself, which finds its root from the source and from the build alike. */
const root = dirname(createRequire(import.meta.url).resolve("spendgate/package.json"));

export const SESSION_CAP_POLICY = join(root, "policies/examples/session-cap.yaml");
/** Goes beside it: a priced route to the search API at `SEARCH_API_URL`. */
export const DEMO_UPSTREAM = join(root, "gateway/demo/upstream.yaml");
