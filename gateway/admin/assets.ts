import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { packageFile } from "../package-files.ts";

const types = {
  html: "text/html; charset=utf-8",
  css: "text/css; charset=utf-8",
  js: "text/javascript; charset=utf-8",
  svg: "image/svg+xml",
};

const ownFiles = [
  "index.html",
  "page.css",
  "icon.svg",
  "main.js",
  "api.js",
  "charts.js",
  "dialog.js",
  "dom.js",
  "format.js",
  "tables.js",
];
const uplotFiles = ["uPlot.esm.js", "uPlot.min.css"];

/** Undefined for a name that is not one of the page's files. */
export async function readAsset(name: string): Promise<{ type: string; body: Buffer } | undefined> {
  let file: string;
  if (ownFiles.includes(name)) file = packageFile(`page/${name}`);
  else if (uplotFiles.includes(name)) file = createRequire(import.meta.url).resolve(`uplot/dist/${name}`);
  else return undefined;
  return { type: types[name.slice(name.lastIndexOf(".") + 1) as keyof typeof types], body: await readFile(file) };
}
