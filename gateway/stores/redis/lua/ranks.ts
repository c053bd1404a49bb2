import { units } from "../../../../policies/usage.ts";
import { BUCKETS_PER_DOUBLING } from "../../spread.ts";

/**
 * For each unit, a sorted set of sessions by spend and the histogram that spread.ts reads. A script collects its
 * changes and stores them with a fixed number of commands.
 */
export const ranks = `
local UNITS = { ${units.map((unit) => `'${unit}'`).join(", ")} }
local RANK, HISTOGRAM = PREFIX .. 'rank:', PREFIX .. 'histogram:'
local changes = {}

local function spent(row, u)
  local amount = row.fields[UNITS[u]]
  return type(amount) == 'number' and amount >= 1 and amount
end

-- row[u] is the amount of each unit under which the session is ranked now, or false.
local function noteSpend(row)
  for u = 1, #UNITS do row[u] = spent(row, u) end
end

local function tally(change, amount, sign)
  local mantissa, exponent = math.frexp(amount)
  local bucket = (exponent - 1) * ${BUCKETS_PER_DOUBLING} + floor((mantissa * 2 - 1) * ${BUCKETS_PER_DOUBLING})
  local counts, sums = change.counts, change.sums
  counts[bucket], sums[bucket] = (counts[bucket] or 0) + sign, (sums[bucket] or 0) + sign * amount
end

local function rerank(row)
  for u = 1, #UNITS do
    local before, after = row[u] or false, spent(row, u)
    if before ~= after then
      local change = changes[u] or { counts = {}, sums = {}, scores = {}, removed = {} }
      changes[u] = change
      if before then tally(change, before, -1) end
      if after then
        tally(change, after, 1)
        -- The fraction means nothing. It spares the sorted set comparing the names of sessions that spent the same.
        local scores = change.scores
        local n = #scores
        scores[n + 1], scores[n + 2] = format('%d.0%03d%04d', after, realNow % 1000, n), row.key
      else change.removed[#change.removed + 1] = row.key end
    end
  end
end

local function saveHistogram(key, counts, sums)
  local buckets, names, kept, emptied = {}, {}, {}, {}
  for bucket, count in pairs(counts) do
    if count ~= 0 or sums[bucket] ~= 0 then buckets[#buckets + 1], names[#names + 1] = bucket, whole(bucket) end
  end
  local stored = callWithMany('HMGET', key, names)
  for i, bucket in ipairs(buckets) do
    local count, sum = 0, 0
    if stored[i] then count, sum = unpackValues(stored[i]) end
    if count + counts[bucket] > 0 then
      local n = #kept
      kept[n + 1], kept[n + 2] = names[i], pack(count + counts[bucket], sum + sums[bucket])
    else emptied[#emptied + 1] = names[i] end
  end
  callWithMany('HSET', key, kept)
  callWithMany('HDEL', key, emptied)
end

local function saveRanks()
  for u, change in pairs(changes) do
    callWithMany('ZADD', RANK .. UNITS[u], change.scores)
    callWithMany('ZREM', RANK .. UNITS[u], change.removed)
    saveHistogram(HISTOGRAM .. UNITS[u], change.counts, change.sums)
  end
end
`;
