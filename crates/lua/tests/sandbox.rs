//! The sandbox's limits, and what keeps scripts apart. The tests of `quorate-commands` compare the
//! rest with Redis.

use quorate_lua::{
    Call, Environment, Failure, Interpreter, Kind, LogLevel, Options, STACK_BYTES, Source,
};
use quorate_resp::{Reply, Request, Requests};

const OPTIONS: Options = Options {
    max_memory_bytes: 8 << 20,
    redis_version: "8.8.0",
    write_double: |value, text| text.extend(value.to_string().bytes()),
};

/// A table that has 2^100 paths to its bottom.
const MAZE: &str = "local t = {} for i = 1, 100 do t = {t, t} end";

/// Answers every command with its own arguments, and stops a script after some polls.
struct Echo {
    polls_left: u32,
}

impl Environment for Echo {
    fn call(&mut self, request: Request, reply: &mut Reply) {
        reply.array(request.len());
        request.iter().for_each(|argument| reply.bulk(argument));
    }

    fn may_call(&mut self, _: Request) -> Result<bool, String> {
        Ok(true)
    }

    fn log(&mut self, _: LogLevel, _: &str) {}

    fn should_stop(&mut self) -> bool {
        // Only once, to show that a stop is remembered.
        self.polls_left = self.polls_left.wrapping_sub(1);
        self.polls_left == 0
    }
}

struct Bench {
    interpreter: Interpreter,
    next_id: u64,
}

impl Bench {
    fn new() -> Self {
        Self { interpreter: Interpreter::new(Kind::Script, OPTIONS), next_id: 0 }
    }

    fn run_for(&mut self, polls_left: u32, code: &str) -> Result<String, Failure> {
        self.next_id += 1;
        let (mut requests, mut reply) = (Requests::default(), Reply::default());
        requests.push(["EVAL"]);
        let call = Call { request: requests.get(0), first_key: 1, key_count: 0 };
        let source = Source { id: self.next_id, code: code.as_bytes() };
        std::thread::scope(|scope| {
            let run =
                || self.interpreter.run_script(source, call, &mut Echo { polls_left }, &mut reply);
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            thread.spawn_scoped(scope, run).unwrap().join().unwrap()
        })?;
        Ok(String::from_utf8_lossy(reply.bytes()).replace("\r\n", " ").trim_end().into())
    }

    fn run(&mut self, code: &str) -> String {
        match self.run_for(u32::MAX, code) {
            Ok(text) | Err(Failure::Raised { message: text, .. }) => text,
            Err(failure) => panic!("{code}: {failure:?}"),
        }
    }
}

#[test]
fn nothing_keeps_a_stopped_script_going() {
    let spin = "local function spin() while true do end end";
    for code in [
        "spin()",
        "while true do pcall(spin) end",
        "while true do xpcall(spin, spin) end",
        "while true do xpcall(error, spin) end",
        "while true do coroutine.resume(coroutine.create(spin)) end",
        "while true do pcall(coroutine.wrap(spin)) end",
        "while true do load(spin) end",
        "while true do pcall(redis.pcall, 'ping') end",
        "table.sort({1, 2}, function() while true do pcall(spin) end end)",
        "local function f(n) if n > 0 then coroutine.wrap(f)(n - 1) coroutine.wrap(f)(n - 1) end end f(99)",
        "string.find(('a'):rep(99), ('a*'):rep(20) .. 'b')",
        "string.match(1111111111111, ('1-'):rep(99) .. 'b')",
        "string.gsub(('a'):rep(40), ('a?'):rep(40) .. 'b', '')",
        "string.gmatch(('('):rep(1e6), '%b()')()",
        "string.find(('a'):rep(1e6), ('a'):rep(5e5) .. 'b', 1, true)",
        &format!("{MAZE} return t"),
        &format!("{MAZE} while true do pcall(cjson.encode, t) end"),
        "local t = {} for i = 1, 9 do t[i] = t end while true do pcall(cmsgpack.pack, t) end",
    ] {
        let mut bench = Bench::new();
        assert_eq!(bench.run_for(20, &format!("{spin} {code}")), Err(Failure::Stopped), "{code}");
        assert!(!bench.interpreter.is_worth_keeping());
    }
}

#[test]
fn memory_is_bounded_however_it_is_taken() {
    let mut bench = Bench::new();
    let big = "local big = ('x'):rep(2^20)";
    for code in [
        "local s = 'x' while true do s = s .. s end",
        "local t = {} while true do t[#t + 1] = {} end",
        "local a = big:rep(2^20)",
        "local last = false while true do local r = redis.call('a') r[1] = last last = r end",
        "redis.call(big, big, big .. 1, big .. 2, big .. 3, big .. 4, big .. 5, big .. 6)",
        "local t = big for i = 1, 100 do t = {t, t} end cjson.encode(t)",
        "local t = {big} for i = 2, 9 do t[i] = t end cmsgpack.pack(t)",
        "local t = {} for i = 1, 99 do t[i] = big end struct.pack(('s'):rep(99), unpack(t))",
        "cjson.decode('[' .. ('{},'):rep(2^18) .. '1]')",
    ] {
        let reply = bench.run(&format!("{big} {code}"));
        assert!(reply.ends_with("not enough memory"), "{code}: {reply}");
        assert!(bench.interpreter.is_worth_keeping(), "{code}");
        assert_eq!(bench.run("return 1"), ":1");
    }
}

#[test]
fn depth_and_width_are_bounded() {
    let mut bench = Bench::new();
    let deepest = "local function at(n) if n == 0 then return work() end local result \
                   string.gsub('a', 'a', function() result = at(n - 1) end) return result end \
                   return at(180)";
    for (work, expected) in [
        ("return string.find(('a'):rep(1000), ('a?'):rep(1000))", ":1"),
        ("return string.find(('a'):rep(1e5), ('a?'):rep(1e5))", "pattern too complex"),
        ("return string.match(('a'):rep(1e5), ('a-'):rep(1e5))", "pattern too complex"),
        ("return string.gsub(('a'):rep(1e5), ('a?'):rep(1e5), '')", "pattern too complex"),
        ("return string.gmatch(('a'):rep(1e5), ('a?'):rep(1e5))()", "pattern too complex"),
        ("local t = {} t[1] = t return t", "-ERR reached lua stack limit"),
        ("local t = {} t.a = t cjson.encode_max_depth(1e9) cjson.encode(t)", "nesting (1001)"),
        ("cjson.decode_max_depth(1e9) cjson.decode(('{\"a\":'):rep(1e4))", "structures (1001)"),
        ("cmsgpack.unpack(('\\145'):rep(1e5))", "stack overflow"),
        ("cmsgpack.unpack(('\\1'):rep(1e5))", "stack overflow"),
        ("struct.unpack(('c1'):rep(1e5), ('a'):rep(1e5))", "stack overflow"),
        ("local function f() string.gsub('a', 'a', f) end f()", "stack overflow"),
        ("return select(2, loadstring(('('):rep(1e5)))", "too many syntax levels"),
        ("unpack({}, -2^31, 2^31 - 1)", "too many results"),
        ("unpack({}, 2^32, 2^32 + 2^31 - 1)", "too many results"),
        ("unpack({}, 2^32 + 2^31, 5)", "too many results"),
        ("table.insert({}, -2^31, 1)", "out of bounds"),
        (
            "local function f(...) redis.call(...) f('a', ...) end \
             f(unpack(cjson.decode('[' .. ('\"a\",'):rep(7980) .. '1]')))",
            "stack overflow",
        ),
    ] {
        let reply = bench.run(&format!("local function work() {work} end {deepest}"));
        assert!(reply.contains(expected), "{work}: {reply}");
    }
}

#[test]
fn a_script_leaves_nothing_for_the_next() {
    let mut bench = Bench::new();
    bench.run("redis.setresp(3) cjson.encode_max_depth(1) KEYS.x = 1 collectgarbage('stop')");
    assert_eq!(bench.run("return {false, cjson.encode({{1}}), KEYS.x}"), "*2 $-1 $5 [[1]]");
    assert_eq!(bench.run("for i = 1, 300 do local s = ('x'):rep(1e5) .. i end return 1"), ":1");

    let draw = "return math.random(2^31 - 1)";
    let mut draw_after_seed = || bench.run("math.randomseed(1)") + &bench.run(draw);
    assert_ne!(draw_after_seed(), draw_after_seed());

    // Every table that a script can reach from the globals refuses changes.
    let explore = "
        local seen, changed = {[KEYS] = true, [ARGV] = true}, 0
        local function visit(t)
          if type(t) ~= 'table' or seen[t] then return end
          seen[t] = true
          for _, change in ipairs({rawset, table.insert, function(t) t.x = 1 end}) do
            if pcall(change, t, 1, 1) then changed = changed + 1 end
          end
          visit(getmetatable(t))
          visit(select(2, pairs(t)))
          for _, value in pairs(t) do visit(value) end
        end
        visit(_G)
        visit(getmetatable(''))
        return {changed, seen[string] and seen[redis]}";
    assert_eq!(bench.run(explore), "*2 :0 :1");
}

#[test]
fn bytecode_is_never_loaded() {
    let mut bench = Bench::new();
    let read_once = "local code = string.dump(function() end) \
                     return select(2, load(function() local piece = code code = nil return piece end))";
    assert!(bench.run(read_once).contains("unexpected symbol"));
    assert!(matches!(bench.run_for(9, "\x1bLuaQ"), Err(Failure::Syntax(_))));
}
