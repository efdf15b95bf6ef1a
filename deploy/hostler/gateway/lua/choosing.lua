-- Chooses the replica for a request: the one that has its conversation's cache, unless that one is overloaded.

local choosing = {}

-- A replica is overloaded with this many times the requests of the least busy one, and this many more.
local OVERLOAD_FACTOR, OVERLOAD_MARGIN = 1.5, 4
local MOST_REMEMBERED = 50000

-- Where each conversation last went. The older half is dropped whole, which needs no list of ages.
local recent, older, remembered = {}, {}, 0
local turn = 0

local function remember(conversation, replica)
  if not recent[conversation] then remembered = remembered + 1 end
  recent[conversation] = replica
  if remembered > MOST_REMEMBERED then recent, older, remembered = {}, recent, 0 end
end

local function load_of(replica)
  return replica.server:get_cur_sess()
end

local function least_busy(ready)
  turn = turn + 1
  local best
  for offset = 1, #ready do
    local replica = ready[(turn + offset) % #ready + 1]
    if not best or load_of(replica) < load_of(best) then best = replica end
  end
  return best
end

-- The finaliser of SplitMix64.
local function mixed(number)
  number = (number ~ (number >> 30)) * 0xbf58476d1ce4e5b9
  number = (number ~ (number >> 27)) * 0x94d049bb133111eb
  return number ~ (number >> 31)
end

-- Rendezvous hashing, so that other gateways, and this one after a reload, choose the same.
local function home_of(conversation, ready)
  local last, best = recent[conversation] or older[conversation], nil
  for _, replica in ipairs(ready) do
    if replica == last then return replica end
    if not best or mixed(conversation ~ replica.seed) > mixed(conversation ~ best.seed) then best = replica end
  end
  return best
end

-- `conversation` is a number, or nil for a request that has none.
function choosing.among(ready, conversation)
  local spare = least_busy(ready)
  if not conversation then return spare end
  local chosen = home_of(conversation, ready)
  if load_of(chosen) >= OVERLOAD_FACTOR * load_of(spare) + OVERLOAD_MARGIN then chosen = spare end
  remember(conversation, chosen)
  return chosen
end

return choosing
