import picomatch from "picomatch";

/** Case and separators don't distinguish tools: `web.search`, `web_search` and `Web__Search` share a key. */
export function toolKey(name: string): string {
  return fold(name, /[^\p{L}\p{N}]+/gu);
}

/** One or more whole-name globs over tool keys. */
export interface ToolPattern {
  /** The alternatives as tool keys, sorted, with `*` and `?` kept: equal patterns have equal lists. */
  readonly globs: readonly string[];
  /** No alternative has a wildcard, so `globs` lists every tool that matches. */
  readonly literal: boolean;
  matches(key: string): boolean;
}

export function toolPattern(alternatives: readonly string[]): ToolPattern {
  const globs = [...new Set(alternatives.map((name) => fold(name, /[^\p{L}\p{N}*?]+/gu)))].sort();
  const isMatch = picomatch(globs, { bash: true, dot: true });
  return { globs, literal: !globs.some((glob) => /[*?]/.test(glob)), matches: (key) => isMatch(key) };
}

function fold(name: string, separators: RegExp): string {
  return name.toLowerCase().replace(separators, "_").replace(/^_|_$/g, "") || "_";
}
