"""The Lua of the Redis store. Each document is a hash, and one sorted set has every index, as members in byte order.

A member is the name of its index, a NUL, its place in that index, and its document's name. A document's `listed` field
has its members, so a script can take them out. Lua loses the last digits of a number, so all values are text.
"""

from __future__ import annotations

LOST = "LOST"  # the error when the ledger's identity is not the one given

# KEYS are the identity and the index. ARGV[1] is the identity, and ARGV[2] the start of each document's key.
_CHECKED = f"if redis.call('GET', KEYS[1]) ~= ARGV[1] then return redis.error_reply('{LOST} identity') end"
_READ_ONLY = f"#!lua flags=no-writes\n{_CHECKED}"

# It gives the identity, after making the ledger if there is none and ARGV[1] is one. ARGV[3] is the mark of its birth.
SET_UP = """#!lua
if ARGV[1] ~= '' and redis.call('SET', KEYS[1], ARGV[1], 'NX') then
  redis.call('HSET', ARGV[2] .. ARGV[3], 'value', ARGV[4], 'updated_at', ARGV[4])
  redis.call('ZADD', KEYS[2], 0, ARGV[5])
end
return redis.call('GET', KEYS[1])"""

# ARGV[3] is JSON: the documents' names, the fields to give, and the payloads. One over ARGV[4] bytes is a NUL.
READ = f"""{_READ_ONLY}
local names, fields, payloads = unpack(cjson.decode(ARGV[3]))
local found = {{redis.call('TIME')}}
for n, name in ipairs(names) do
  local key = ARGV[2] .. name
  local row = redis.call('HMGET', key, unpack(fields))
  for _, field in ipairs(row[1] and payloads or {{}}) do
    row[#row + 1] = redis.call('HSTRLEN', key, field) > tonumber(ARGV[4]) and '\\0' or redis.call('HGET', key, field)
  end
  found[n + 1] = (row[1] or row[2]) and row or false
end
return found"""

# ARGV[3] is JSON: the arguments of ZRANGE, how many bytes of a member come before its name, and the fields to give.
SCAN = f"""{_READ_ONLY}
local range, skipped, fields = unpack(cjson.decode(ARGV[3]))
local found = {{}}
for n, member in ipairs(redis.call('ZRANGE', KEYS[2], unpack(range))) do
  local name = string.sub(member, skipped + 1)
  found[n] = {{name, unpack(redis.call('HMGET', ARGV[2] .. name, unpack(fields)))}}
end
return found"""

# ARGV[3] is JSON: a list of edits for each write. A value that is a number is a place in ARGV, which has the payloads.
# A script can't be rolled back, so all of a write is checked before any of it is made.
COMMIT = f"""#!lua
{_CHECKED}
local function is_fresh(edits)
  for _, edit in ipairs(edits) do
    if edit.field and redis.call('HGET', ARGV[2] .. edit.name, edit.field) ~= edit.value then return false end
  end
  return true
end
local function relist(key, listed)
  local old = redis.call('HGET', key, 'listed')
  if old == listed then return end
  for _, member in ipairs(cjson.decode(old or '[]')) do redis.call('ZREM', KEYS[2], member) end
  for _, member in ipairs(cjson.decode(listed)) do redis.call('ZADD', KEYS[2], 0, member) end
  redis.call('HSET', key, 'listed', listed)
end
local function make(edit)
  local key = ARGV[2] .. edit.name
  if edit.listed then relist(key, edit.listed) end
  if not edit.set then return redis.call('DEL', key) end
  for n, value in ipairs(edit.set) do edit.set[n] = type(value) == 'number' and ARGV[value] or value end
  if edit.set[1] then redis.call('HSET', key, unpack(edit.set)) end
  if edit.clear[1] then redis.call('HDEL', key, unpack(edit.clear)) end
end
local outcomes = {{}}
for n, edits in ipairs(cjson.decode(ARGV[3])) do
  outcomes[n] = is_fresh(edits) and 'm' or 's'
  for _, edit in ipairs(outcomes[n] == 'm' and edits or {{}}) do make(edit) end
end
return table.concat(outcomes)"""
