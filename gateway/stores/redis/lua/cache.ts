/**
 * The reply cache. The entries of one turn are stored back to back as a segment, by a plain SET: Lua hashes every
 * string it touches, so only the notes that point into a segment pass through a script.
 *
 * Notes go into a queue of hashes, the generations, and room is made by dropping the oldest with its segments. In a
 * generation, the field `shelf` is that shelf's latest page of notes, newest first. A full page moves to
 * `shelf/1` and so on, `shelf/` counts those, and each note on them is also filed under `shelf + key`.
 */

import { Script } from "../connection.ts";
import { prelude } from "./prelude.ts";

/** A generation takes about this part of the budget. */
export const GENERATIONS = 16;
export const DIGEST_BYTES = 16;
export const SEGMENT_ID_BYTES = 16;
export const SEGMENT_PREFIX = "replies:";

const PAGE_BYTES = 512;
const MAX_LABEL_PAGES = 128;

const generations = `
local CACHE, SEGMENT = PREFIX .. 'cache', PREFIX .. '${SEGMENT_PREFIX}'
local stored = call('GET', CACHE)
local generations = stored and unpackValues(stored) or {}
local NUMBER, BYTES, EXPIRES = 1, 2, 3
-- Key, expiry, offset, length, label, segment.
local NOTE = '>c${DIGEST_BYTES}dI4I4I4c0c${SEGMENT_ID_BYTES}'

local function keyOf(generation)
  return CACHE .. ':' .. whole(generation[NUMBER])
end

-- Where the note on a key starts and where the next one does.
local function findNote(page, digest)
  if not string.find(page, digest, 1, true) then return nil end
  local from = 1
  while from <= #page do
    local found, _, _, _, _, _, to = struct.unpack(NOTE, page, from)
    if found == digest then return from, to end
    from = to
  end
end

local function drop(generation)
  local key = keyOf(generation)
  local names = call('LRANGE', key .. ':segments', 0, -1)
  names[#names + 1], names[#names + 2] = key, key .. ':segments'
  callWithMany('UNLINK', nil, names)
end

-- Drops what has expired or does not fit, saves the queue, and returns the bytes left.
local function trim(budget)
  local bytes = 0
  for _, generation in ipairs(generations) do bytes = bytes + generation[BYTES] end
  while generations[1] and (bytes > budget or generations[1][EXPIRES] <= now) do
    bytes = bytes - generations[1][BYTES]
    drop(table.remove(generations, 1))
  end
  local newest = generations[#generations]
  if newest then call('SET', CACHE, pack(generations), 'PX', lifetime(newest[EXPIRES]))
  else call('DEL', CACHE) end
  return bytes
end
`;

/** ARGV: the budget, a segment's id, its cost in bytes, its latest expiry, and `shelf, length, note` for each put. */
export const indexScript = new Script(
  prelude,
  generations,
  `
local budget, segment, bytes, expires, puts = tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]
local shelves, notes, count, at, readPut = {}, {}, 0, 1, struct.unpack
while at <= #puts do
  count = count + 1
  shelves[count], notes[count], at = readPut('>c${DIGEST_BYTES}I4c0', puts, at)
end

local newest, share = generations[#generations], budget / ${GENERATIONS}
if not newest or newest[BYTES] >= share or newest[BYTES] + bytes > 2 * share then
  -- Expiries never fall along the queue, so an entry cannot outlive the note that replaced it.
  newest = { newest and newest[NUMBER] + 1 or 1, 0, newest and newest[EXPIRES] or 0 }
  generations[#generations + 1] = newest
end
newest[BYTES], newest[EXPIRES] = newest[BYTES] + bytes, math.max(newest[EXPIRES], expires, now + 1)

local key, fields, pages = keyOf(newest), {}, {}
call('RPUSH', key .. ':segments', SEGMENT .. segment)

local function turnPage(shelf, page)
  local from, n = 1, #fields
  fields[n + 1], fields[n + 2] = shelf .. '/' .. call('HINCRBY', key, shelf .. '/', 1), page
  while from <= #page do
    local digest, _, _, _, _, _, to = struct.unpack(NOTE, page, from)
    n = #fields
    fields[n + 1], fields[n + 2], from = shelf .. digest, sub(page, from, to - 1), to
  end
  return ''
end

local storedPages = callWithMany('HMGET', key, shelves)
for i = 1, count do
  local shelf = shelves[i]
  local page = pages[shelf] or storedPages[i] or ''
  if page ~= '' then
    -- An agent that repeats one query must not bury its other labels.
    local from, to = findNote(page, sub(notes[i], 1, ${DIGEST_BYTES}))
    if from then page = sub(page, 1, from - 1) .. sub(page, to) end
    if #page >= ${PAGE_BYTES} then page = turnPage(shelf, page) end
  end
  pages[shelf] = notes[i] .. segment .. page
end
local n = #fields
for shelf, page in pairs(pages) do fields[n + 1], fields[n + 2], n = shelf, page, n + 2 end
callWithMany('HSET', key, fields)

local life = lifetime(newest[EXPIRES])
call('PEXPIRE', key, life)
call('PEXPIRE', key .. ':segments', life)
call('PEXPIRE', SEGMENT .. segment, lifetime(expires))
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

/** ARGV[2] is `shelf + key` for each entry wanted. Gives each entry, or nothing or an empty text for a miss. */
export const getScript = new Script(
  prelude,
  generations,
  `
local wanted, entries = {}, {}
for i = 1, #ARGV[2] / ${2 * DIGEST_BYTES} do
  local shelf, digest = struct.unpack('c${DIGEST_BYTES}c${DIGEST_BYTES}', ARGV[2], (i - 1) * ${2 * DIGEST_BYTES} + 1)
  wanted[i], entries[i] = { place = i, shelf = shelf, digest = digest }, false
end

local function entryOf(notes, from)
  local _, expires, offset, length, _, segment = struct.unpack(NOTE, notes, from)
  return expires > now and call('GETRANGE', SEGMENT .. segment, whole(offset), whole(offset + length - 1))
end

for g = #generations, 1, -1 do
  local names, missing = {}, {}
  for i, want in ipairs(wanted) do names[2 * i - 1], names[2 * i] = want.shelf, want.shelf .. want.digest end
  local found = callWithMany('HMGET', keyOf(generations[g]), names)
  for i, want in ipairs(wanted) do
    local page, filed = found[2 * i - 1], found[2 * i]
    local from = page and findNote(page, want.digest)
    if from then entries[want.place] = entryOf(page, from)
    elseif filed then entries[want.place] = entryOf(filed, 1)
    else missing[#missing + 1] = want end
  end
  wanted = missing
end
return entries
`,
);

/** ARGV: the shelf, and how many labels. */
export const labelsScript = new Script(
  prelude,
  generations,
  `
local shelf, count = ARGV[2], tonumber(ARGV[3])
local labels, seenKeys, seenLabels, pagesLeft = {}, {}, { [''] = true }, ${MAX_LABEL_PAGES}

-- Returns whether to read on.
local function readPage(page)
  local from = 1
  while from <= #page and #labels < count do
    local digest, expires, _, _, label, _, to = struct.unpack(NOTE, page, from)
    if not seenKeys[digest] and expires > now and not seenLabels[label] then
      labels[#labels + 1], seenLabels[label] = label, true
    end
    seenKeys[digest], from = true, to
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
