-- `note` has a shard's history (h), and the first second that is wholly in it (t). Returns that second, and whether it
-- was noted just now.
local function history_since(note, has_just_started)
  local now_in = history()
  local h, t = unpack(redis.call('HMGET', note, 'h', 't'))
  if h == now_in then
    return tonumber(t), false
  end
  -- A signature of this very second may have passed in the history before, unless this is a first start.
  t = redis.call('TIME')[1] + ((not h and has_just_started) and 0 or 1)
  redis.call('HSET', note, 'h', now_in, 't', string.format('%d', t))
  return t, true
end

