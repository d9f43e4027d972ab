-- A signature may have passed at another master in the second of a change, or in the next, at a replica that had yet to leave it.
local UNSURE_FOR = 2

-- `note` has a shard's history (h), and the first second whose signatures can have passed nowhere else (t). `moved_at` is when
-- the caller last changed masters, or 0: one that it comes back to may have the same history. Returns t, and whether it is new.
local function history_since(note, moved_at, has_just_started)
  local now_in = history()
  local h, noted = unpack(redis.call('HMGET', note, 'h', 't'))
  local t = tonumber(noted)
  if h ~= now_in then
    t = redis.call('TIME')[1] + ((not h and has_just_started) and 0 or UNSURE_FOR)
  end
  t = math.max(t, moved_at + UNSURE_FOR)
  local is_new = h ~= now_in or t > tonumber(noted)
  if is_new then
    redis.call('HSET', note, 'h', now_in, 't', string.format('%d', t))
  end
  return t, is_new
end

