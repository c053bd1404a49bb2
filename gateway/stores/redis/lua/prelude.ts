/**
 * Starts every script. Values travel and rest as MessagePack, since Lua's own number formatting and its JSON
 * keep only 14 digits.
 */
export const prelude = `
local PREFIX, META = KEYS[1], KEYS[2]
local call, pack, unpackValues = redis.call, cmsgpack.pack, cmsgpack.unpack
local floor, ceil, format, sub, type, NEVER = math.floor, math.ceil, string.format, string.sub, type, math.huge

local time = call('TIME')
local realNow = time[1] * 1000 + floor(time[2] / 1000)
local now = tonumber(ARGV[1]) or realNow

local function whole(number)
  return format('%d', ceil(number))
end

-- Redis drops keys by its own clock, so under a stand-in clock it is told to keep them for a day longer.
local function lifetime(expires)
  return whole(math.min(expires - now, 2 ^ 50) + (ARGV[1] == '' and 0 or 86400000))
end

-- Lua's stack holds about 8,000 arguments. Returns the replies' items joined, for commands that list some.
local function callWithMany(command, key, args)
  if not args[1] then return args end
  local items
  for first = 1, #args, 2000 do
    local last, reply = math.min(first + 1999, #args)
    if key then reply = call(command, key, unpack(args, first, last))
    else reply = call(command, unpack(args, first, last)) end
    if not items then items = reply
    elseif type(reply) == 'table' then
      for i = 1, #reply do items[first + i - 1] = reply[i] end
    end
  end
  return items
end
`;
