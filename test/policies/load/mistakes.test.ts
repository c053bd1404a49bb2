import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { failure } from "./support.ts";

// In a fixture, `===` names a mistake, the YAML follows, and the lines after `-->` are the whole message.
const fixtures = new URL("fixtures/", import.meta.url);

for (const file of readdirSync(fixtures).filter((name) => name.endsWith(".txt"))) {
  describe(`${file.replace(".txt", "")}: the load stops and names the place for`, () => {
    for (const fixture of readFileSync(new URL(file, fixtures), "utf8").split(/^=== /m).slice(1)) {
      const [, name, yaml, expected] = /^([^\n]*)\n(.*?)^(--> .*)/ms.exec(fixture);
      test(name, async () => {
        const message = await failure(yaml, { env: { API_KEY: "hunter2", EMPTY: "" } });
        assert.equal(message, expected.trim().replaceAll("--> ", ""));
        assert.match(message, /^app\.yaml:\d+:\d+: /);
        assert.doesNotMatch(message, /hunter2/);
      });
    }
  });
}
