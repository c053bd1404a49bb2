import { didYouMean, ExpressionError } from "./error.ts";
import { nearest } from "./nearest.ts";
import type { Token } from "./tokens.ts";

/** JSONata's functions whose result depends on their arguments alone. */
const ALLOWED = `abs append assert average base64decode base64encode boolean ceil clone contains count decodeUrl
  decodeUrlComponent distinct each encodeUrl encodeUrlComponent error exists filter floor formatBase formatInteger
  formatNumber fromMillis join keys length lookup lowercase map match max merge min not number pad parseInteger power
  reduce replace reverse round sift single sort split spread sqrt string substring substringAfter substringBefore sum
  toMillis trim type uppercase zip`
  .split(/\s+/)
  .map((name) => `$${name}`);

const UNREPEATABLE = "the same call must get the same decision on every gateway and in a replay";
const FORBIDDEN = new Map([
  ["$eval", "what it reads cannot be checked at load"],
  ["$now", UNREPEATABLE],
  ["$millis", UNREPEATABLE],
  ["$random", UNREPEATABLE],
  ["$shuffle", UNREPEATABLE],
]);

/** What other languages call them. */
const ALIASES = new Map([
  ["len", "$length"],
  ["lower", "$lowercase"],
  ["toLowerCase", "$lowercase"],
  ["upper", "$uppercase"],
  ["includes", "$contains"],
  ["str", "$string"],
  ["int", "$number"],
]);

/** Throws unless every `$name` is an allowed function or is bound by the expression itself. */
export function checkDollarNames(tokens: readonly Token[]): void {
  const bound = boundNames(tokens);
  for (const { type, text, offset } of tokens) {
    if (type !== "dollar" || text === "$" || text === "$$") continue;
    const reason = FORBIDDEN.get(text);
    if (reason !== undefined) throw new ExpressionError(`${text} is not allowed: ${reason}`, offset);
    if (!ALLOWED.includes(text) && !bound.has(text)) throw unknownFunction(text, offset, bound);
  }
}

export function unknownFunction(written: string, offset: number, bound: Iterable<string> = []): ExpressionError {
  const name = written.replace(/^\$|^.*\./s, "");
  const guess = nearest(written, ["cache.get"]) ?? ALIASES.get(name) ?? nearest(`$${name}`, [...ALLOWED, ...bound]);
  return new ExpressionError(`unknown function "${written}"${didYouMean(guess)}`, offset);
}

export function isLambda(token: Token | undefined): boolean {
  return token?.text === "function" || token?.text === "λ";
}

function boundNames(tokens: readonly Token[]): Set<string> {
  const bound = new Set<string>();
  let inParameters = false;
  for (const [i, token] of tokens.entries()) {
    if (isLambda(token) && tokens[i + 1]?.text === "(") inParameters = true;
    else if (token.text === ")") inParameters = false;
    const before = tokens[i - 1]?.text;
    const binds = inParameters || tokens[i + 1]?.text === ":=" || before === "@" || before === "#";
    if (token.type === "dollar" && binds) bound.add(token.text);
  }
  return bound;
}
