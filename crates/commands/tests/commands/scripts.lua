-- Each line is a script, which must get the same reply from both servers.

-- Results.
return {1, 2.9, -2.9, 'a', true, false, {}, {{}}, nil, 5}
return {1e30, -1e30, 0/0, 2^53, -0.0}
local t = {1, 2, 3, 4} t[2] = nil return t
return {type, coroutine.create(function() end), cjson.null}
return {{ok = 'a\r\nb'}, {err = 'X y'}, {ok = 1}, {err = 1}, {ok = 'a\0b'}, {err = '-x y\r\n'}}
return {{double = 1.5}, {double = 1/0}, {double = 3}, {double = 'x'}, {big_number = '1\r2'}}
return {{map = {a = 1}}, {set = {a = 1}}, {map = {}}, {map = 1}, {map = {[{1}] = {map = {b = false}}}}}
return {{verbatim_string = {format = 'md', string = 'a'}}, {verbatim_string = {format = 'txt'}}}
return setmetatable({}, {__index = function() error('looked') end})
redis.setresp(3) return {true, false}
return 1, 2

-- Commands.
redis.call('set', KEYS[1], 1) return {redis.call('incr', KEYS[1]), redis.call('mget', KEYS[1], '{k}none')}
return {redis.call('set', '{k}undeclared', 1), type(redis.call('get', '{k}none')), redis.call('ping').ok}
local o = {} for i, n in ipairs({0.1, 1e15, 1e17, 2^62, 2^63, 1e100, 1/0, -1/0, -1e-7, 1/3, 0 * -1}) do o[i] = redis.call('echo', n) end return o
redis.call('hset', '{k}h', 'a', 1) redis.setresp(3) return {redis.call('hgetall', '{k}h').map.a, redis.call('hgetall', '{k}h')}
redis.call('zadd', '{k}z', 1.5, 'a') redis.setresp(3) return {redis.call('zscore', '{k}z', 'a'), type(redis.call('get', '{k}none'))}
redis.call('sadd', '{k}s', 'a') redis.setresp(3) return {redis.call('smembers', '{k}s').set.a, redis.call('info', 'none')}
return {type(redis.call('blpop', '{k}none', 0)), redis.call('select', 0), redis.pcall('select', 1)}
local t = {} for i = 1, 7900 do t[i] = 'm' .. i end redis.call('del', '{k}l') return redis.call('rpush', '{k}l', unpack(t))
return #redis.call('lrange', '{k}l', 0, -1)
return redis.call()
return redis.pcall()
return redis.call('get', {})
return redis.call('get', nil)
return redis.call('nope')
return redis.call('get')
return redis.call('config', 'nope')
return redis.call('multi')
return redis.call('eval', 'return 1', 0)
return redis.call('mget', 'a', 'b')
return redis.call('lpush', '{k}h', 1)
return redis.pcall('lpush', '{k}h', 1).err
return {pcall(redis.call, 'lpush', '{k}h', 1)}
return {xpcall(function() redis.call('nope') end, function(e) return type(e) .. e.err end)}
return select(2, coroutine.resume(coroutine.create(function() redis.call('nope') end))).err
return coroutine.wrap(function() coroutine.yield(redis.call('echo', 'a')) end)()
coroutine.wrap(function() redis.call('nope') end)()

-- The rest of the redis library.
return {redis.error_reply('x'), redis.error_reply(''), redis.error_reply('-A b\r\n'), redis.error_reply(1), redis.error_reply()}
return {redis.status_reply('x'), redis.status_reply(1), redis.status_reply('a', 'b')}
return {redis.sha1hex(''), redis.sha1hex(12), redis.sha1hex({}), pcall(redis.sha1hex)}
return {select(2, pcall(redis.setresp)), select(2, pcall(redis.setresp, 4)), redis.setresp('2')}
return {select(2, pcall(redis.set_repl)), select(2, pcall(redis.set_repl, 4)), redis.set_repl(redis.REPL_ALL)}
return {select(2, pcall(redis.log, 1)), select(2, pcall(redis.log, 'a', 'b')), select(2, pcall(redis.log, 4, 'b')), redis.log(0, 'a', 1, {})}
return {redis.acl_check_cmd('get', 'a'), select(2, pcall(redis.acl_check_cmd, 'get')), select(2, pcall(redis.acl_check_cmd, 'x'))}
return {redis.replicate_commands(), redis.breakpoint(), redis.REDIS_VERSION_NUM, redis.LOG_WARNING, redis.REPL_REPLICA}
local o = {} for name in pairs(redis) do o[#o + 1] = name end table.sort(o) return o

-- Errors.
error()
error('a')
error('a', 0)
error(1.5)
error(true)
error({})
error({err = 'X y'})
error(redis.error_reply('MINE a'))
return {pcall(error, {err = 'X y'})}
return type(select(2, pcall(error, {1})))
return {pcall(function() error('a') end)}
return {pcall(function() return 1, 2 end)}
return {xpcall(function() return 1, 2 end, error)}
local a = nil + 1
local function f() return 1 + f() end f()
return 1 +
assert(false, 'no')
local a = string.find(nil)
local a = string.gsub('a', '(', '')
local a = unpack(nil)
table.insert(nil, 1)
table.insert({}, 1, 2, 3)
for _ in pairs(nil) do end
local a = coroutine.create(1)

-- The sandbox.
x = 1
return x
redis.call = 1
string.len = 1
cjson.encode = 1
_G.x = 1
getmetatable('').__index = 1
getmetatable('').__index.len = 1
rawset(_G, 'x', 1)
rawset(redis, 'call', 1)
setmetatable(_G, {})
table.insert(math, 1)
local o = {} for name in pairs(_G) do if name:sub(1, 2) ~= '__' then o[#o + 1] = name end end table.sort(o) return o
local o = {} for _, library in ipairs({os, string, table, math, coroutine, cjson, struct, bit}) do for name in pairs(library) do o[#o + 1] = name end end table.sort(o) return o
return {rawget(_G, 'x') == nil, type(rawget(_G, 'redis')), type(os.clock()), ('a'):rep(2), _VERSION}
return {type(next(redis)), type(next(_G))}
return {loadstring('return ARGV[1]')(), select(2, loadstring('x x')), select(2, loadstring('x x', '=name'))}
loadstring('x = 1')()
return select(2, loadstring(string.dump(function() end)))
local parts, i = {'return ', 1, '+2'}, 0 return load(function() i = i + 1 return parts[i] end)()
return {unpack({1, 2, 3}, 2)}
return {unpack({1, 2, 3}, '-1', 1), 5}
local a = unpack({}, 1, 1e9)
local a = unpack({1, 2, 3}, -2, 2147483647)
local a = unpack({1, 2, 3}, 0, 2147483647)
local t = {1} table.insert(t, 2) table.insert(t, 1, 0) table.insert(t, '4', 3) return t
return {('a.b'):find('.', 1, true), ('a1'):match('%d'), ('abc'):gsub('%w', '%0%0', 2), (''):rep(1e6)}
local n = 0 for word in ('a b c'):gmatch('%a') do n = n + 1 end return n
local long = ('ab '):rep(9999) return {select(2, long:gsub('(%a+)%s-', '%1')), long:find('(b)%s*$'), long:match('^(.-)b(.-)a', -9)}
local a = ('a'):rep(9999):find('a*a*[')
local t = {} for i = 1, 500 do t = {a = t} end return #cjson.encode(t)
math.randomseed(7) return {tostring(math.random()), math.random(1000), math.random(-5, 5000)}
math.randomseed(-1) return math.random(2^31 - 1)
local a = math.random(0)
local a = math.random(2, 1)
local a = math.random(1, 2, 3)

-- bit
return {bit.tobit(2^32 + 5), bit.tobit(-1.5), bit.tobit('7'), bit.tobit(2^31), bit.bnot(0), bit.bswap(0x12345678)}
return {bit.band(7, 3, 6), bit.bor(1, 2, 8), bit.bxor(1, 3), bit.band(-1)}
return {bit.lshift(1, 33), bit.rshift(-1, 1), bit.arshift(-8, 1), bit.rol(0x80000001, 1), bit.ror(1, -1)}
return {bit.tohex(255), bit.tohex(255, -4), bit.tohex(-1, 20), bit.tohex(1, 0), bit.tohex(65535, -2147483648)}
local a = bit.band()
local a = bit.band(1, {}, 'x')

-- cjson
return cjson.encode({1, 'a/\0\127\255"\n', true, cjson.null, {}, {a = {}}, {[1.5] = 1}, {[1] = 1, [4] = 2}})
return cjson.encode({2^53, 1e15, 99999999999999, 0.1, 1e-7, 0 * -1, 1/3})
return cjson.encode({a = 1, b = 2, c = 3, [1] = 4, d = {e = 5}})
return {cjson.encode(nil), cjson.encode('a'), cjson.encode({[0] = 1}), cjson.encode({[-1] = 1})}
local a = cjson.encode({[100] = 1})
local a = cjson.encode({[true] = 1})
local a = cjson.encode(0/0)
local a = cjson.encode(type)
local a = cjson.encode()
local t = {} t[1] = t local a = cjson.encode(t)
return cjson.encode(cjson.decode(' {"a": [1, -2.5e3, null, true], "b": "\\u00e9\\ud83d\\ude00\\n\\u0000", "c": {}} '))
local a = cjson.decode(string.rep('[', 2000))
return #cjson.decode(string.rep('[', 1000) .. string.rep(']', 1000))
local a = cjson.decode('a\0')
return cjson.encode(cjson.decode('[0x1f, -0X.8p1, 0x1.8P-1, 0x0p9999, +1, 007, 1., 1e2]'))
local a = cjson.decode({})
local j = cjson.new() return {j.encode_max_depth(1), j.decode_max_depth(1), cjson.encode_max_depth(), select(2, pcall(j.encode, {{}})), select(2, pcall(j.decode, '[[]]'))}
local j = cjson.new() return {{j.encode_sparse_array()}, {j.encode_sparse_array(true, 3)}, j.encode({[100] = 1})}
local j = cjson.new() j.encode_number_precision(3) return j.encode({1234, 123, 0.12345})
local j = cjson.new() return {j.encode_invalid_numbers('null'), j.encode(1/0), j.encode_invalid_numbers('on'), j.encode({1/0, -1/0})}
local j = cjson.new() j.decode_invalid_numbers(false) return {select(2, pcall(j.decode, '0x1')), select(2, pcall(j.decode, 'inf')), select(2, pcall(j.decode, '-01'))}
local j = cjson.new() j.decode_array_with_array_mt(true) return {j.encode(j.decode('[[], {}]')), next(getmetatable(j.decode('[]')))}
local a = cjson.encode_number_precision(20)
local a = cjson.encode_keep_buffer(1, 2)
local a = cjson.encode_keep_buffer('x')

-- cmsgpack
return cmsgpack.pack(0, 127, 128, 256, 65536, 2^32, -1, -33, -129, -32769, -2^31 - 1, 2^63, -2^63, 0.5, 0.1, 1/0, 0 * -1)
return cmsgpack.pack(nil, true, type, '', ('a'):rep(32), ('a'):rep(256), {}, {1, 2}, {a = 1}, {[2] = 1}, {[1.5] = 1})
local t = {} t[1] = t return cmsgpack.pack(t)
local t = {} for i = 1, 70000 do t[i] = i end return redis.sha1hex(cmsgpack.pack(cmsgpack.unpack(cmsgpack.pack(t))))
return cjson.encode({cmsgpack.unpack(cmsgpack.pack(1, -200, 2^40, 0.1, 'a', {a = {1, 2}}, false))})
return {{cmsgpack.unpack_one('\1\2')}, {cmsgpack.unpack_one('\1\2', 1)}, {cmsgpack.unpack_limit('\1\2\3', 2)}, {cmsgpack.unpack_limit('\1\2\3', 0, 1)}, {cmsgpack.unpack('')}}
return tostring(cmsgpack.unpack('\207\255\255\255\255\255\255\255\255'))
local a = cmsgpack.pack()
local a = cmsgpack.unpack('\193')
local a = cmsgpack.unpack('\196\1a')
local a = cmsgpack.unpack('\221\255\255\255\255')
local a = cmsgpack.unpack('\129\192\1')
local a = cmsgpack.unpack_one('a', 5)
local a = cmsgpack.unpack_limit('a', -1, -2)

-- struct
return struct.pack('>bBhHiIlLTi3 <hfdxsc2c0', -1, 255, -2, 2, -3, 3, -4, 2^63, 5, -6, 7, 0.5, 0.1, 'a', 'bcd', 'ef')
return {struct.pack('!bdbi2!2bd', 1, 2, 3, 4, 5, 6), struct.size('!bdbi2!2bdc3x'), struct.pack('>i12', -1)}
return {struct.unpack('>hBc0sxd', '\255\254\2abcd\0\0\64\8\0\0\0\0\0\0')}
return {struct.unpack('dLc0', struct.pack('dLc0', 5, 3, 'abc'))}
return {struct.unpack('B', 'abc', 3)}
local a = struct.unpack('B', 'abc', 4)
local a = struct.unpack('B', 'abc', -1)
local a = struct.unpack('B', 'abc', 0)
local a = struct.unpack('c0', 'a')
local a = struct.unpack('bc0', '\255a')
local a = struct.unpack('s', 'a')
local a = struct.pack('y')
local a = struct.pack('i40', 1)
local a = struct.pack('i99999999999', 1)
local a = struct.pack('!3')
local a = struct.pack('i')
local a = struct.pack('c3', 'a')
local a = struct.size('s')
local a = struct.size('c0')
