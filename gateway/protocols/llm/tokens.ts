/**
 * Guesses, from above, how many tokens a text is, with no vocabulary. A tokenizer merges what it has often seen, so
 * each character costs by how ordinary it is after the one before: little inside an English word, and a whole token
 * in base64. That keeps the guess close on prose without letting dense text pass for cheap.
 */

/** Costs are in sixteenths of a token. */
const TOKEN = 16;
const ASCII = 128;
/** A long text is judged by windows of this many characters. */
const WINDOW = 48;
/** Covers the error of sampling. */
const SAMPLING_MARGIN = 1.05;

/** For each of a to z, the letters that commonly follow it in English and in code. */
const FOLLOWERS = (
  "bcdgilmnprstuvy aeloruy acehiklortu deiosu acdeflmnpqrstvwx aefioru ehir aeiot acdefglmnorstv e e adeilosuy " +
  "abemop cdegost cdflmnoprstuvw aelopru u aeimnorsty ehiopstu aehiorstuy aelmnprst aei aehio pt os e"
).split(" ");

/** The first UTF-16 code unit of each range above ASCII, and the tokens that one costs. */
const SCRIPTS: readonly (readonly [number, number])[] = [
  [0x80, 2],
  [0x410, 1], // Russian letters
  [0x450, 2],
  [0x800, 3],
  [0x2010, 2], // Dashes and quotation marks
  [0x2030, 3],
  [0x3000, 1.75], // Kana and CJK punctuation
  [0x3100, 3],
  [0x4e00, 2.5], // Han
  [0xa000, 3],
  [0xac00, 2.75], // Hangul
  [0xd800, 2], // Each half of an emoji
  [0xe000, 3],
];

function pairCost(before: string, character: string): number {
  if (/[a-z]/.test(character)) {
    if (!/[a-z]/i.test(before)) return TOKEN;
    const followers = FOLLOWERS[before.toLowerCase().charCodeAt(0) - "a".charCodeAt(0)];
    if (followers?.includes(character)) return 3;
    return character === before ? 9 : 15;
  }
  if (/[A-Z]/.test(character)) return /[A-Z]/.test(before) ? 12 : TOKEN;
  // Some tokenizers take digits one at a time, and none joins a space to them.
  if (/\d/.test(character)) return before === " " ? 2 * TOKEN : TOKEN;
  // One space joins the word after it. A run of them is a token more.
  if (character === " ") return before === " " ? 3 : before === "\n" ? 12 : 0;
  if (character === before && /[-=*#_./\n\t]/.test(character)) return 8;
  return TOKEN;
}

const pairCosts = new Uint8Array(ASCII * ASCII).map((_, pair) =>
  pairCost(String.fromCharCode(pair / ASCII), String.fromCharCode(pair % ASCII)),
);
/** By code unit, in blocks of 16. */
const scriptCosts = new Uint8Array(0x1000);
for (const [start, tokens] of SCRIPTS) scriptCosts.fill(tokens * TOKEN, start >> 4);

function cost(text: string, start: number, end: number): number {
  let sum = 0;
  let before = start === 0 ? 0 : text.charCodeAt(start - 1);
  for (let at = start; at < end; at++) {
    const code = text.charCodeAt(at);
    if (code >= ASCII) sum += (scriptCosts[code >> 4] as number) + (before === 0x20 ? TOKEN / 2 : 0);
    else sum += pairCosts[before < ASCII ? before * ASCII + code : code] as number;
    before = code;
  }
  return sum;
}

/** Reads about one character in `stride`, but at least one window. Not rounded. */
export function textTokens(text: string, stride: number): number {
  const { length } = text;
  const windows = Math.ceil(length / (WINDOW * stride));
  if (windows * WINDOW >= length) return cost(text, 0, length) / TOKEN;
  const span = length / windows;
  let sum = 0;
  for (let window = 0; window < windows; window++) {
    // Each window sits at another place in its span, so that text with a period is still sampled fairly.
    const offset = ((window + length) * 0.618034) % 1;
    const start = Math.floor(window * span + offset * (span - WINDOW));
    sum += cost(text, start, start + WINDOW);
  }
  return (sum / TOKEN) * (span / WINDOW) * SAMPLING_MARGIN;
}
