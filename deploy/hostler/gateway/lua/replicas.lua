-- Which replicas can take a request. Each host says which of its servers are in rotation, and the gateway then makes
-- sure that it reaches them. HAProxy's own checks would not do: they count a server as up until they have run, and
-- they stop in a reload.

local routing = require("routing")
local secrets = require("secrets")

local replicas = { all = routing.replicas }

local ASK_MS, IDLE_MS, WATCH_MS, RETRY_MS = 200, 25, 500, 1000
local CONNECT_SECONDS, ANSWER_SECONDS = 5, 30

function replicas.now()
  local time = core.now()
  return time.sec + time.usec / 1e6
end

-- After a reload, the old process has to let go of its connections to end.
local is_stopping = false

local function set_state(replica, state)
  if state ~= replica.state and state ~= "checking" then
    core.Info(("%s on %s: %s"):format(replica.service, replica.host, state))
  end
  replica.state = state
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

local function connect(address, port)
  local link = core.tcp()
  link:settimeout(CONNECT_SECONDS)
  if link:connect(address, port) then return link end
  link:close()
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
  while not is_stopping do
    local link = connect(members[1].address, members[1].rotation_port)
    if link then
      ask_until_lost(link, members)
      link:close()
    end
    if is_stopping then return end
    for _, replica in ipairs(members) do take_word(replica, nil, "unreachable") end
    core.msleep(WATCH_MS)
  end
end

local function status_of(offer, path, key)
  local link = connect(table.unpack(offer))
  if not link then return nil end
  link:settimeout(ANSWER_SECONDS)
  local authorization = key and ("Authorization: Bearer %s\r\n"):format(key) or ""
  link:send(("GET %s HTTP/1.1\r\nHost: localhost\r\n%sConnection: close\r\n\r\n"):format(path, authorization))
  local line = link:receive("*l")
  link:close()
  return tonumber((line or ""):match("^HTTP/%S+ (%d+)"))
end

-- Its state, and the key that it takes. In a rollout or after a rollback, that may be an earlier one.
local function examine(replica, offer)
  for index = 1, math.max(#replica.keys, 1) do
    local key = secrets[replica.keys[index]]
    local status = status_of(offer, "/v1/models", key)
    -- llama.cpp lists its models for anybody, and wants the key even for a path that it does not have.
    if status == 200 and status_of(offer, "/v1/hostler", key) ~= 401 then return "ready", key end
    if status == nil then return "silent" end
    if status ~= 200 and status ~= 401 and status ~= 403 then return "loading" end
  end
  return "key-refused"
end

local function watch_server(replica)
  local judged, due = nil, 0
  while not is_stopping do
    local offer = replica.offer
    if offer and (offer ~= judged or replicas.now() >= due) then
      local state, key = "silent", replica.key
      if replica.state == "ready" then
        -- Only a connection, as each request would be a line in the engine's log.
        local link = connect(table.unpack(offer))
        if link then state = "ready"; link:close() end
      else
        replica.server:set_addr(offer[1], tostring(offer[2]))
        state, key = examine(replica, offer)
      end
      if replica.offer == offer then
        replica.key = key
        set_state(replica, state)
      end
      judged, due = offer, replicas.now() + (state == "ready" and WATCH_MS or RETRY_MS) / 1000
    end
    core.msleep(replica.state == "ready" and ASK_MS or IDLE_MS)
  end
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

-- Whether each host has been asked since this process began.
function replicas.are_surveyed()
  for _, replica in ipairs(replicas.all) do
    if replica.state == "unknown" then return false end
  end
  return true
end

core.register_init(function()
  local hosts = {}
  for _, replica in ipairs(replicas.all) do
    replica.server = core.backends.engines.servers[replica.id]
    replica.state, replica.lease, replica.serves = "unknown", 0, {}
    hosts[replica.host] = hosts[replica.host] or {}
    table.insert(hosts[replica.host], replica)
    core.register_task(function() watch_server(replica) end)
  end
  for _, members in pairs(hosts) do
    core.register_task(function() watch_host(members) end)
  end
  core.register_task(function()
    while core.get_info().Stopping == 0 do core.msleep(WATCH_MS) end
    is_stopping = true
  end)
end)

return replicas
