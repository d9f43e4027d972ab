-- Returns what is wrong with this Redis, or nothing.
local info = redis.pcall('INFO')
if type(info) ~= 'string' then
  return 'scripts must be able to run INFO: grant it with `ACL SETUSER <user> +info`'
end
local version = tonumber(string.match(info, 'redis_version:(%d+)'))
if version and version < 7 then
  return 'Redis 7.0 or later is needed'
end
local policy = string.match(info, 'maxmemory_policy:([%w-]+)')
if policy ~= 'noeviction' then
  return 'this Redis may evict keys (maxmemory-policy is ' .. tostring(policy) .. '): set it to noeviction'
end
