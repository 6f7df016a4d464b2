-- For wrk: sends the requests of a file in turn, and ends with one line of JSON.
-- Arguments: the file, whose lines are "PATH" or "PATH BODY", and text that every answer must hold.

local requests, sent, threads = {}, 0, {}
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  for line in io.lines(args[1]) do
    local path, body = line:match("^(%S+) ?(.*)$")
    if body == "" then
      table.insert(requests, wrk.format("GET", path))
    else
      table.insert(requests, wrk.format("POST", path, nil, body))
    end
  end
  -- Defined only when wanted, since wrk then copies every body.
  if args[2] then
    response = function(_, _, body)
      if not body:find(args[2], 1, true) then wrong = wrong + 1 end
    end
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do broken = broken + thread:get("wrong") end
  print(string.format(
    '{"requests": %d, "seconds": %f, "refused": %d, "broken": %d, "p50": %f, "p99": %f}',
    summary.requests, summary.duration / 1e6, errors.status, broken,
    latency:percentile(50) / 1e6, latency:percentile(99) / 1e6))
end
