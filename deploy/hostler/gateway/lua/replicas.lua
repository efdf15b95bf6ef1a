-- Which replicas can take a request. Each host says which of its servers are in rotation, and the gateway then makes
-- sure that it reaches them. HAProxy's own checks would not do: they count a server as up until they have run, and
-- they stop in a reload.

local routing = require("routing")
local secrets = require("secrets")
local sockets = require("sockets")

local replicas = { all = routing.replicas }

local ASK_MS, IDLE_MS, WATCH_MS = 200, 25, 500
-- Between the checks of a replica that is ready, and of one that is not.
local READY_SECONDS, UNREADY_SECONDS = 0.5, 1
-- A replica that has requests is asked for its models this often, in case it hangs.
local BUSY_SECONDS = 10
-- For how long a request counts on the result of a check that is under way.
local CHECK_SECONDS = 5

replicas.now = sockets.now

-- After a reload, the old process has to let go of its connections to end.
local is_stopping = false

local function set_state(replica, state)
  if state ~= replica.state and state ~= "checking" then
    core.Info(("%s on %s: %s"):format(replica.service, replica.host, state))
  end
  if state ~= replica.state then replica.state, replica.since = state, replicas.now() end
end

-- A new table, so that a check which is under way is seen to be out of date.
function replicas.doubt(replica)
  if replica.offer then
    replica.offer = { table.unpack(replica.offer) }
    set_state(replica, "checking")
  end
end

local function decoded(text)
  return (text:gsub("%%(%x%x)", function(code) return string.char(tonumber(code, 16)) end))
end

-- A word of the host's answer is SERVICE,ADDRESS,PORT,MODEL...
local function word_for(replica, words)
  for _, name in ipairs({ replica.service, table.unpack(replica.former_names) }) do
    if words[name] then return words[name] end
  end
end

local function take_word(replica, word, otherwise)
  if word == nil then
    replica.word, replica.offer = nil, nil
    return set_state(replica, otherwise)
  end
  if word == replica.word then return end
  local fields = core.tokenize(word, ",")
  local address = (fields[2] == "0.0.0.0" or fields[2] == "::") and replica.address or fields[2]
  if fields[2] == "::" and replica.is_local then address = "::1" end
  replica.word, replica.offer, replica.serves = word, { address, tonumber(fields[3]) }, {}
  for index = 4, #fields do replica.serves[decoded(fields[index])] = true end
  if (address == "::1" or address:find("^127%.")) and not replica.is_local then
    replica.offer = nil
    return set_state(replica, "loopback")
  end
  set_state(replica, "checking")
end

local function ask_until_lost(link, members)
  while not is_stopping do
    local asked = replicas.now()
    local line = link:send("\n") and link:receive("*l")
    if not (line and line:find("^hostler ")) then return end
    local words = {}
    for word, service in line:gmatch(" (([^ ,]+),[^ ,]+,%d+,%S+)") do words[service] = word end
    for _, replica in ipairs(members) do
      -- While the lease had run out, the host may have switched unseen.
      if replicas.now() > replica.lease then replicas.doubt(replica) end
      take_word(replica, word_for(replica, words), "out")
      replica.lease = asked + routing.lease
    end
    core.msleep(ASK_MS)
  end
end

local function watch_host(members)
  local function give_up()
    for _, replica in ipairs(members) do take_word(replica, nil, "unreachable") end
  end
  local link = sockets.connect(members[1].address, members[1].rotation_port, give_up)
  if link then
    ask_until_lost(link, members)
    link:close()
  end
  if not is_stopping then give_up() end
  core.msleep(WATCH_MS)
end

-- Its state, and the key that it takes. In a rollout or after a rollback, that may be an earlier one.
local function examine(replica, connect)
  for index = 1, math.max(#replica.keys, 1) do
    local key = secrets[replica.keys[index]]
    local status = sockets.status_of(connect(), "/v1/models", key)
    -- llama.cpp lists its models for anybody, and wants the key even for a path that it does not have.
    if status == 200 and sockets.status_of(connect(), "/v1/hostler", key) ~= 401 then return "ready", key end
    if status == nil then return "silent" end
    if status ~= 200 and status ~= 401 and status ~= 403 then return "loading" end
  end
  return "key-refused"
end

-- Mostly it only has to take a connection, as each request would be a line in an idle engine's log.
local function is_still_there(replica, connect)
  local link = connect()
  if link and replica.server:get_cur_sess() > 0 and replicas.now() - replica.asked > BUSY_SECONDS then
    replica.asked = replicas.now()
    return sockets.status_of(link, "/v1/models", replica.key) ~= nil
  end
  if link then link:close() end
  return link ~= nil and replica.state == "ready"
end

local function watch_server(replica)
  local offer, word = replica.offer, replica.word
  if offer and (offer ~= replica.judged or replicas.now() >= replica.due) then
    local function connect()
      return sockets.connect(offer[1], offer[2], function()
        if replica.word == word then set_state(replica, "silent") end
      end)
    end
    local state, key
    if replica.state == "ready" then
      state, key = is_still_there(replica, connect) and "ready" or "silent", replica.key
    else
      replica.server:set_addr(offer[1], tostring(offer[2]))
      replica.asked = replicas.now()
      state, key = examine(replica, connect)
    end
    if replica.offer == offer then
      replica.key = key
      set_state(replica, state)
    end
    replica.judged, replica.due = offer, replicas.now() + (state == "ready" and READY_SECONDS or UNREADY_SECONDS)
  end
  core.msleep(replica.state == "ready" and ASK_MS or IDLE_MS)
end

-- An error must not end the watch.
local function keep_running(step, argument)
  core.register_task(function()
    while not is_stopping do
      local has_worked, failure = pcall(step, argument)
      if not has_worked then
        core.Alert(tostring(failure))
        core.msleep(WATCH_MS)
      end
    end
  end)
end

function replicas.state_of(replica)
  return replica.state == "ready" and replicas.now() > replica.lease and "checking" or replica.state
end

-- SGLang is asked for an adapter as MODEL:ADAPTER.
local function has(names, model)
  local base, adapter = model:match("^([^:]+):(.+)$")
  return names[model] or base and names[base] and names[adapter]
end

function replicas.ready_for(model)
  local found = {}
  for _, replica in ipairs(replicas.all) do
    if replicas.state_of(replica) == "ready" and has(replica.serves, model) then found[#found + 1] = replica end
  end
  return found
end

-- The models that are declared, and those that a replica still serves under an earlier name.
function replicas.models()
  local names = {}
  for _, replica in ipairs(replicas.all) do
    for _, name in ipairs(replica.is_expected and replica.models or {}) do names[name] = true end
    for name in pairs(replica.word and replica.serves or {}) do names[name] = true end
  end
  return names
end

function replicas.know(model)
  return has(replicas.models(), model)
end

-- Whether it is known by now which replicas are usable, as it is not just after a start or a reload.
function replicas.are_surveyed()
  for _, replica in ipairs(replicas.all) do
    local is_open = replica.state == "unknown" or replica.state == "checking"
    if is_open and replicas.now() - replica.since < CHECK_SECONDS then return false end
  end
  return true
end

core.register_init(function()
  local hosts = {}
  for _, replica in ipairs(replicas.all) do
    replica.server = core.backends.engines.servers[replica.id]
    replica.state, replica.since, replica.lease, replica.serves = "unknown", replicas.now(), 0, {}
    hosts[replica.host] = hosts[replica.host] or {}
    table.insert(hosts[replica.host], replica)
    keep_running(watch_server, replica)
  end
  for _, members in pairs(hosts) do keep_running(watch_host, members) end
  keep_running(function()
    core.msleep(ASK_MS)
    sockets.report_slow_ones()
    is_stopping = core.get_info().Stopping ~= 0
  end)
end)

return replicas
