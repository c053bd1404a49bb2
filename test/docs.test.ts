import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { loadPolicy } from "../policies/load/load.ts";

const root = fileURLToPath(new URL("..", import.meta.url));
const pages = [
  "README.md",
  ...readdirSync(join(root, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const read = (page) => readFileSync(join(root, page), "utf8");
const prose = (page) => read(page).replace(/^```.*?^```/gms, "");

function anchors(page) {
  return [...prose(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

test("every YAML block in the docs is a policy that loads", async () => {
  const blocks = pages.flatMap((page) =>
    [...read(page).matchAll(/^```yaml\n(.*?)^```/gms)].map(([, text]) => ({ file: page, text })),
  );
  assert.ok(blocks.length > 5);
  for (const block of blocks) await loadPolicy([block], { env: {}, unsetVariables: "placeholder" });
});

test("every link in the docs leads to a file and a heading that exist", () => {
  const broken = [];
  for (const page of pages) {
    for (const [, link] of prose(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)) {
      const [path, anchor] = link.split("#");
      const target = path === "" ? page : join(dirname(page), path);
      if (!existsSync(join(root, target)) || (anchor && !anchors(target).includes(anchor)))
        broken.push(`${page}: ${link}`);
    }
  }
  assert.deepEqual(broken, []);
});

test("the README lists every page", () => {
  assert.deepEqual(
    pages.slice(1).filter((page) => !read("README.md").includes(`(${page})`)),
    [],
  );
});
