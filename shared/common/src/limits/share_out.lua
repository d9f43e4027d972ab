-- Gives one hit of the last tenth of a limit. KEYS: the limit's counter, that tenth's own, and a party's count in it.
-- ARGV: the tenth's size, and a party's most. Returns whether the hit is granted.
local window_left = math.max(redis.call('PTTL', KEYS[1]), 1)
for index = 2, 3 do
  if tonumber(redis.call('GET', KEYS[index]) or 0) >= tonumber(ARGV[index - 1]) then
    return 0
  end
end
for index = 2, 3 do
  redis.call('INCR', KEYS[index])
  redis.call('PEXPIRE', KEYS[index], window_left)
end
return 1
