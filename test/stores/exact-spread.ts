import assert from "node:assert/strict";

/** The concentration figures by brute force, straight from their definitions. */
export function exactSpread(amounts) {
  const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
  const n = amounts.length;
  const total = sum(amounts);
  if (total === 0) return { total, top1Share: 0, top10Share: 0, gini: 0, runaways: 0 };
  const ranked = amounts.toSorted((a, b) => b - a);
  return {
    total,
    top1Share: sum(ranked.slice(0, Math.ceil(n / 100))) / total,
    top10Share: sum(ranked.slice(0, Math.ceil(n / 10))) / total,
    gini: sum(amounts.map((a) => sum(amounts.map((b) => Math.abs(a - b))))) / (2 * n * total),
    runaways: n > 1 ? amounts.filter((a) => a > 0 && a * (n - 1) >= 10 * (total - a)).length : 0,
  };
}

/** Within 1% of each figure. A Gini near 0 may instead be off by the 0.002 that one bucket can hide. */
export function assertNear(spread, exact) {
  assert.equal(spread.total, exact.total);
  for (const name of ["top1Share", "top10Share", "gini", "runaways"]) {
    const allowed = Math.max(exact[name] / 100, name === "gini" ? 0.002 : 0);
    assert.ok(Math.abs(spread[name] - exact[name]) <= allowed, `${name} is ${spread[name]}, not ${exact[name]}`);
  }
  assert.deepEqual([spread.curve.at(0), spread.curve.at(-1)].flat(), [0, 0, 1, 1]);
  for (const [i, [sessions, spend]] of spread.curve.slice(1).entries()) {
    assert.ok(sessions > spread.curve[i][0] && spend >= spread.curve[i][1] && spend >= sessions - 1e-9);
  }
}
