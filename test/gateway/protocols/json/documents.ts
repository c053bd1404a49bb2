import fc from "fast-check";

export const seeded = { seed: 20270102, numRuns: 1000 };

const space = fc.constantFrom("", "", " ", "\r\n\t");
const awkward = fc.constantFrom('"', "\\", ":", ",", "{", "}", "[", "]", " ", "é", "😀", "a");
const strings = fc.string({ unit: awkward, maxLength: 5 });
/** JSON.parse is the oracle, and in Node 26 a key that starts like another's escape makes it misread that other. */
export const keys = fc.oneof(
  fc.constantFrom("a", "b", "7", "__proto__", "spendgate", "é", "\\z\\"),
  strings.filter((key) => !key.includes("\\")),
);

function escaped(key) {
  return `"${key.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)}"`;
}

const generated = fc.letrec((tie) => ({
  value: fc
    .tuple(space, fc.oneof({ maxDepth: 3 }, tie("scalar"), tie("array"), tie("object")), space)
    .map(([before, { text, repeats }, after]) => ({ text: before + text + after, repeats })),
  scalar: fc
    .oneof(
      strings.map((text) => JSON.stringify(text)),
      fc.constantFrom("null", "true", "0", "-1.50", "1E3"),
    )
    .map((text) => ({ text, repeats: false })),
  array: fc.tuple(space, fc.array(tie("value"), { maxLength: 3 })).map(([inside, items]) => ({
    text: `[${inside}${items.map(({ text }) => text).join(",")}]`,
    repeats: items.some(({ repeats }) => repeats),
  })),
  object: fc
    .tuple(space, fc.array(fc.tuple(keys, fc.boolean(), tie("value")), { maxLength: 4 }))
    .map(([gap, members]) => ({
      text: `{${gap}${members.map(([key, plain, { text }]) => `${plain ? JSON.stringify(key) : escaped(key)}${gap}:${text}`).join(`,${gap}`)}}`,
      repeats: new Set(members.map(([key]) => key)).size < members.length || members.some((each) => each[2].repeats),
    })),
}));

/** JSON as people and programs write it, with whether any object in it repeats a key. */
export const documents = generated.value;
export const objects = generated.object;
export const arrays = generated.array;
