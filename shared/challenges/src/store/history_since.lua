-- `note` has a shard's history (h), and the first second that is wholly in it (t). Returns that second, and whether it
-- was noted just now.
local function history_since(note, has_just_started)
  local now_in = history()
  local h, t = unpack(redis.call('HMGET', note, 'h', 't'))
  if h == now_in then
    return tonumber(t), false
  end
  -- A signature of this very second may have passed in the history before, unless this is a first start.
  t = tonumber(redis.call('TIME')[1])
  if h or not has_just_started then
    -- After a promotion, so may one of the next second, at a replica that has yet to leave the old master.
    local is_promoted = not string.find(redis.call('INFO', 'replication'), 'second_repl_offset:-1', 1, true)
    t = t + (is_promoted and 2 or 1)
  end
  redis.call('HSET', note, 'h', now_in, 't', string.format('%d', t))
  return t, true
end

