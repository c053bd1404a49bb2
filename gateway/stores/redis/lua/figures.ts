import { Script } from "../connection.ts";
import { prelude } from "./prelude.ts";
import { ranks } from "./ranks.ts";
import { rows } from "./rows.ts";

/** Each gives `[whether more sessions are due to expire, answer]`, after expiring some. */
function afterSweep(answer: string): Script {
  return new Script(
    prelude,
    ranks,
    rows,
    `
local finishSweep = sweep()
save()
local function answer()
${answer}
end
return pack({ finishSweep(), answer() })
`,
  );
}

/** `[sessions, [[count, sum], ...] for each unit]` */
export const histogramsScript = afterSweep(`
  local histograms = {}
  for u, unit in ipairs(UNITS) do
    histograms[u] = call('HVALS', HISTOGRAM .. unit)
    for i, stored in ipairs(histograms[u]) do histograms[u][i] = { unpackValues(stored) } end
  end
  return { sessions, histograms }`);

/** ARGV: a unit and a count. Gives `[key, score as text, ...]`. */
export const topScript = afterSweep(`return call('ZREVRANGE', RANK .. ARGV[2], 0, whole(ARGV[3] - 1), 'WITHSCORES')`);

/** ARGV: a unit and an amount. Gives how many sessions spent at least that. */
export const countScript = afterSweep(`return call('ZCOUNT', RANK .. ARGV[2], ARGV[3], '+inf')`);
