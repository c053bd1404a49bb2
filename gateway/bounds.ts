/** Fixed limits on what callers and upstreams may send. docs/limits.md lists them for users. */

const MiB = 1024 * 1024;

/** A request body that must be parsed, or a reply that must be edited, before and after decompression. */
export const MAX_PARSED_BYTES = 32 * MiB;
/** Request bodies that one gateway holds in memory at once. */
export const MAX_BUFFERED_BYTES = 1024 * MiB;
export const MAX_JSON_DEPTH = 256;
/** Keys and values in one JSON body: each costs far more memory parsed than written. */
export const MAX_JSON_ITEMS = 2_000_000;
/** Fields in one form, or parts in one multipart body. */
export const MAX_FORM_FIELDS = 100_000;
export const MAX_HEADER_BYTES = 64 * 1024;
/** A tenant, session, tool, model, user, agent or run id. */
export const MAX_ID_LENGTH = 256;
export const MAX_CACHED_REPLY_BYTES = 8 * MiB;
export const MAX_EVENT_BYTES = 32 * MiB;
export const MAX_BATCH_MESSAGES = 100;
/** Requests sent on one connection and not yet answered. */
export const MAX_PIPELINED_REQUESTS = 256;
/** How long a caller may take over its headers, and may stall while sending a body or reading a reply. */
export const CLIENT_STALL_MS = 60_000;
