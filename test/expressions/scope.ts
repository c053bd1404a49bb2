/** A scope whose counters are given by `kind` or `kind:tool`. It records how each was read. */
export function scopeOf({ counters = {}, params = {}, stored = {}, ...rest } = {}) {
  const read = [];
  return {
    tenantId: "acme",
    sessionId: "s1",
    userId: undefined,
    toolName: "web.search",
    end: undefined,
    params: () => params,
    counter(counter, cuts) {
      const name = counter.tool ? `${counter.kind}:${counter.tool}` : counter.kind;
      read.push([name, cuts]);
      return counters[name] ?? 0;
    },
    stored: (key) => stored[key],
    read,
    ...rest,
  };
}

export function ended(httpStatus, rest = {}) {
  const error = httpStatus === 0 || httpStatus >= 400 ? { type: undefined, message: `HTTP ${httpStatus}` } : undefined;
  return { httpStatus, error, durationMs: 12, tokens: 340, nanodollars: 5_000_000, result: undefined, ...rest };
}
