/**
 * Whole-text matching in which `*` stands for any run of characters, slashes and line breaks included, and nothing
 * else is special. The text is a caller's, so this never backtracks, as a regular expression with several `*` would.
 */
export function starGlob(pattern: string): (text: string) => boolean {
  const [first = "", ...middle] = pattern.split("*");
  const last = middle.pop();
  if (last === undefined) return (text) => text === first;
  return (text) => {
    if (!text.startsWith(first)) return false;
    let from = first.length;
    for (const part of middle) {
      const found = text.indexOf(part, from);
      if (found < 0) return false;
      from = found + part.length;
    }
    return text.length - last.length >= from && text.endsWith(last);
  };
}
