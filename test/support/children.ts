import { spawn } from "node:child_process";

const children = new Set();
process.once("exit", () => {
  for (const child of children) child.kill("SIGKILL");
});

/** As `spawn`. A test file that crashes runs no hooks, and must still leave no process behind. */
export function spawnChild(program, args, options) {
  const child = spawn(program, args, options);
  children.add(child);
  return child;
}
