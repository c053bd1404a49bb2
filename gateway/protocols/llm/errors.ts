/** Errors in each provider's shape, so that its SDK raises the right class and prints the message. */

export type Dialect = "openai" | "anthropic" | "gemini";

/** By status: the `type` that OpenAI and Anthropic give it, and Google's name for it. */
const KINDS: Readonly<Record<number, readonly [string, string]>> = {
  401: ["authentication_error", "UNAUTHENTICATED"],
  403: ["permission_error", "PERMISSION_DENIED"],
  404: ["not_found_error", "NOT_FOUND"],
  413: ["request_too_large", "INVALID_ARGUMENT"],
  429: ["rate_limit_error", "RESOURCE_EXHAUSTED"],
  500: ["api_error", "INTERNAL"],
  501: ["api_error", "UNIMPLEMENTED"],
  504: ["timeout_error", "DEADLINE_EXCEEDED"],
};

export function errorBody(dialect: Dialect, status: number, code: string, message: string): object {
  const [type, name] =
    KINDS[status] ?? (status < 500 ? ["invalid_request_error", "INVALID_ARGUMENT"] : ["api_error", "UNAVAILABLE"]);
  switch (dialect) {
    case "openai":
      return { error: { message, type, param: null, code } };
    case "anthropic":
      return { type: "error", error: { type, message }, request_id: null };
    case "gemini":
      return { error: { code: status, message, status: name } };
  }
}
