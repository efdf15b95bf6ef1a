-- What the gateway answers by itself: the list of models, its metrics and its status.

local json = require("json")
local replicas = require("replicas")
local secrets = require("secrets")

local pages = {}

-- By their labels.
local answered, waited = {}, {}
-- When each held request last looked for a replica. HAProxy ends one whose client leaves without a word to Lua.
local holding = setmetatable({}, { __mode = "k" })
local STILL_HELD_SECONDS = 0.5

function pages.hold(request)
  holding[request] = replicas.now()
end

function pages.release(request)
  holding[request] = nil
end

local function held()
  local number = 0
  for _, looked in pairs(holding) do
    if replicas.now() - looked < STILL_HELD_SECONDS then number = number + 1 end
  end
  return number
end

local function sorted(set)
  local names = {}
  for name in pairs(set) do names[#names + 1] = name end
  table.sort(names)
  return names
end

function pages.model(name)
  return { id = name, object = "model", created = 0, owned_by = "hostler" }
end

function pages.models()
  local listed = {}
  for index, name in ipairs(sorted(replicas.models())) do listed[index] = pages.model(name) end
  return json.encode({ object = "list", data = listed })
end

function pages.status()
  local listed = {}
  for index, replica in ipairs(replicas.all) do
    listed[index] = {
      host = replica.host,
      service = replica.service,
      address = replica.address,
      rotation_port = replica.rotation_port,
      is_expected = replica.is_expected,
      state = replicas.state_of(replica),
      models = sorted(replica.serves),
      in_flight = replica.server:get_cur_sess(),
    }
  end
  return json.encode({ release = secrets.HOSTLER_RELEASE, held = held(), replicas = listed })
end

local function label(name, value)
  return ('%s="%s"'):format(name, (value:gsub('[\\"]', "\\%0")))
end

function pages.count(key, model, status, seconds)
  local labels = table.concat({ label("key", key), label("model", model), label("status", tostring(status)) }, ",")
  answered[labels], waited[labels] = (answered[labels] or 0) + 1, (waited[labels] or 0) + seconds
end

function pages.metrics()
  local ready, in_flight, lines = {}, {}, {}
  for _, replica in ipairs(replicas.all) do
    if replica.is_expected then
      local place = label("host", replica.host) .. "," .. label("service", replica.service)
      local labels = place .. "," .. label("model", replica.models[1])
      ready[labels] = replicas.state_of(replica) == "ready" and 1 or 0
      in_flight[labels] = replica.server:get_cur_sess()
    end
  end
  local function add(name, kind, help, values)
    name = "hostler_gateway_" .. name
    lines[#lines + 1] = ("# HELP %s %s\n# TYPE %s %s\n"):format(name, help, name, kind)
    for _, labels in ipairs(sorted(values)) do
      lines[#lines + 1] = ("%s%s %s\n"):format(name, labels == "" and "" or "{" .. labels .. "}", values[labels])
    end
  end
  add("requests_total", "counter", "Requests whose answer has begun.", answered)
  add("wait_seconds_total", "counter", "Their time until the answer began.", waited)
  add("held_requests", "gauge", "Requests that wait for a replica.", { [""] = held() })
  add("replica_ready", "gauge", "Whether the replica gets requests.", ready)
  add("replica_requests", "gauge", "Requests in flight at the replica.", in_flight)
  return table.concat(lines)
end

return pages
