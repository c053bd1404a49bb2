import { packageFile } from "../package-files.ts";

export const SESSION_CAP_POLICY = packageFile("policies/examples/session-cap.yaml");
/** Goes beside it: a priced route to the search API at `SEARCH_API_URL`. */
export const DEMO_UPSTREAM = packageFile("gateway/demo/upstream.yaml");
