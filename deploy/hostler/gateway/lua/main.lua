-- The steps of a request: admit it by its headers, route it by its body, and count its answer.

local bodies = require("bodies")
local choosing = require("choosing")
local json = require("json")
local pages = require("pages")
local replicas = require("replicas")
local routing = require("routing")
local secrets = require("secrets")

-- The paths that reach an engine, each with whether its requests are the turns of a conversation.
local HAS_TURNS = {
  ["/v1/chat/completions"] = true,
  ["/v1/responses"] = true,
  ["/v1/messages"] = true,
  ["/v1/messages/count_tokens"] = false,
  ["/v1/completions"] = false,
  ["/v1/embeddings"] = false,
  ["/v1/rerank"] = false,
  ["/v2/rerank"] = false,
  ["/rerank"] = false,
  ["/v1/classify"] = false,
  ["/classify"] = false,
  ["/v1/audio/transcriptions"] = false,
  ["/v1/audio/translations"] = false,
  ["/v1/audio/speech"] = false,
}
local OWN_KEY, NOBODY = "(hostler)", "-"
local HOLD_MS, MOST_TRIES = 25, 3

local clients, by_id = {}, {}
for name, variable in pairs(routing.clients) do clients[secrets[variable]] = name end
for _, replica in ipairs(replicas.all) do by_id[replica.id] = replica end

-- Ends the step, and leaves the answer to the config. With txn:done, `count` would run inside this step, and break it.
local function send(txn, status, body)
  txn:set_var("txn.status", status)
  txn:set_var("txn.answer", body)
  core.done(act.CONTINUE)
end

local function refuse(txn, status, code, message)
  local kind = status == 401 and "authentication_error" or status < 500 and "invalid_request_error" or "server_error"
  local shape = '{"error":{"message":%s,"type":"%s","param":null,"code":"%s"}}'
  send(txn, status, shape:format(json.encode(message), kind, code))
end

local function refuse_model(txn)
  refuse(txn, 404, "model_not_found", "There is no such model here. GET /v1/models lists them.")
end

local function require_size(txn, bytes)
  if bytes > routing.most_bytes then
    refuse(txn, 413, "request_too_large", ("A request may have at most %d MiB."):format(routing.most_bytes >> 20))
  end
end

local function sha256(txn, text)
  return txn.c:hex(txn.c:sha2(text, 256)):lower()
end

-- A request whose replica takes no connection comes in again. Its key is gone by then, so it has this instead.
local function ticket(txn, replica_id, tries, key)
  local text = ("%s %d %s"):format(replica_id, tries, key)
  return text .. " " .. sha256(txn, text .. " " .. secrets.HOSTLER_KEY)
end

-- The name of its key, or nil; and how many replicas it has tried.
local function identify(txn)
  local shown = txn.f:so_name() == "again" and txn.f:req_fhdr("x-hostler-ticket") or ""
  local replica_id, tries, key = shown:match("^(%S+) (%d) (%S+) ")
  if replica_id and shown == ticket(txn, replica_id, tries, key) then
    if by_id[replica_id] then replicas.doubt(by_id[replica_id]) end
    return key, tonumber(tries)
  end
  for _, given in ipairs({ txn.sf:http_auth_bearer(), txn.sf:req_fhdr("x-api-key") }) do
    local hash = given ~= "" and sha256(txn, given)
    key = hash and (clients[hash] or hash == sha256(txn, secrets.HOSTLER_KEY) and OWN_KEY)
    if key then return key, 0 end
  end
  return next(clients) == nil and NOBODY or nil, 0
end

local function answer_get(txn, path, key)
  if path == "/v1/models" then
    send(txn, 200, pages.models())
  elseif path:find("^/v1/models/.") then
    local name = txn.c:url_dec(path:sub(#"/v1/models/" + 1)) or ""
    if not replicas.models()[name] then refuse_model(txn) end
    send(txn, 200, json.encode(pages.model(name)))
  elseif path == "/metrics" then
    send(txn, 200, "")
  elseif path == "/hostler/status" and key == OWN_KEY then
    send(txn, 200, pages.status())
  end
end

local function dispatch(txn, request, replica)
  txn.http:req_del_header("x-api-key")
  txn.http:req_del_header("authorization")
  -- HAProxy takes a header's value as it is, with no format.
  if replica.key then txn.http:req_add_header("authorization", "Bearer " .. replica.key) end
  txn.http:req_set_header("x-hostler-ticket", ticket(txn, replica.id, request.tries + 1, request.key))
  txn:set_var("txn.replica", replica.host .. "/" .. replica.service)
  txn:set_var("txn.server", replica.id)
end

-- For the smoke check: the way of a request to one replica, with no work for its model.
local function pass_probe(txn, request, number)
  local replica = replicas.all[tonumber(number)]
  if not replica or replicas.state_of(replica) ~= "ready" then send(txn, 200, "null") end
  txn.http:req_set_path("/v1/models")
  dispatch(txn, request, replica)
end

-- After a reload, the old process only finishes its answers. The new one takes what has no replica yet.
local function pass_to_successor(txn)
  local is_stopping = txn.f:stopping()
  if is_stopping == 1 or is_stopping == true then
    txn:set_var("txn.server", "again")
    return true
  end
end

core.register_action("admit", { "http-req" }, function(txn)
  if pass_to_successor(txn) then return end
  local method, path = txn.sf:method(), txn.sf:path()
  if path == "/health" then
    txn:set_var("txn.is_routine", true)
    send(txn, 200, '{"status":"ok"}')
  end
  -- Any other path is the client's own text, which stays out of the log.
  if HAS_TURNS[path] ~= nil or path == "/v1/models" then txn:set_var("txn.path", path) end
  local key, tries = identify(txn)
  if not key then
    local message = "The key is missing or wrong. Send it as `Authorization: Bearer KEY`, or as `x-api-key: KEY`."
    refuse(txn, 401, "invalid_api_key", message)
  end
  txn:set_var("txn.key", key)
  if key == OWN_KEY or path == "/metrics" then txn:set_var("txn.is_routine", true) end
  local request = { key = key, tries = tries, has_turns = HAS_TURNS[path] }
  if key == OWN_KEY and path:find("^/hostler/replicas/%d+$") then return pass_probe(txn, request, path:match("%d+")) end
  if method == "GET" then answer_get(txn, path, key) end
  if method ~= "POST" or request.has_turns == nil then
    refuse(txn, 404, "unknown_url", "The gateway has no such route. The base URL ends in /v1.")
  end
  require_size(txn, tonumber(txn.sf:req_hdr("content-length")) or 0)
  txn:set_priv(request)
end)

core.register_action("route", { "http-req" }, function(txn)
  local request = txn:get_priv()
  if not request then return end
  require_size(txn, txn.f:req_body_len())
  local model, opening = bodies.read(txn.sf:req_body(), txn.sf:req_fhdr("content-type"), request.has_turns)
  if not model then refuse(txn, 400, "model_missing", "The body must be JSON or a form, and have a `model`.") end
  local conversation = opening and txn.c:xxh64(("%s %s "):format(request.key, model) .. opening)
  local deadline, ready = replicas.now() + routing.hold, replicas.ready_for(model)
  while not ready[1] do
    if pass_to_successor(txn) then return end
    if replicas.know(model) then
      txn:set_var("txn.model", model)
      if request.tries >= MOST_TRIES or replicas.are_surveyed() and replicas.now() >= deadline then break end
    elseif replicas.are_surveyed() then
      refuse_model(txn)
    end
    pages.hold(request)
    core.msleep(HOLD_MS)
    ready = replicas.ready_for(model)
  end
  pages.release(request)
  txn:set_var("txn.model", model)
  if not ready[1] or request.tries >= MOST_TRIES then
    refuse(txn, 503, "model_unavailable", "No replica of this model can take the request now. Try again shortly.")
  end
  dispatch(txn, request, choosing.among(ready, conversation))
end)

-- An answer from the config cannot have line breaks.
core.register_service("metrics", "http", function(applet)
  local body = pages.metrics()
  applet:set_status(200)
  applet:add_header("content-type", "text/plain; version=0.0.4; charset=utf-8")
  applet:add_header("content-length", #body)
  applet:start_response()
  applet:send(body)
end)

core.register_action("doubt", { "http-res" }, function(txn)
  replicas.doubt(by_id[txn.sf:srv_name()])
end)

core.register_action("count", { "http-after-res" }, function(txn)
  local seconds = (txn.f:date(0, "ms") - txn.f:request_date("ms")) / 1000
  pages.count(txn:get_var("txn.key") or NOBODY, txn:get_var("txn.model") or NOBODY, txn.f:status(), seconds)
end)
