-- wrk's script. Its arguments are the request's body, and the text that a correct answer has.

local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method, wrk.body, expected = "POST", args[1], args[2]
  correct, other = 0, 0
end

function response(status, _, body)
  if status == 200 and body:find(expected, 1, true) then correct = correct + 1 else other = other + 1 end
end

function done(summary)
  local good, bad = 0, summary.errors.connect + summary.errors.read + summary.errors.write
  for _, thread in ipairs(threads) do
    good, bad = good + thread:get("correct"), bad + thread:get("other")
  end
  print(("%d %d %d"):format(good, bad, summary.duration))
end
