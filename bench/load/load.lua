-- Fills in a request for wrk. The arithmetic is that of idsOf in traffic.ts.
local parts, slots, thread = {}, {}, nil
local live, calls_each, queries, groups, stride

function setup(only_thread)
  thread = only_thread
end

function init(args)
  -- wrk asks for one request that it never sends.
  n = tonumber(args[2]) - 1
  live, calls_each, queries = tonumber(args[3]), tonumber(args[4]), tonumber(args[5])
  groups, stride = tonumber(args[6]), tonumber(args[7])
  local template = assert(io.open(args[1], "rb")):read("*a")
  local from = 1
  for first, mark, after in template:gmatch("()<(%u)_*>()") do
    parts[#parts + 1] = template:sub(from, first - 1)
    parts[#parts + 1] = ""
    slots[#slots + 1] = { at = #parts, mark = mark, format = "%0" .. (after - first) .. "d" }
    from = after
  end
  parts[#parts + 1] = template:sub(from)
end

local ids = {}

function request()
  ids.S = (n % live) * stride % live + math.floor(n / (live * calls_each)) * live
  ids.Q = queries > 0 and math.floor(n / live) % queries or n
  ids.G = ids.S % groups
  n = n + 1
  for _, slot in ipairs(slots) do
    parts[slot.at] = slot.format:format(ids[slot.mark])
  end
  return table.concat(parts)
end

function done(summary)
  local errors = summary.errors
  print(string.format(
    '{"calls":%d,"bytes":%d,"us":%d,"errorStatuses":%d,"socketErrors":%d,"next":%d}',
    summary.requests, summary.bytes, summary.duration, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout, thread:get("n")
  ))
end
