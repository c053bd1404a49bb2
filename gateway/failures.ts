/** Every way that the gateway itself turns a request down: its status, its `Proxy-Status` error and who is to blame. */
export const failures = {
  bad_request: { status: 400, proxyError: "http_request_error", blame: "client" },
  tool_not_named: { status: 400, proxyError: "http_request_error", blame: "client" },
  unauthorized: { status: 401, proxyError: "http_request_denied", blame: "client" },
  forbidden: { status: 403, proxyError: "http_request_denied", blame: "client" },
  no_upstream: { status: 404, proxyError: "destination_not_found", blame: "client" },
  deprecated_transport: { status: 405, proxyError: "http_request_denied", blame: "client" },
  request_timeout: { status: 408, proxyError: "http_request_error", blame: "client" },
  body_too_large: { status: 413, proxyError: "http_request_error", blame: "client" },
  unsupported_encoding: { status: 415, proxyError: "http_request_error", blame: "client" },
  headers_too_large: { status: 431, proxyError: "http_request_error", blame: "client" },
  internal_error: { status: 500, proxyError: "proxy_internal_error", blame: "gateway" },
  unsupported: { status: 501, proxyError: "http_request_denied", blame: "client" },
  upstream_not_found: { status: 502, proxyError: "dns_error", blame: "upstream" },
  upstream_refused: { status: 502, proxyError: "connection_refused", blame: "upstream" },
  upstream_untrusted: { status: 502, proxyError: "tls_certificate_error", blame: "upstream" },
  upstream_broke: { status: 502, proxyError: "connection_terminated", blame: "upstream" },
  overloaded: { status: 503, proxyError: "proxy_internal_response", blame: "gateway" },
  upstream_unreachable: { status: 504, proxyError: "connection_timeout", blame: "upstream" },
  upstream_timeout: { status: 504, proxyError: "http_response_timeout", blame: "upstream" },
} as const;

export type FailureCode = keyof typeof failures;

/** The message goes to the caller: it names the cause, says what to do, and holds no credential. */
export class Failure extends Error {
  readonly code: FailureCode;

  constructor(code: FailureCode, message: string) {
    super(message);
    this.code = code;
  }
}
