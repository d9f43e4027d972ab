-- KEYS[1] is a shard's note of its history. ARGV: whether the caller has just started. Returns whether that is new.
local _, is_new = history_since(KEYS[1], ARGV[1] == '1')
return is_new and 1 or 0
