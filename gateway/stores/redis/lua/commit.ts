import { Script } from "../connection.ts";
import { prelude } from "./prelude.ts";
import { ranks } from "./ranks.ts";
import { rows } from "./rows.ts";
import { writes } from "./writes.ts";

/** A transaction's outcome. Above 0, it is the number of the row on which it conflicted. */
export const APPLIED = 0;
export const FULL = -1;

/** Stands where a transaction's expiry would, for one that is never refused. */
export const UNCONDITIONAL = -1;

/** A read of a row with more fields than this goes page by page, so that a report cannot stall admissions. */
const MAX_LISTED_FIELDS = 256;

/**
 * Applies one gateway's batch, laid out by batch.ts. A gateway has one batch in flight, and its record in `meta`
 * holds `epoch, alive until, sequence, receipt`: the epoch fences off batches from a connection it gave up on,
 * the sequence shows a failover that lost batches even if no connection broke, and the receipt says what became of
 * the last batch if its reply is lost.
 *
 * Nothing is written before the receipt. Redis checks for being full or read-only at a script's first write and
 * not after it, so a batch is stored whole or not at all.
 */
export const commitScript = new Script(
  prelude,
  ranks,
  rows,
  writes,
  `
local batch = unpackValues(ARGV[2])
local gateway, epoch, previous, sequence, leaseMs, maxSessions, keys, steps, txns, leases, reads = unpack(batch)
local record = call('HGET', META, 'gateway:' .. gateway)
if not record then return pack(false) end
local storedEpoch, _, storedSequence = unpackValues(record)
if storedEpoch ~= epoch or storedSequence ~= previous then return pack(false) end

local rows = load(keys)
local finishSweep = sessions >= maxSessions and sweep()
local outcomes, before, replaced, wanted = {}, {}, {}, {}
local opened, closed, leaseNumber, readCount = {}, {}, 0, 0

-- txns[first] to txns[last] are the numbers of a row and of its step, in turn. Most calls guard the same few rows
-- that nothing writes, so a step that held on such a row is not tried again.
local held = {}
local function judge(first, last, expires)
  local newSessions = 0
  for i = first, last, 2 do
    local number, step = txns[i], steps[txns[i + 1]]
    local row, guards = rows[number], step[2]
    if guards and (held[number] ~= step or row.dirty) then
      if not guardsHold(row.fields, guards) then return number end
      held[number] = step
    end
    if step[4] and not row.live and row.session then newSessions = newSessions + 1 end
  end
  if expires > 0 and expires <= now then return first < last and txns[first] or #keys + 1 end
  if newSessions > 0 and sessions + newSessions > maxSessions then return ${FULL} end
  return ${APPLIED}
end

local function apply(first, last, replaced)
  for i = first, last, 2 do
    local row, step = rows[txns[i]], steps[txns[i + 1]]
    local names = step[3]
    if names then
      for j = 1, #names do
        local value = row.fields[names[j]] or 0
        readCount = readCount + 1
        before[readCount] = type(value) == 'table' and amountOf(value) or value
      end
    end
    if step[4] or (step[1] > 0 and row.live) then write(row, step[1], step[4] or {}, replaced) end
  end
end

local at, count = 1, 0
while txns[at] do
  local first, expires, opens, closes = at + 4, txns[at + 1], txns[at + 2], txns[at + 3]
  local last, sure = first + 2 * txns[at] - 1, expires == ${UNCONDITIONAL}
  local outcome = sure and ${APPLIED} or judge(first, last, expires)
  if opens > 0 then leaseNumber = leaseNumber + 1 end
  if outcome == ${APPLIED} then
    apply(first, last, not sure and replaced)
    if opens > 0 then
      local n = #opened
      opened[n + 1], opened[n + 2] = whole(opens), pack(leases[leaseNumber])
    end
    if closes > 0 then closed[#closed + 1] = whole(closes) end
  elseif outcome > 0 then
    for i = first, last, 2 do
      if steps[txns[i + 1]][2] then wanted[txns[i]] = true end
    end
  end
  at, count = last + 1, count + 1
  outcomes[count] = outcome
end

call('HSET', META, 'gateway:' .. gateway, pack(epoch, realNow + leaseMs, sequence, { now, outcomes, replaced }))
callWithMany('HSET', PREFIX .. 'leases:' .. gateway, opened)
callWithMany('HDEL', PREFIX .. 'leases:' .. gateway, closed)
save()
if finishSweep then finishSweep() end

local listed = {}
for _, number in ipairs(reads) do
  local row = rows[number]
  if not row.wide or call('HLEN', WIDE .. row.key) <= ${MAX_LISTED_FIELDS} then wanted[number] = true end
end
for number in pairs(wanted) do listed[#listed + 1] = { number, listRow(rows[number]) } end
return pack({ now, outcomes, before, listed })
`,
);
