import { DAY_MS } from "../../../../policies/rows.ts";
import { Script } from "../connection.ts";
import { prelude } from "./prelude.ts";
import { ranks } from "./ranks.ts";
import { rows } from "./rows.ts";
import { writes } from "./writes.ts";

const FORMAT = 1;

/** How long a gateway that was given up for dead can come back and learn what was done in its name. */
const LAPSED_TTL_MS = DAY_MS;

const membership = `
local gateway, epoch, leaseMs = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local RECORD, LEASES, LAPSED = 'gateway:' .. gateway, PREFIX .. 'leases:', PREFIX .. 'lapsed:'
local record = call('HGET', META, RECORD)
local storedEpoch, sequence, receipt, _
if record then storedEpoch, _, sequence, receipt = unpackValues(record) end

local function applyLease(packed)
  for _, part in ipairs((unpackValues(packed))) do write(load({ part[1] })[1], part[2], part[3]) end
end

-- Applies the leases of a gateway that has gone. Returns their ids, each followed by the time.
local function dismiss(id)
  local leases = call('HGETALL', LEASES .. id)
  for i = 2, #leases, 2 do
    applyLease(leases[i])
    leases[i] = whole(now)
  end
  call('DEL', LEASES .. id)
  call('HDEL', META, 'gateway:' .. id)
  return leases
end
`;

const inspection = `
local function unfit()
  local found = call('HGET', META, 'format')
  if found and found ~= '${FORMAT}' then
    return 'holds data in format ' .. sub(found, 1, 20) .. ', and this version of spendgate reads format ' ..
      '${FORMAT}. Run the version that wrote it, or choose another prefix in the URL'
  end
  local policy = string.match(call('INFO', 'memory'), 'maxmemory_policy:([%w-]+)')
  if policy ~= 'noeviction' then
    return 'may evict keys, which would reset caps: its maxmemory-policy is ' .. (policy or 'not reported') ..
      '. Set it to noeviction'
  end
end
local problem = unfit()
if problem then return redis.error_reply('UNFIT ' .. problem) end
`;

const inspectedMember = [prelude, inspection, ranks, rows, writes, membership].join("\n");

/**
 * Starts a new epoch, so that nothing sent earlier can apply any more, and reports what did apply. Asking twice
 * gives the same answer. ARGV[5] names the store if it is new, and ARGV[6] lists the leases the gateway may hold.
 */
export const resumeScript = new Script(
  inspectedMember,
  `
if record and storedEpoch > epoch then return redis.error_reply('ERR a later connection has taken over') end
if not record then
  local last = call('HGET', LAPSED .. gateway, 'record')
  if last then _, _, sequence, receipt = unpackValues(last) end
end
call('HSET', META, RECORD, pack(epoch, realNow + leaseMs, sequence or 0, receipt or false), 'format', '${FORMAT}')
call('HSETNX', META, 'id', ARGV[5])

local missing, known = {}, {}
for _, id in ipairs((unpackValues(ARGV[6]))) do
  local field = whole(id)
  known[field] = true
  if call('HEXISTS', LEASES .. gateway, field) == 0 then
    missing[#missing + 1] = { id, tonumber(call('HGET', LAPSED .. gateway, field)) or 0 }
  end
end
-- A lease that its gateway no longer knows was settled on a primary that failed before passing that on.
local leases = call('HGETALL', LEASES .. gateway)
for i = 1, #leases, 2 do
  if not known[leases[i]] then
    applyLease(leases[i + 1])
    call('HDEL', LEASES .. gateway, leases[i])
  end
end
save()
return pack({ now, call('HGET', META, 'id'), sequence or 0, receipt or false, missing })
`,
);

/**
 * The heartbeat. It also expires sessions and, if ARGV[5] allows, dismisses dead gateways. It starts with a
 * deletion, after which Redis lets a script write even when full: this is what makes room again.
 */
export const tendScript = new Script(
  inspectedMember,
  `
call('DEL', PREFIX)
local current = storedEpoch == epoch
if record then call('HSET', META, RECORD, pack(storedEpoch, realNow + leaseMs, sequence, not current and receipt)) end
if current then call('DEL', LAPSED .. gateway) end

local meta, dismissed = ARGV[5] == '1' and call('HGETALL', META) or {}, 0
for i = 1, #meta, 2 do
  local id = string.match(meta[i], '^gateway:(.*)')
  if id then
    local _, aliveUntil, _, unconfirmed = unpackValues(meta[i + 1])
    if aliveUntil < realNow then
      local lapsed = dismiss(id)
      dismissed = dismissed + #lapsed / 2
      if #lapsed > 0 or unconfirmed then
        call('HSET', LAPSED .. id, 'record', meta[i + 1])
        callWithMany('HSET', LAPSED .. id, lapsed)
        call('PEXPIRE', LAPSED .. id, '${LAPSED_TTL_MS}')
      end
    end
  end
end
local finishSweep = sweep()
save()
return pack({ now, current and sequence, finishSweep(), dismissed })
`,
);

export const leaveScript = new Script(
  prelude,
  ranks,
  rows,
  writes,
  membership,
  `
call('DEL', LAPSED .. gateway)
dismiss(gateway)
save()
return pack(true)
`,
);
