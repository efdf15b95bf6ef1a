-- Reads from a request's body which model it asks for, and which conversation it belongs to.

local json = require("json")

local bodies = {}

-- A served name is far shorter, and a longer one is not worth decoding.
local LONGEST_NAME = 4096
-- By RFC 2046.
local LONGEST_BOUNDARY = 70

local function form_model(body, boundary)
  local delimiter, at = "\r\n--" .. boundary, body:find("--" .. boundary, 1, true)
  while at do
    local headers_end = body:find("\r\n\r\n", at, true)
    local part_end = headers_end and body:find(delimiter, headers_end + 2, true)
    if part_end and body:sub(at, headers_end):lower():find('[;%s]name="?model"?[;\r]') then
      return body:sub(headers_end + 4, math.min(part_end - 1, headers_end + LONGEST_NAME))
    end
    at = part_end
  end
end

-- Only the words count, as clients move marks such as cache_control from one turn to the next.
local function words_of(body, content)
  local texts = { json.raw_string(body, content) }
  for part in json.items(body, content) do
    texts[#texts + 1] = json.raw_string(body, json.members(body, part).text)
  end
  return table.concat(texts)
end

-- Every turn of a conversation repeats its first user message, and users of one system prompt differ in it.
local function opening(body, top)
  for message in json.items(body, top.messages or top.input) do
    local members = json.members(body, message)
    if json.raw_string(body, members.role) == "user" then return words_of(body, members.content) end
    if not next(members) then break end
  end
  return json.raw_string(body, top.input)
end

-- The model, or nil; and a text that all turns of its conversation share, or nil.
function bodies.read(body, content_type, has_turns)
  if content_type:lower():find("^%s*multipart/") then
    local boundary = content_type:match('[Bb]oundary="([^"]+)"') or content_type:match("[Bb]oundary=([^;%s]+)")
    return boundary and #boundary <= LONGEST_BOUNDARY and form_model(body, boundary) or nil
  end
  local top = json.members(body, body:match("^\xEF?\xBB?\xBF?%s*()"))
  local model = json.raw_string(body, top.model)
  local conversation = json.raw_string(body, top.prompt_cache_key) or has_turns and opening(body, top) or nil
  return model and json.unescape(model:sub(1, LONGEST_NAME)), conversation
end

return bodies
