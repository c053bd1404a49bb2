import { ExpressionError } from "./error.ts";

export interface Token {
  /** A `path` is a name and the plain steps after it; a `dollar` is a JSONata variable or function. */
  readonly type: "path" | "dollar" | "string" | "number" | "constant" | "regex" | "operator";
  /** As written, but operators and constants are in JSONata's spelling. */
  readonly text: string;
  readonly offset: number;
}

const SPELLINGS = new Map([
  ["==", "="],
  ["===", "="],
  ["!==", "!="],
  ["&&", "and"],
  ["||", "or"],
  ["!", "not"],
  ["True", "true"],
  ["False", "false"],
  ["None", "null"],
]);

const LETTER = String.raw`[\p{L}\p{N}_]`;
// A hyphen joins words, as in `web-search`, unless another variable follows it.
const NAME = String.raw`${LETTER}+(?:-(?!(?:session|tool|cache)\.)\p{L}${LETTER}*)*|\x60[^\x60]*\x60`;
const STRING = String.raw`"(?:[^"\\]|\\[^])*"|'(?:[^'\\]|\\[^])*'`;
const STEP = String.raw`\s*\.\s*(${NAME}|${STRING})|\[\s*(-?\d+|${STRING})\s*\]`;

const GAP = /(?:\s|\/\*.*?\*\/)*/sy;
const STEPS = new RegExp(`^(${NAME})|${STEP}`, "guy");
const FIELD = new RegExp(NAME, "uy");
const PATTERNS: readonly (readonly [Token["type"], RegExp])[] = [
  ["string", new RegExp(STRING, "uy")],
  ["number", /\d+(?:_\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?/iy],
  ["constant", new RegExp(`(?:true|false|null|True|False|None)(?!${LETTER})`, "uy")],
  ["operator", new RegExp(String.raw`(?:and|or|in|not\s+in|not|contains)(?!${LETTER})`, "uy")],
  ["path", new RegExp(`(?:${NAME})(?:${STEP})*`, "uy")],
  ["dollar", new RegExp(String.raw`\$(?:\$|${LETTER}*)`, "uy")],
  ["operator", /[=!]==?|&&|\|\||[<>:]=|~>|\?[?:]|\*\*|\.\.|[-+*/%&=<>!?:;,.^@#()[\]{}]/y],
];
const REGEX = /\/(?:[^/\\[]|\\.|\[(?:[^\]\\]|\\.)*\])+\/[a-z]*/sy;

/** Splits the source from `start` until its end, or until `stop` stands where a token would start. */
export function tokenise(source: string, start = 0, stop?: string): { tokens: Token[]; end: number } {
  const tokens: Token[] = [];
  let offset = start;
  for (;;) {
    offset += matchAt(GAP, source, offset)?.length ?? 0;
    if (offset >= source.length || (stop !== undefined && source.startsWith(stop, offset))) {
      return { tokens, end: offset };
    }
    const [type, written] = scan(source, offset, tokens);
    const text = respell(type, written);
    if (type === "number" && text === "Infinity") throw new ExpressionError(`${written} is too large`, offset);
    tokens.push({ type, text, offset });
    offset += written.length;
  }
}

/** Whether an operator, and not a value, comes after `tokens[index]`. */
export function endsValue(tokens: readonly Token[], index: number): boolean {
  const token = tokens[index];
  if (token?.type !== "operator") return token !== undefined;
  return ")]}".includes(token.text) || (isWildcard(token) && !endsValue(tokens, index - 1));
}

export function isWildcard(token: Token): boolean {
  return token.text === "*" || token.text === "**" || token.text === "%";
}

function scan(source: string, offset: number, before: readonly Token[]): [Token["type"], string] {
  if (source[offset] === "/" && !endsValue(before, before.length - 1)) {
    const regex = matchAt(REGEX, source, offset);
    if (regex === undefined) throw new ExpressionError('this regular expression has no closing "/"', offset);
    return ["regex", regex];
  }
  // After a dot, `in` and `0` are fields.
  const field = before.at(-1)?.text === "." ? matchAt(FIELD, source, offset) : undefined;
  if (field !== undefined) return ["path", field];
  for (const [type, pattern] of PATTERNS) {
    const text = matchAt(pattern, source, offset);
    if (text !== undefined) return [type, text];
  }
  const character = String.fromCodePoint(source.codePointAt(offset) ?? 0);
  if ("\"'`".includes(character)) throw new ExpressionError(`this ${character} is never closed`, offset);
  const advice = "‘’“”".includes(character) ? "; use straight quotes" : character === "|" ? '; use "||" or "or"' : "";
  throw new ExpressionError(`unexpected "${character}"${advice}`, offset);
}

function respell(type: Token["type"], written: string): string {
  if (type === "number") return String(Number(written.replaceAll("_", "")));
  if (type !== "operator" && type !== "constant") return written;
  return SPELLINGS.get(written) ?? written.replace(/\s+/, " ");
}

function matchAt(pattern: RegExp, source: string, offset: number): string | undefined {
  pattern.lastIndex = offset;
  return pattern.exec(source)?.[0];
}

/** The names and indexes of a `path` token: `a.0['b c']` gives a, 0 and "b c". */
export function stepsOf(path: Token): string[] {
  return [...path.text.matchAll(STEPS)].map(([, first, dotted, bracketed]) => {
    const step = first ?? dotted ?? bracketed ?? "";
    if (step.startsWith("`")) return step.slice(1, -1);
    return /^["']/.test(step) ? textOf({ ...path, text: step }) : step;
  });
}

/** The value of a `string` token. The escapes are JSON's, and `\'`. */
export function textOf(string: Token): string {
  const json = string.text
    .slice(1, -1)
    .replace(/\\.|["\p{Cc}]/gsu, (part) =>
      part === "\\'" ? "'" : part.length === 1 ? JSON.stringify(part).slice(1, -1) : part,
    );
  try {
    return JSON.parse(`"${json}"`) as string;
  } catch {
    throw new ExpressionError(`unknown escape in ${string.text}; write a backslash as \\\\`, string.offset);
  }
}
