import { WINDOW_BUCKETS } from "../../../../policies/txn.ts";

/**
 * Guards and writes, as policies/txn.ts defines them and batch.ts encodes them. The conformance suite holds this
 * to the same behaviour as gateway/stores/writes.ts.
 */
export const writes = `
-- Accruals are trimmed and summed once a script, however many calls share the window.
local sums = {}

local function amountOf(value)
  if not value then return 0 end
  local kind = type(value)
  if kind == 'number' then return value end
  if kind == 'string' then return 0 end
  local sum = sums[value]
  if not sum then
    while value[1] and value[1] <= now do
      table.remove(value, 1)
      table.remove(value, 1)
    end
    sum = 0
    for i = 2, #value, 2 do sum = sum + value[i] end
    sums[value] = sum
  end
  return sum
end

local function guardsHold(fields, guards)
  for i = 1, #guards, 3 do
    local names, min, max = guards[i], guards[i + 1], guards[i + 2]
    if max then
      local sum = 0
      for j = 1, #names do
        local value = fields[names[j]]
        if value then sum = sum + (type(value) == 'number' and value or amountOf(value)) end
      end
      if not (sum >= min and sum <= max) then return false end
    else
      local value = fields[names]
      if (type(value) == 'string' and value or '') ~= min then return false end
    end
  end
  return true
end

local function accrue(value, amount, untilMs)
  local list = type(value) == 'table' and value or {}
  local sum = amountOf(list)
  if untilMs <= now then return #list > 0 and list end
  local at = #list - 1
  while at > 0 and list[at] > untilMs do at = at - 2 end
  if list[at] ~= untilMs then
    at = at + 2
    table.insert(list, at, 0)
    table.insert(list, at, untilMs)
  end
  local after = math.max(0, list[at + 1] + amount)
  sums[list], list[at + 1] = sum - list[at + 1] + after, after
  if after == 0 then
    table.remove(list, at)
    table.remove(list, at)
  end
  return #list > 0 and list
end

local function linesOf(value)
  local lines = {}
  if type(value) == 'string' then
    for line in string.gmatch(value .. '\\n', '([^\\n]*)\\n') do lines[#lines + 1] = line end
  end
  return lines
end

-- Each takes the field's value and the write's two operands, and returns the new value.
local operations = {
  accrue = accrue,
  slide = function(value, amount, windowMs)
    local bucketMs = windowMs / ${WINDOW_BUCKETS}
    return accrue(value, amount, ceil((floor(now / bucketMs) + ${WINDOW_BUCKETS + 1}) * bucketMs))
  end,
  advance = function(value, amount, least)
    return math.max(0, math.max(amountOf(value), least) + amount)
  end,
  set = function(_, value)
    return type(value) == 'number' and math.max(0, value) or value
  end,
  append = function(value, line, keep)
    local lines = linesOf(value)
    lines[#lines + 1] = line
    return table.concat(lines, '\\n', math.max(1, #lines - keep + 1))
  end,
  restore = function(value, written, before)
    if value == written or (not value and (written == 0 or written == '')) then return before end
    return value
  end,
  retract = function(value, line)
    local lines = linesOf(value)
    for i = #lines, 1, -1 do
      if lines[i] == line then
        table.remove(lines, i)
        return table.concat(lines, '\\n')
      end
    end
    return value
  end,
}

-- What each set replaces is added to "replaced", if given, so that the set can be taken back.
local function write(row, ttlMs, list, replaced)
  local fields, filled = row.fields, false
  for i = 1, #list, 4 do
    local op, name = list[i], list[i + 1]
    local value = fields[name]
    if op == 'add' then
      value = (type(value) == 'number' and value or amountOf(value)) + list[i + 2]
      if value < 0 then value = 0 end
    else
      if op == 'set' and replaced then replaced[#replaced + 1] = value or '' end
      value = operations[op](value, list[i + 2], list[i + 3])
    end
    if value and value ~= 0 and value ~= '' then fields[name], filled = value, true
    elseif row.wide then fields[name] = false
    else fields[name], filled = nil, false end
  end
  if ttlMs > 0 then row.expires = now + ttlMs end
  row.dirty = true
  if not (filled or row.wide or next(fields)) or (ttlMs == 0 and isExpired(row)) then clear(row)
  elseif not row.live then setLive(row, true) end
end
`;
