-- Put before each script in this folder. KEYS[1] is a challenge's record, with these fields:
--   h  the history that it was made in        c  its terms
--   g  the grant, once VERIFIED               r  set once REJECTED
--   u  who spent the token                    w  set while a long poll waits
--   a  failed attempts                        l  the event of the last one
--   n  proofs in this minute                  t  when that minute began
-- A script that fails keeps its earlier writes, so each checks everything before its first.

-- Changes on a restart and on a promotion, which is when a spent token could come back.
local function history()
  local info = redis.call('INFO', 'replication')
  local _, at = string.find(info, 'master_replid:', 1, true)
  return string.sub(info, at + 1, at + 16)
end

-- For scripts that decide: KEYS[2] is the outbox, and ARGV starts with the event's id, its JSON, the caller's reason
-- for refusing (empty for none), and the backlogs at which a success and a refusal are turned away.
local function backlog_is_full(reason)
  return redis.call('HLEN', KEYS[2]) >= tonumber(reason == '' and ARGV[4] or ARGV[5])
end

local function queue_event(reason)
  local event = ARGV[2]
  if reason ~= '' then
    event = '{"failure_reason":"' .. reason .. '",' .. string.sub(event, 2)
  end
  redis.call('HSET', KEYS[2], ARGV[1], event)
end

