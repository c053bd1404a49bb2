import { PINS, SESSION_PREFIX } from "../../../../policies/txn.ts";

/**
 * A row is one packed string, so a batch loads all of its rows with one command. Past this size a row turns
 * "wide": its fields move to a hash and are loaded one by one, so a call never pays for fields it doesn't touch.
 */
const MAX_PACKED_BYTES = 2048;
const SWEEP_ROWS = 250;

/**
 * Loading and saving rows. A script works on loaded copies and writes nothing until `save`.
 * Sessions are expired by `sweep`, since the figures must follow; other rows are left to Redis.
 */
export const rows = `
local ROW, WIDE, EXPIRY = PREFIX .. 'row:', PREFIX .. 'wide:', PREFIX .. 'expiry'
local loaded, loadedByKey = {}, {}
local storedSessions = tonumber(call('HGET', META, 'sessions')) or 0
local sessions = storedSessions

-- In a wide row, false marks a field that is known to be absent.
local function wideFields(key)
  return setmetatable({}, { __index = function(fields, name)
    local stored = call('HGET', WIDE .. key, name)
    local value = stored and unpackValues(stored)
    fields[name] = value
    return value
  end })
end

local function setLive(row, live)
  if row.session and row.live ~= live then sessions = sessions + (live and 1 or -1) end
  row.live = live
end

local function isExpired(row)
  return row.expires <= now and not row.fields['${PINS}']
end

local function clear(row)
  if row.wide then row.dropWide = true end
  row.fields, row.wide, row.expires, row.dirty = {}, nil, NEVER, true
  setLive(row, false)
end

local function openRow(key, name, stored)
  local expires, fields, wide = NEVER
  if stored then
    expires, fields = unpackValues(stored)
    if not fields then fields, wide = wideFields(key), true end
  end
  local row = {
    false, false, false,
    key = key, name = name, fields = fields or {}, expires = expires, storedExpires = stored and expires,
    live = stored and true, dirty = false, session = sub(key, 1, ${SESSION_PREFIX.length}) == '${SESSION_PREFIX}',
  }
  if stored then
    if wide then row.wide = true end
    if row.session then noteSpend(row) end
    if expires <= now and isExpired(row) then clear(row) end
  end
  return row
end

-- Each key is given once.
local function load(keys)
  local names, found = {}, {}
  for i = 1, #keys do names[i] = ROW .. keys[i] end
  local stored = callWithMany('MGET', nil, names)
  for i = 1, #keys do
    local row = loadedByKey[keys[i]]
    if not row then
      row = openRow(keys[i], names[i], stored[i])
      loaded[#loaded + 1], loadedByKey[keys[i]] = row, row
    end
    found[i] = row
  end
  return found
end

local function saveWideFields(row)
  local key, kept, dropped = WIDE .. row.key, {}, {}
  for name, value in pairs(row.fields) do
    if value then
      local n = #kept
      kept[n + 1], kept[n + 2] = name, pack(value)
    else dropped[#dropped + 1] = name end
  end
  callWithMany('HSET', key, kept)
  callWithMany('HDEL', key, dropped)
  if #kept == 0 and call('EXISTS', key) == 0 then clear(row) end
end

-- What to store under the row's name: nothing if it has no fields, and only its expiry if it is wide.
local function packRow(row)
  if row.dropWide then call('UNLINK', WIDE .. row.key) end
  if not row.live then return nil end
  if not row.wide then
    local packed = pack(row.expires, row.fields)
    if #packed <= ${MAX_PACKED_BYTES} then return packed end
    row.wide = true
  end
  saveWideFields(row)
  return row.live and pack(row.expires)
end

local function saveOther(row, packed)
  if row.expires == NEVER or row.fields['${PINS}'] then
    call('SET', row.name, packed)
    if row.wide then call('PERSIST', WIDE .. row.key) end
  else
    call('SET', row.name, packed, 'PX', lifetime(row.expires))
    if row.wide then call('PEXPIRE', WIDE .. row.key, lifetime(row.expires)) end
  end
end

-- The index may be early, and then the sweep moves it on: most calls push an expiry back and never touch it.
local function needsIndexing(row)
  local before = row.storedExpires
  return row.expires < NEVER and (not before or row.expires < before or before <= now)
end

local function save()
  local values, expiries, gone, goneNames = {}, {}, {}, {}
  for i = 1, #loaded do
    local row = loaded[i]
    if row.dirty then
      local packed = packRow(row)
      if not packed then
        if row.storedExpires then goneNames[#goneNames + 1] = row.name end
        if row.session then gone[#gone + 1] = row.key end
      elseif row.session then
        local n = #values
        values[n + 1], values[n + 2] = row.name, packed
        if needsIndexing(row) then
          n = #expiries
          expiries[n + 1], expiries[n + 2] = whole(row.expires), row.key
        end
      else saveOther(row, packed) end
      if row.session then rerank(row) end
    end
  end
  callWithMany('MSET', nil, values)
  callWithMany('ZADD', EXPIRY, expiries)
  callWithMany('DEL', nil, goneNames)
  callWithMany('ZREM', EXPIRY, gone)
  saveRanks()
  if sessions ~= storedSessions then call('HSET', META, 'sessions', whole(sessions)) end
end

-- After save: the row as [expiry, name, value, name, value, ...].
local function listRow(row)
  local list = { row.expires }
  if row.wide then
    local stored = call('HGETALL', WIDE .. row.key)
    for i = 1, #stored, 2 do list[i + 1], list[i + 2] = stored[i], unpackValues(stored[i + 1]) end
  else
    for name, value in pairs(row.fields) do
      local n = #list
      list[n + 1], list[n + 2] = name, value
    end
  end
  return list
end

-- Loads, and so clears, sessions whose time has come. Returns what to call after save, which says if more are due.
local function sweep()
  local due = load(call('ZRANGEBYSCORE', EXPIRY, '-inf', whole(now), 'LIMIT', 0, ${SWEEP_ROWS}))
  return function()
    local later, dropped = {}, {}
    for _, row in ipairs(due) do
      -- A pinned session leaves the index, and its next write brings it back.
      if row.expires <= now or row.expires == NEVER then dropped[#dropped + 1] = row.key
      else
        local n = #later
        later[n + 1], later[n + 2] = whole(row.expires), row.key
      end
    end
    callWithMany('ZREM', EXPIRY, dropped)
    callWithMany('ZADD', EXPIRY, later)
    return #due == ${SWEEP_ROWS}
  end
end
`;
