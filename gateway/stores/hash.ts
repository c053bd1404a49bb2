import { randomInt } from "node:crypto";

/** A secret seed keeps callers from choosing ids that collide. */
export function newSeed(): number {
  return randomInt(2 ** 32) | 0;
}

/** Folds one UTF-16 unit into a 32-bit hash. */
export function mix(hash: number, unit: number): number {
  const product = Math.imul(hash ^ unit, 0x9e3779b1);
  return product ^ (product >>> 15);
}

export function hashText(text: string, seed: number): number {
  let hash = seed;
  for (let i = 0; i < text.length; i++) hash = mix(hash, text.charCodeAt(i));
  return mix(hash, text.length);
}
