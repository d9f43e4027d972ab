-- KEYS[1] is a shard's note of its history. ARGV: the rest of what `history_since` takes. Returns whether the note is new.
local _, is_new = history_since(KEYS[1], ARGV[1], ARGV[2] == '1')
return is_new and 1 or 0
