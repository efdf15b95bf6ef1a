-- The connections with which the gateway watches hosts and engines.

local sockets = {}

local CONNECT_SECONDS, ANSWER_SECONDS = 5, 30
-- Enough for one lost packet.
local SLOW_SECONDS = 1.5

-- For each that is connecting: since when, and what to call if it is slow.
local connecting = {}

function sockets.now()
  local time = core.now()
  return time.sec + time.usec / 1e6
end

-- Nil if it fails. HAProxy first tries four times, which takes 3 s if it is refused and far longer if it is dropped.
function sockets.connect(address, port, when_slow)
  local link = core.tcp()
  link:settimeout(CONNECT_SECONDS)
  connecting[link] = { since = sockets.now(), when_slow = when_slow }
  local has_connected = link:connect(address, port)
  connecting[link] = nil
  if has_connected then return link end
  link:close()
end

function sockets.report_slow_ones()
  local slow = {}
  for link, attempt in pairs(connecting) do
    if sockets.now() - attempt.since > SLOW_SECONDS then slow[link] = attempt end
  end
  for link, attempt in pairs(slow) do
    connecting[link] = nil
    attempt.when_slow()
  end
end

-- Nil for no answer. It closes the link, which may be nil.
function sockets.status_of(link, path, key)
  -- This raises if the other end has closed already, as podman's forwarder does for a server that is not there.
  if not (link and pcall(link.settimeout, link, ANSWER_SECONDS)) then return nil end
  local authorization = key and ("Authorization: Bearer %s\r\n"):format(key) or ""
  link:send(("GET %s HTTP/1.1\r\nHost: localhost\r\n%sConnection: close\r\n\r\n"):format(path, authorization))
  local line = link:receive("*l")
  link:close()
  return tonumber((line or ""):match("^HTTP/%S+ (%d+)"))
end

return sockets
