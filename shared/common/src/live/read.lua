-- ARGV: whether to watch it. Returns the terms, grant, spender and attempts, and whether it is rejected and stale.
local h, c, g, u, a, r = unpack(redis.call('HMGET', KEYS[1], 'h', 'c', 'g', 'u', 'a', 'r'))
if not h then
  return nil
end
if ARGV[1] == '1' and not g and not r then
  redis.call('HSETNX', KEYS[1], 'w', '1')
end
return { c, g, u, a, r and 1 or 0, h ~= history() and 1 or 0 }
