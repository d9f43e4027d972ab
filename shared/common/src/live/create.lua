-- ARGV: the terms, seconds to keep the record, whether to check memory. Returns 0 if memory is short.
if ARGV[3] == '1' then
  local info = redis.call('INFO', 'memory')
  local max = tonumber(string.match(info, '\nmaxmemory:(%d+)'))
  if max > 0 and tonumber(string.match(info, '\nused_memory:(%d+)')) > max * 0.8 then
    return 0
  end
end
-- Sent again, this must not stamp an old record with a new history.
if redis.call('EXISTS', KEYS[1]) == 0 then
  redis.call('HSET', KEYS[1], 'h', history(), 'c', ARGV[1])
  redis.call('EXPIRE', KEYS[1], ARGV[2])
end
return 1
