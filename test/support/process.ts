import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { spawnChild } from "./children.ts";

/** The build, which `npm test` makes first: it is what users run. */
const main = fileURLToPath(new URL("../../dist/spendgate.js", import.meta.url));

function start(args, { env = {}, cwd, node = [] } = {}) {
  const argv = [...node, main, ...args];
  const child = spawnChild(process.execPath, argv, { cwd, env: { PATH: process.env.PATH, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const exited = once(child, "close").then(([code]) => ({ code, ...output }));
  return { child, output, exited };
}

/** Runs the command line to its end. */
export function run(args, options) {
  return start(args, options).exited;
}

/** Runs `spendgate serve` in its own process, on free loopback ports, until the test ends. */
export async function serve(t, args, options) {
  const { child, output, exited } = start(
    ["serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", ...args],
    options,
  );
  const kill = (signal = "SIGKILL") => {
    child.kill(signal);
    return exited;
  };
  t.after(() => kill());
  const { url, adminUrl } = await new Promise((resolve, reject) => {
    child.stderr.on("data", () => {
      const line = /^.*"adminUrl".*\n/m.exec(output.stderr);
      if (line) resolve(JSON.parse(line[0]));
    });
    void exited.then(({ code, stderr }) => reject(new Error(`exited with ${code}: ${stderr}`)));
  });
  return { url, adminUrl, child, output, exited, kill };
}
