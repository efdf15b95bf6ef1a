-- The values that the entrypoint has put beside these files, by their variables.

local secrets = {}

for line in io.lines(os.getenv("HOSTLER_LIVE") .. "/secrets") do
  local variable, value = line:match("^(%S+) (.*)$")
  secrets[variable] = value
end

return secrets
