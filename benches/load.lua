-- For wrk: posts BODY with HEADERS, counts the replies that are wrong, and prints the figures as JSON.
for name, value in os.getenv("HEADERS"):gmatch("([^:\n]+): ([^\r]+)") do wrk.headers[name] = value end

-- Calls within one session need ids of their own.
local before, after = os.getenv("BODY"):match('(.-"id":)1(.*)')
local id = 0

function request()
  id = id + 1
  return wrk.format("POST", nil, nil, before .. id .. after)
end

local threads = {}
wrong = 0

function setup(thread) table.insert(threads, thread) end

function response(status, _, body)
  if status ~= 200 or not body:find('"Result = 5"', 1, true) then wrong = wrong + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  print(string.format('{"calls":%d,"micros":%d,"failed":%d,"p50":%d,"p99":%d}',
    summary.requests, summary.duration, failed, latency:percentile(50), latency:percentile(99)))
end
