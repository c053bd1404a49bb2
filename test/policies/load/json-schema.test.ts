import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { Ajv } from "ajv";
import { parse } from "yaml";
import { policyJsonSchema } from "../../../policies/load/json-schema.ts";
import { corpus, needsCorpus } from "../../support/needs.ts";
import { examples } from "./support.ts";

const saved = readFileSync(new URL("../../../policies/schema.json", import.meta.url), "utf8");
const validate = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(saved));

test("policies/schema.json is current: `spendgate check --schema` writes it", () => {
  assert.equal(saved, policyJsonSchema());
});

test("the schema accepts every example", () => {
  for (const { name, text } of examples)
    assert.ok(validate(parse(text)), `${name}: ${JSON.stringify(validate.errors)}`);
});

test("the schema accepts Digitorn's patterns and apps", needsCorpus, () => {
  for (const name of readdirSync(corpus("digitorn"), { recursive: true }).filter((file) => file.endsWith(".yaml"))) {
    assert.ok(
      validate(parse(readFileSync(corpus("digitorn", name), "utf8"))),
      `${name}: ${JSON.stringify(validate.errors)}`,
    );
  }
});

test("the schema marks unknown keys, unknown names and missing members", () => {
  for (const text of [
    "gateway: { limts: [] }",
    "gateway: { limits: [{ calls: 1 }] }",
    "gateway: { limits: [{ per: sesion, calls: 1 }] }",
    "gateway: { upstreams: { a: {} } }",
    "gateway: { upstreams: { a: { url: x, tools: { b: { cost: 1 } } } } }",
    "execution: { hooks: [{ on: tool_strat, action: { type: gate } }] }",
    "execution: { hooks: [{ on: tool_start, action: { type: chain, actions: [{ type: gaet }] } }] }",
    "runtime: { hooks: [{ on: tool_start, condition: { type: not, condition: { type: tool_name } }, action: { type: gate } }] }",
  ]) {
    assert.equal(validate(parse(text)), false, text);
  }
});
