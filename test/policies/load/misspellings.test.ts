import assert from "node:assert/strict";
import { test } from "node:test";
import { isPair, parseDocument, visit } from "yaml";
import { PolicyError } from "../../../policies/load/errors.ts";
import { toolKey } from "../../../policies/tools.ts";
import { exampleEnv, examples, load } from "./support.ts";

/** Mappings whose keys are names that the author makes up. */
const FREE_KEYS = /\.(upstreams|headers|body)$|\.tools$|\.tools\..*\.params$/;
/** Members whose values are names that the language, or another part of the policy, fixes. */
const FIXED_VALUES = [
  "on",
  "type",
  "per",
  "protocol",
  "status",
  "fallback",
  "fallback_tool",
  "module",
  "action",
  "role",
];

/** Each key, event, type, tool and variable in a policy, with where it starts. */
function words(text) {
  const found = [];
  const add = (node, pattern) => {
    const [start, end] = node.range;
    for (const match of text.slice(start, end).matchAll(pattern)) found.push([match[0], start + match.index]);
  };
  visit(parseDocument(text), {
    Pair(_, { key, value }, ancestors) {
      const path = ancestors.filter(isPair).map((pair) => pair.key.value);
      if (!FREE_KEYS.test(path.join("."))) add(key, /.+/g);
      if (typeof value.value !== "string") return;
      const picksTool =
        (key.value === "match" && path[0] === "execution") || (key.value === "tool" && path.at(-1) === "limits");
      if (FIXED_VALUES.includes(key.value) || (picksTool && !value.value.includes("|"))) add(value, /\w+/g);
      else if (key.value === "expr") add(value, /(?<=[.'])\w+|\w+(?=\.)/g);
      // A variable with a default may be unset, so its own name can be anything.
      else add(value, /(?<=\{\{[\w.]*)\b(?!\w+ \?\?)\w+/g);
    },
  });
  return found;
}

function slips(word) {
  const each = [...word].flatMap((letter, i) => [
    word.slice(0, i) + word.slice(i + 1),
    word.slice(0, i) + letter + word.slice(i),
    `${word.slice(0, i)}x${word.slice(i + 1)}`,
    word.slice(0, i) + word.slice(i + 1, i + 2) + letter + word.slice(i + 2),
  ]);
  // Separators don't distinguish tools, so a doubled one is no misspelling.
  return [...new Set(each)].filter((slip) => slip !== "" && toolKey(slip) !== toolKey(word));
}

for (const { name, text } of examples) {
  test(`no misspelling of a key, event, tool or variable in ${name} loads`, async () => {
    await load(text, { env: exampleEnv });
    const loaded = [];
    const targets = words(text);
    assert.ok(targets.length > 5);
    for (const [word, start] of targets) {
      for (const slip of slips(word)) {
        const edited = text.slice(0, start) + slip + text.slice(start + word.length);
        await load(edited, { env: exampleEnv }).then(
          () => loaded.push(`${word} as ${slip} at ${start}`),
          (error) => assert.ok(error instanceof PolicyError, error),
        );
      }
    }
    assert.deepEqual(loaded, []);
  });
}
