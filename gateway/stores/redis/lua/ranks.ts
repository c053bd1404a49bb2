import { units } from "../../../../policies/usage.ts";
import { BUCKETS_PER_DOUBLING } from "../../spread.ts";

/**
 * For each unit, a sorted set of sessions by spend and the histogram that spread.ts reads. A script collects its
 * changes and stores them with a fixed number of commands.
 */
export const ranks = `
local UNITS = { ${units.map((unit) => `'${unit}'`).join(", ")} }
local RANK, HISTOGRAM = PREFIX .. 'rank:', PREFIX .. 'histogram:'
local UNIT_COUNT, changes, frexp = #UNITS, {}, math.frexp

-- row[u] is the amount of each unit under which the session is ranked now, or false.
local function noteSpend(row)
  local fields = row.fields
  for u = 1, UNIT_COUNT do
    local amount = fields[UNITS[u]]
    if amount and type(amount) == 'number' and amount >= 1 then row[u] = amount end
  end
end

local function tally(change, amount, sign)
  local mantissa, exponent = frexp(amount)
  local bucket = (exponent - 1) * ${BUCKETS_PER_DOUBLING} + floor((mantissa * 2 - 1) * ${BUCKETS_PER_DOUBLING})
  local counts, sums = change.counts, change.sums
  counts[bucket], sums[bucket] = (counts[bucket] or 0) + sign, (sums[bucket] or 0) + sign * amount
end

local tieBreak = 1e6 + realNow % 1000 * 1000
local function rerank(row)
  local fields = row.fields
  for u = 1, UNIT_COUNT do
    local before, after = row[u], fields[UNITS[u]] or false
    if after and (type(after) ~= 'number' or after < 1) then after = false end
    if before ~= after then
      local change = changes[u] or { counts = {}, sums = {}, scores = {}, removed = {} }
      changes[u] = change
      if before then tally(change, before, -1) end
      if after then
        tally(change, after, 1)
        -- The fraction means nothing. It spares the sorted set comparing the names of sessions that spent the same.
        local scores = change.scores
        local n = #scores
        scores[n + 1], scores[n + 2] = format('%d.0%d', after, tieBreak + n), row.key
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
