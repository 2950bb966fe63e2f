-- Builds the globals that scripts see, and gives the functions that start a script.
--
-- Lua 5.1 has no read-only tables, so a shared table is shown through an empty stand-in, and every
-- function that would get around its metatable is guarded. The guards call the real functions by
-- their own names, which Lua's error messages then repeat.

local native, globals, redis_while_loading = ...

local error, next, select, tonumber, tostring, type = error, next, select, tonumber, tostring, type
local pairs, rawget, rawset, setmetatable, unpack = pairs, rawget, rawset, setmetatable, unpack
local collectgarbage, pcall, xpcall = collectgarbage, pcall, xpcall
local concat, insert = table.concat, table.insert
local create, resume, wrap = coroutine.create, coroutine.resume, coroutine.wrap
local find, gmatch, gsub = string.find, string.gmatch, string.gsub
local match, rep = string.match, string.rep
local compile, poll, record, recover = native.compile, native.poll, native.record, native.recover
local rehearse = native.rehearse

local READ_ONLY = "Attempt to modify a readonly table"
-- A search that is sure to take fewer steps needs no rehearsal.
local QUICK_SEARCH_STEPS = 1e7
local MAX_REMEMBERED_PATTERNS, MAX_REMEMBERED_PATTERN_BYTES = 256, 256
local MAX_UNPACKED = 8000
local INT_LIMIT = 2 ^ 31

-- Read-only tables.

local contents_of = {}

local function refuse_change()
  error(READ_ONLY, 2)
end

local function read_only(contents)
  local guard = { __index = contents, __newindex = refuse_change, __metatable = false }
  local stand_in = setmetatable({}, guard)
  contents_of[stand_in] = contents
  return stand_in, guard
end

local function refuse_missing(_, name)
  error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
end

local function strict(contents)
  return setmetatable(contents, { __index = refuse_missing })
end

local environment, environment_guard = read_only(globals)

function globals.next(t, key)
  return next(contents_of[t] or t, key)
end

function globals.rawget(t, key)
  return rawget(contents_of[t] or t, key)
end

function globals.rawset(t, ...)
  if contents_of[t] then error(READ_ONLY, 0) end
  return rawset(t, ...)
end

function globals.setmetatable(t, ...)
  if contents_of[t] then error(READ_ONLY, 0) end
  return setmetatable(t, ...)
end

function globals.pairs(t)
  if contents_of[t] then return globals.next, t, nil end
  return pairs(t)
end

-- Functions of Lua's that trust their arguments too far.

function table.insert(t, ...)
  if contents_of[t] then error(READ_ONLY, 0) end
  local position, value = ...
  if value ~= nil or select("#", ...) == 2 then
    -- Lua would move every element from here up, in one step that nothing can stop.
    position = tonumber(position)
    if position and not (position > -MAX_UNPACKED and position < INT_LIMIT) then
      error("bad argument #2 to 'insert' (position out of bounds)", 2)
    end
  end
  return insert(t, ...)
end

function globals.unpack(t, first, last)
  if first ~= nil and type(t) == "table" then
    -- Lua's own check of this overflows.
    local from, to = tonumber(first) or 1, tonumber(last) or #t
    local fits = from > -INT_LIMIT and from < INT_LIMIT and to > -INT_LIMIT and to < INT_LIMIT - 1
    if not (fits and to - from < MAX_UNPACKED) then
      error("too many results to unpack", 2)
    end
  end
  return unpack(t, first, last)
end

-- For each recent pattern, the longest text in which it is sure to be searched quickly.
local quick_lengths, remembered = {}, 0

local function quick_length(pattern)
  if type(pattern) ~= "string" or #pattern > MAX_REMEMBERED_PATTERN_BYTES then return -1 end
  if remembered == MAX_REMEMBERED_PATTERNS then quick_lengths, remembered = {}, 0 end
  -- The start, and each of these, may try every length of the text.
  local _, operators = gsub(pattern, "[-?*+]", "")
  local _, scans = gsub(pattern, "%%[b%d]", "")
  local length = (QUICK_SEARCH_STEPS / (#pattern + 1)) ^ (1 / (1 + operators + scans)) - 2
  quick_lengths[pattern], remembered = length, remembered + 1
  return length
end

local function may_take_long(text, pattern)
  if type(text) == "number" then text = tostring(text) end
  return type(text) == "string" and #text > (quick_lengths[pattern] or quick_length(pattern))
    and type(pattern) == "string"
end

function string.find(text, pattern, start, is_plain)
  if may_take_long(text, pattern) then
    rehearse(is_plain and "plain" or "find", text, pattern, start, 1)
  end
  return find(text, pattern, start, is_plain)
end

function string.match(text, pattern, start)
  if may_take_long(text, pattern) then rehearse("match", text, pattern, start, 1) end
  return match(text, pattern, start)
end

function string.gmatch(text, pattern)
  if may_take_long(text, pattern) then rehearse("gmatch", text, pattern) end
  return gmatch(text, pattern)
end
string.gfind = string.gmatch

function string.gsub(text, pattern, replacement, count)
  if may_take_long(text, pattern) then rehearse("gsub", text, pattern, 1, count) end
  return gsub(text, pattern, replacement, count)
end

function string.rep(text, count)
  if text == "" and tonumber(count) then return "" end
  return rep(text, count)
end

-- Whatever catches an error. `recover` raises it again if the script must stop.

local function after_pcall(succeeded, ...)
  if succeeded then return true, ... end
  local problem = recover((...))
  local text = type(problem) == "table" and rawget(problem, "err")
  if type(text) == "string" or type(text) == "number" then return false, text end
  return false, problem
end

function globals.pcall(...)
  return after_pcall(pcall(...))
end

local function after_catch(succeeded, ...)
  if succeeded then return true, ... end
  return false, recover((...))
end

function globals.xpcall(body, handler)
  return after_catch(xpcall(body, function(problem)
    -- After a stop this runs inside the hook, where nothing could interrupt the script's handler.
    local may_go_on, shown_problem = pcall(recover, problem, true)
    if may_go_on then return handler(shown_problem) end
  end))
end

function coroutine.resume(...)
  return after_catch(resume(...))
end

-- A new coroutine counts its instructions from zero, so short ones would never reach the hook.
function coroutine.create(body)
  poll()
  return create(body)
end

function coroutine.wrap(body)
  poll()
  return wrap(body)
end

-- Loading code: only text, and only into the sandbox.

function globals.loadstring(text, name)
  return compile(text, name, environment)
end

function globals.load(read, name)
  if type(read) ~= "function" then
    error("bad argument #1 to 'load' (function expected, got " .. type(read) .. ")", 2)
  end
  local pieces = {}
  repeat
    local succeeded, piece = after_catch(pcall(read))
    if not succeeded then return nil, piece end
    if piece ~= nil and type(piece) ~= "string" and type(piece) ~= "number" then
      return nil, "reader function must return a string"
    end
    pieces[#pieces + 1] = piece
  until piece == nil or piece == ""
  return compile(concat(pieces), name or "=(load)", environment)
end

local has_tuned_collector = false

function globals.collectgarbage(option, amount)
  has_tuned_collector = true
  return collectgarbage(option, amount)
end

-- The globals themselves.

for name in gmatch("assert error gcinfo getmetatable ipairs rawequal select tonumber tostring \
    type _VERSION coroutine math string table", "%S+") do
  globals[name] = _G[name]
end
globals.os = { clock = os.clock }
for name, value in pairs(globals) do
  if type(value) == "table" then globals[name] = read_only(value) end
end
globals._G = environment
strict(globals)
getmetatable("").__metatable = read_only({ __index = globals.string })

local globals_while_loading = strict({ redis = read_only(strict(redis_while_loading)) })

-- Starting a script. Each gives whether it succeeded, and its result or its error.

local function finish(succeeded, result)
  if has_tuned_collector then
    has_tuned_collector = false
    collectgarbage("restart")
    collectgarbage("setpause", 200)
    collectgarbage("setstepmul", 200)
  end
  return succeeded, result
end

local function run_script(body, keys, arguments)
  globals.KEYS, globals.ARGV = keys, arguments
  local succeeded, result = xpcall(body, record)
  globals.KEYS, globals.ARGV = false, false
  return finish(succeeded, result)
end

local function run_function(body, keys, arguments)
  environment_guard.__index = globals
  return finish(xpcall(function() return body(keys, arguments) end, record))
end

local function run_library(body)
  environment_guard.__index = globals_while_loading
  return xpcall(body, record)
end

return environment, run_script, run_function, run_library
