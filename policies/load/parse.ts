import { Composer, type CST, isScalar, Lexer, LineCounter, Parser, type YAMLError } from "yaml";
import type { Position } from "../policy.ts";
import { fail, PolicyError, wholeOf } from "./errors.ts";
import type { Node } from "./tree.ts";
import { FOREIGN_COMMENT, MAX_DEPTH, TOO_DEEP, TreeBuilder, WRONG_COMMENT } from "./tree-builder.ts";

export const MAX_CONFIG_BYTES = 4 * 1024 * 1024;
/** Keys, values, punctuation and runs of space. Each takes the parser a few hundred bytes. */
const MAX_TOKENS = 1_000_000;

export interface Source {
  readonly file: string;
  readonly text: string;
}

export function tooLarge(file: string): PolicyError {
  const message = `this file is larger than the ${MAX_CONFIG_BYTES / 1024 / 1024} MiB that a policy may be.`;
  return new PolicyError([{ at: wholeOf(file), message }]);
}

/** Throws a `PolicyError` unless the text is one YAML document with something in it. */
export function parseSource({ file, text: saved }: Source): Node {
  if (saved.length > MAX_CONFIG_BYTES) throw tooLarge(file);
  const text = saved.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  const lines = new LineCounter();
  const locate = (offset: number): Position => {
    const { line, col } = lines.linePos(offset);
    return { file, line: Math.max(line, 1), column: Math.max(col, 1) };
  };
  // The library's search for repeated keys and for anchors is quadratic, so the tree builder does both.
  const documents = [...new Composer({ uniqueKeys: false }).compose(boundedTokens(text, lines, locate))];
  const [problem] = documents.flatMap(({ errors, warnings }) => [
    ...errors,
    ...warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED"),
  ]);
  // What follows a syntax error is mostly its echo.
  if (problem) fail(locate(problem.pos[0]), explain(problem, text));
  const [document, second] = documents.filter(({ contents }) => !(isScalar(contents) && contents.value === null));
  if (second) {
    fail(locate(second.range[0]), "a second YAML document starts here. Join the two, or give each a file of its own.");
  }
  // A file is empty for a moment while some editors save it, and loading that would lift every cap.
  if (!document?.contents) fail(locate(0), "this file is empty. For a policy with no rules, write {}.");
  return new TreeBuilder(text, locate).root(document.contents);
}

/** The library's own parse, stopped early for text that would take more memory than a policy is worth. */
function* boundedTokens(text: string, lines: LineCounter, locate: (offset: number) => Position): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document and the value in hand.
    if (parser.stack.length > MAX_DEPTH + 2) fail(locate(parser.offset), TOO_DEEP);
    if (++count > MAX_TOKENS) fail(locate(parser.offset), "this file has over a million YAML tokens. Split it in two.");
  }
  yield* parser.end();
}

function explain({ message, pos: [offset] }: YAMLError, text: string): string {
  const line = text.slice(text.lastIndexOf("\n", offset) + 1).split("\n", 1)[0] ?? "";
  const cause = `not valid YAML: ${message}.`;
  if (line.startsWith("```")) return "this line is a Markdown fence, not YAML. Remove it, and the closing one.";
  if (FOREIGN_COMMENT.test(line.trimStart())) return WRONG_COMMENT;
  if (line.includes("\u00a0")) return `${cause} This line has a no-break space: use plain spaces.`;
  if (/^[^"']*(\{\{|: [*!@])/.test(line))
    return `${cause} Put a value with {{, or that starts with *, ! or @, in quotes.`;
  return cause;
}
