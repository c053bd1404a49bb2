import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { search } from "../engine/world/arbitraries.ts";
import { needsRedis } from "../support/redis.ts";
import { inMemory, onDisk, onRedis } from "./deployments.ts";
import { checkPromises } from "./promises.ts";
import { scripts } from "./scripts.ts";
import { Simulation } from "./simulation.ts";

const { numRuns, seed } = search(60);
/** Cutting a failed script down takes minutes, so it is done on request: SPENDGATE_SHRINK=1 */
const endOnFailure = !process.env.SPENDGATE_SHRINK;
const QUEUEING = ["admitted after a wait", "hung up"];

/** `share` is the part of the runs that this store gets. Each of `cases` must come up, or the search proves little. */
function simulate(name, options, deployment, share, cases) {
  test(`the promises hold ${name}`, options, async (t) => {
    const deploy = await deployment(t);
    const tally = {};
    const met = (what) => {
      tally[what] = (tally[what] ?? 0) + 1;
    };
    await fc.assert(
      fc.asyncProperty(scripts, (script) =>
        new Simulation(script, (simulation, facts) => checkPromises(simulation, facts, met)).play(deploy),
      ),
      { seed, numRuns: Math.ceil(numRuns * share), endOnFailure },
    );
    t.diagnostic(JSON.stringify(tally));
    for (const what of ["limit reached", "limit", "gate", ...cases])
      assert.ok(tally[what] > 0, `no script brought about: ${what}`);
  });
}

simulate("in memory", {}, inMemory, 1, [...QUEUEING, "operator_block", "max_queue", "quota", "session began again"]);
simulate("on disk, through crashes", {}, onDisk, 1 / 3, [...QUEUEING, "kill"]);
simulate("on Redis, through lost connections and dead gateways", needsRedis, onRedis, 1 / 6, ["kill", "lose replies"]);
