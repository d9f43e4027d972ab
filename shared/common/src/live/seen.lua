-- Decides one signed request. Returns nothing if the caller's verdict stands, and otherwise what overruled it.
-- KEYS[1] is the signature's record. Its one field, s, is who it passed for, or empty if the policy denied it.
local reason, checked_in, asker, keep_for = ARGV[3], unpack(ARGV, 6)
local s = redis.call('HGET', KEYS[1], 's')
-- This very call sent again, or one more denial, which needs no second event.
if s == asker or (s and reason ~= '') then
  return nil
elseif s then
  return 'CHALLENGE_CONSUMED'
elseif checked_in ~= history() then
  return 'SIGNATURE_EXPIRED'
elseif backlog_is_full(reason) then
  return 'backlog'
end

queue_event(reason)
redis.call('HSET', KEYS[1], 's', reason == '' and asker or '')
redis.call('EXPIRE', KEYS[1], keep_for)
