const searching = (expr) => ({
  type: "all_of",
  conditions: [
    { type: "tool_name", match: "web.search" },
    { type: "expression", expr },
  ],
});

export function gate(expr, action = { reason: "Not allowed." }) {
  return { id: "gate", on: "tool_start", condition: searching(expr), action: { type: "gate", ...action } };
}

/** Warns on the first search, and after `cap` of them falls back to the cache. */
export function cappedSearch(
  cap,
  fallback = { fallback_tool: "cache.get", fallback_params: { key: "q:{{tool.params.query}}" } },
) {
  const result = { status: "rate_limited", message: "No searches left.", ...fallback };
  return [
    gate(`session.tool_calls.web_search.count >= ${cap}`, { result }),
    {
      id: "warn",
      on: "tool_end",
      condition: searching("session.tool_calls.web_search.count == 1"),
      action: { type: "inject_message", role: "system", content: "One search used." },
    },
  ];
}
