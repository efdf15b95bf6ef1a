-- Finds values in JSON without parsing the rest, and writes JSON.
-- HAProxy's own json_query stops at 20 levels and at \u escapes beyond ASCII, and cannot search a list.

local json = {}

local QUOTE, BACKSLASH, OBJECT, LIST = ('"\\{['):byte(1, 4)
local ESCAPES = { b = "\b", f = "\f", n = "\n", r = "\r", t = "\t" }

-- A pattern runs with no pause for other clients, so none here may backtrack by more than one pass.
local function next_token(text, after)
  return text:match("^[%s,]*()", after + 1)
end

local function string_end(text, at)
  repeat
    at = text:find('"', at + 1, true)
    if not at then return nil end
    local before = at - 1
    while text:byte(before) == BACKSLASH do before = before - 1 end
  until (at - before) % 2 == 1
  return at
end

local function value_end(text, at)
  local first = text:byte(at)
  if first == QUOTE then return string_end(text, at) end
  if first ~= OBJECT and first ~= LIST then return select(2, text:find("^[%w.+-]+", at)) end
  local depth = 1
  while depth > 0 do
    at = text:match('^[^"{}%[%]]*()', at + 1)
    local mark = text:byte(at)
    if not mark then
      return nil
    elseif mark == QUOTE then
      at = string_end(text, at)
    else
      depth = depth + ((mark == OBJECT or mark == LIST) and 1 or -1)
    end
    if not at then return nil end
  end
  return at
end

-- Where each item of the list at `at` begins. Nothing, for any other value.
function json.items(text, at)
  local done = at and text:byte(at) == LIST and at
  return function()
    local item = done and next_token(text, done)
    done = item and value_end(text, item)
    return done and item or nil
  end
end

-- Where each member of the object at `at` begins, by its name. Empty for any other value.
function json.members(text, at)
  local found = {}
  local done = at and text:byte(at) == OBJECT and at
  while done do
    local name = next_token(text, done)
    local name_end = text:byte(name) == QUOTE and string_end(text, name)
    local value = name_end and text:match("^%s*:%s*()", name_end + 1)
    done = value and value_end(text, value)
    if done then found[text:sub(name + 1, name_end - 1)] = value end
  end
  return found
end

-- The string at `at` as it is spelt, or nil for any other value.
function json.raw_string(text, at)
  return at and text:byte(at) == QUOTE and text:sub(at + 1, string_end(text, at) - 1) or nil
end

function json.unescape(raw)
  local pieces, at = {}, 1
  for escape in raw:gmatch("()\\") do
    if escape >= at then
      pieces[#pieces + 1] = raw:sub(at, escape - 1)
      local high, low = raw:match("^\\u([dD][89abAB]%x%x)\\u([dD][c-fC-F]%x%x)", escape)
      local code, letter = raw:match("^\\u(%x%x%x%x)", escape), raw:sub(escape + 1, escape + 1)
      if high then
        local point = 0x10000 + ((tonumber(high, 16) & 0x3FF) << 10) + (tonumber(low, 16) & 0x3FF)
        pieces[#pieces + 1], at = utf8.char(point), escape + 12
      elseif code then
        pieces[#pieces + 1], at = utf8.char(tonumber(code, 16)), escape + 6
      else
        pieces[#pieces + 1], at = ESCAPES[letter] or letter, escape + 2
      end
    end
  end
  return table.concat(pieces) .. raw:sub(at)
end

-- An empty table is written as a list.
function json.encode(value)
  if type(value) == "string" then
    return '"' .. value:gsub('[%c"\\]', function(odd) return ("\\u%04x"):format(odd:byte()) end) .. '"'
  elseif type(value) ~= "table" then
    return tostring(value)
  end
  local parts, is_list = {}, value[1] ~= nil or next(value) == nil
  for name, item in (is_list and ipairs or pairs)(value) do
    parts[#parts + 1] = (is_list and "" or json.encode(name) .. ":") .. json.encode(item)
  end
  if is_list then return "[" .. table.concat(parts, ",") .. "]" end
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

return json
