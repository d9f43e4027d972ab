-- Decides one signed request. Returns nothing if the caller's verdict stands, and otherwise what overruled it.
-- KEYS[1] is the signature's record. Its field s is the proxy's request that it passed for, or empty if the policy
-- denied it. Each site and action that this request was then judged for is a field too. KEYS[4] is the shard's
-- note of its history.
local reason, created, moved_at, asker, question, keep_for = ARGV[3], unpack(ARGV, 7)
local s, answer = unpack(redis.call('HMGET', KEYS[1], 's', question))
if s and s ~= asker then
  -- One more denial needs no second event.
  return reason == '' and 'CHALLENGE_CONSUMED' or nil
elseif answer then
  -- This very call sent again, or its question asked again, which gets no better answer.
  return reason == '' and answer == 'denied' and 'CHALLENGE_CONSUMED' or nil
elseif tonumber(created) < history_since(KEYS[4], moved_at) then
  -- Another copy may have passed, and been lost in a failover or a flush.
  return 'SIGNATURE_EXPIRED'
end

local no_room = queue_event(reason)
if no_room then
  return no_room
end
redis.call('HSET', KEYS[1], 's', s or (reason == '' and asker or ''), question, reason == '' and 'passed' or 'denied')
redis.call('EXPIRE', KEYS[1], keep_for)
