/** Builds `dist/`. Node takes far longer to load hundreds of small files than a few large ones. */

import { cpSync, rmSync } from "node:fs";
import { build } from "esbuild";
import manifest from "../package.json" with { type: "json" };

/** They come in many files, and parse nothing that agents or upstreams send. Other libraries are installed as usual. */
const BUNDLED = ["yaml", "zod"];

rmSync("dist", { recursive: true, force: true });
await build({
  entryPoints: { spendgate: "gateway/cli/main.ts" },
  outdir: "dist",
  bundle: true,
  // What only some policies or commands need is still loaded only for them.
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.18",
  external: Object.keys(manifest.dependencies),
  // yaml is CommonJS, and requires Node's own modules.
  banner: {
    js: 'import { createRequire as requireAt } from "node:module"; const require = requireAt(import.meta.url);',
  },
});
for (const name of BUNDLED) cpSync(`node_modules/${name}/LICENSE`, `dist/licenses/${name}.txt`);
