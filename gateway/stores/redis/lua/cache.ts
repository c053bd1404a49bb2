import { Script } from "../connection.ts";
import { prelude } from "./prelude.ts";

/** The cache is a queue of hashes, each about this part of the budget, and makes room by dropping the oldest. */
export const GENERATIONS = 16;
export const DIGEST_BYTES = 16;

/** A put's shelf and its two lengths. */
export const FRAME_BYTES = DIGEST_BYTES + 4 + 4;

/** What Redis spends on an entry besides its bytes. */
export const ENTRY_OVERHEAD_BYTES = 192;

const SHELF_PAGE_BYTES = 1024;
const MAX_SHELF_PAGES = 64;

/**
 * In a generation, the field `shelf + key` holds an entry, and `shelf` holds the latest page of notes, newest
 * first, each `key, expiry, label`. Full pages move to `shelf + "/1"` and so on, and `shelf + "/"` counts them.
 * Storing a turn's replies takes a fixed number of commands, and evicting one takes none.
 */
const generations = `
local CACHE = PREFIX .. 'cache'
local stored = call('GET', CACHE)
local generations = stored and unpackValues(stored) or {}
local NUMBER, BYTES, EXPIRES = 1, 2, 3
local NOTE = '>c${DIGEST_BYTES}dI4c0'

local function keyOf(generation)
  return CACHE .. ':' .. whole(generation[NUMBER])
end

-- Drops what has expired or does not fit, saves the queue, and returns the bytes left.
local function trim(budget)
  local bytes = 0
  for _, generation in ipairs(generations) do bytes = bytes + generation[BYTES] end
  while generations[1] and (bytes > budget or generations[1][EXPIRES] <= now) do
    local oldest = table.remove(generations, 1)
    bytes = bytes - oldest[BYTES]
    call('UNLINK', keyOf(oldest))
  end
  local newest = generations[#generations]
  if newest then call('SET', CACHE, pack(generations), 'PX', lifetime(newest[EXPIRES]))
  else call('DEL', CACHE) end
  return bytes
end
`;

/** ARGV: the budget, the latest expiry, and the entries as entries.ts lays them out. */
export const putScript = new Script(
  prelude,
  generations,
  `
local budget, expires, blob = tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
local shelves, notes, entries, count, at = {}, {}, {}, 0, 1
while at <= #blob do
  count = count + 1
  shelves[count], notes[count], entries[count], at = struct.unpack('>c${DIGEST_BYTES}I4c0I4c0', blob, at)
end

local bytes = #blob + count * ${ENTRY_OVERHEAD_BYTES}
local newest = generations[#generations]
local share = budget / ${GENERATIONS}
if not newest or newest[BYTES] >= share or newest[BYTES] + bytes > 2 * share then
  -- Expiries never fall along the queue, so an entry cannot outlive the one that replaced it.
  newest = { newest and newest[NUMBER] + 1 or 1, 0, newest and newest[EXPIRES] or 0 }
  generations[#generations + 1] = newest
end

local key = keyOf(newest)
local storedPages, pages, fields, sizes = callWithMany('HMGET', key, shelves), {}, {}, {}
local function put(name, value)
  local n = #fields
  fields[n + 1], fields[n + 2] = name, value
end
-- An agent that repeats one query must neither bury its other labels nor use up the budget.
local function without(page, digest)
  local from = 1
  while from <= #page do
    local found, _, _, to = struct.unpack(NOTE, page, from)
    if found == digest then return string.sub(page, 1, from - 1) .. string.sub(page, to) end
    from = to
  end
end
for i = 1, count do
  local shelf, note = shelves[i], notes[i]
  local digest, page = string.sub(note, 1, ${DIGEST_BYTES}), pages[shelf] or storedPages[i]
  local name = shelf .. digest
  if page then
    if string.find(page, digest, 1, true) then
      local rest = without(page, digest)
      if rest then
        local entryBytes = sizes[name] or call('HSTRLEN', key, name)
        page, bytes = rest, bytes - (#page - #rest) - entryBytes - ${FRAME_BYTES + ENTRY_OVERHEAD_BYTES}
      end
    end
    if #page < ${SHELF_PAGE_BYTES} then note = note .. page
    else put(shelf .. '/' .. call('HINCRBY', key, shelf .. '/', 1), page) end
  end
  pages[shelf], sizes[name] = note, #entries[i]
  put(name, entries[i])
end
for shelf, page in pairs(pages) do put(shelf, page) end
callWithMany('HSET', key, fields)
newest[BYTES], newest[EXPIRES] = newest[BYTES] + bytes, math.max(newest[EXPIRES], expires)
call('PEXPIRE', key, lifetime(math.max(newest[EXPIRES], now + 1)))
return pack(trim(budget))
`,
);

/**
 * ARGV[2] is the budget. Gives the bytes in use, Redis's own limit, and whether there was a cache.
 * The deletion lets it run on a full Redis.
 */
export const trimScript = new Script(
  prelude,
  generations,
  `
call('DEL', PREFIX)
local limit = tonumber(string.match(call('INFO', 'memory'), 'maxmemory:(%d+)')) or 0
return pack({ trim(tonumber(ARGV[2])), limit, stored and true })
`,
);

/** ARGV[2] is `shelf + key` for each entry wanted. */
export const getScript = new Script(
  prelude,
  generations,
  `
local names, places, found = {}, {}, {}
for i = 1, #ARGV[2] / ${2 * DIGEST_BYTES} do
  names[i], places[i], found[i] = string.sub(ARGV[2], (i - 1) * ${2 * DIGEST_BYTES} + 1, i * ${2 * DIGEST_BYTES}), i, false
end
for g = #generations, 1, -1 do
  local entries, missing, missingPlaces = callWithMany('HMGET', keyOf(generations[g]), names), {}, {}
  for i = 1, #names do
    if entries[i] then found[places[i]] = entries[i]
    else missing[#missing + 1], missingPlaces[#missing + 1] = names[i], places[i] end
  end
  names, places = missing, missingPlaces
end
return found
`,
);

/** ARGV: the shelf, and how many labels. */
export const labelsScript = new Script(
  prelude,
  generations,
  `
local shelf, count = ARGV[2], tonumber(ARGV[3])
local labels, seenKeys, seenLabels, pagesLeft = {}, {}, { [''] = true }, ${MAX_SHELF_PAGES}

local function readPage(page)
  local at = 1
  while at <= #page and #labels < count do
    local digest, expires, label
    digest, expires, label, at = struct.unpack(NOTE, page, at)
    if not seenKeys[digest] and expires > now and not seenLabels[label] then
      labels[#labels + 1], seenLabels[label] = label, true
    end
    seenKeys[digest] = true
  end
  pagesLeft = pagesLeft - 1
  return #labels < count and pagesLeft > 0
end

for g = #generations, 1, -1 do
  local key = keyOf(generations[g])
  local latest = call('HMGET', key, shelf, shelf .. '/')
  if latest[1] and not readPage(latest[1]) then break end
  for number = tonumber(latest[2]) or 0, 1, -1 do
    if not readPage(call('HGET', key, shelf .. '/' .. number)) then return pack(labels) end
  end
end
return pack(labels)
`,
);
