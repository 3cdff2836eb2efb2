#pragma once

#include <string_view>

namespace kume::store {

// Carries out a batch inside Redis, which runs a script with nothing in between.
//
// ARGV: the schema's version, then for each operation its kind, key, value, owner, number and lifetime.
// Reply: for each operation its status, count and remaining lifetime, then the value and remaining lifetime
// of each entry found. Kinds and statuses are numbered as in backend.h.
//
// A counter is a string, and an entry a hash. An owner has a set of keys, pruned when it is read.
inline constexpr std::string_view kRedisScript = R"lua(
local DONE, ABSENT, TAKEN, OVER_LIMIT = 0, 1, 2, 3
local call = redis.call

local version = call('GET', 'odunc:schema')
if not version then
  call('SET', 'odunc:schema', ARGV[1])
elseif version ~= ARGV[1] then
  return redis.error_reply('SCHEMA ' .. version)
end

local function remaining(key)
  local left = call('PTTL', key)
  return left < 0 and 0 or math.max(left, 1)
end

local function owner_of(key)
  return call('TYPE', key).ok == 'hash' and call('HGET', key, 'owner') or ''
end

local function owned_by(owner)
  local keys = {}
  for _, key in ipairs(call('SMEMBERS', 'odunc:owner:' .. owner)) do
    if owner_of(key) == owner then keys[#keys + 1] = key else call('SREM', 'odunc:owner:' .. owner, key) end
  end
  return keys
end

local function add(key, _, _, number, lifetime)
  local fresh = lifetime ~= '0' and call('EXISTS', key) == 0
  local count = call('INCRBY', key, number)
  if fresh then call('PEXPIRE', key, lifetime) end
  return {DONE, count, remaining(key)}
end

local function insert(key, value, owner, number, lifetime)
  if call('EXISTS', key) == 1 then return {TAKEN, 0, 0} end
  if owner ~= '' and #owned_by(owner) >= tonumber(number) then return {OVER_LIMIT, 0, 0} end
  call('HSET', key, 'value', value, 'owner', owner)
  if lifetime ~= '0' then call('PEXPIRE', key, lifetime) end
  if owner ~= '' then
    local index = 'odunc:owner:' .. owner
    call('SADD', index, key)
    if call('PTTL', index) < tonumber(lifetime) then call('PEXPIRE', index, lifetime) end
  end
  return {DONE, 0, 0}
end

local function get(key)
  local value = call('HGET', key, 'value')
  return value and {DONE, 0, 0, value, remaining(key)} or {ABSENT, 0, 0}
end

local function remove(key, _, owner)
  if call('EXISTS', key) == 0 then return {ABSENT, 0, 0} end
  if owner_of(key) ~= owner then return {TAKEN, 0, 0} end
  call('DEL', key)
  return {DONE, 0, 0}
end

local function list(_, _, owner)
  local outcome = {DONE, 0, 0}
  for _, key in ipairs(owned_by(owner)) do
    outcome[#outcome + 1] = call('HGET', key, 'value')
    outcome[#outcome + 1] = remaining(key)
  end
  return outcome
end

local kinds, outcomes = {add, insert, get, remove, list}, {}
for at = 2, #ARGV, 6 do
  outcomes[#outcomes + 1] = kinds[ARGV[at] + 1]('odunc:key:' .. ARGV[at + 1], unpack(ARGV, at + 2, at + 5))
end
return outcomes
)lua";

}  // namespace kume::store
