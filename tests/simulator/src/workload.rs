//! What clients ask for. A new kind of command joins the runs as one row of [`WORKLOADS`].

use quorate_checker::Call;

/// Keys are replaced after this many values, which keeps each key's history quick to check.
const VALUES_FOR_EACH_GENERATION: u64 = 250;
const KEYS_OF_EACH_KIND: u8 = 3;
const DAY_MS: u64 = 86_400_000;

pub(crate) struct Workload {
    pub weight: u32,
    /// Gives requests to send in one write.
    pub draw: fn(&mut Source) -> Vec<Request>,
}

pub(crate) const WORKLOADS: &[Workload] = &[
    Workload { weight: 4, draw: register },
    Workload { weight: 2, draw: counter },
    Workload { weight: 2, draw: append },
    Workload { weight: 3, draw: pipeline },
    Workload { weight: 2, draw: pair },
    Workload { weight: 3, draw: large_value },
    Workload { weight: 2, draw: deadline },
];

pub(crate) struct Request {
    pub words: Vec<String>,
    /// What it does to each of its keys. The keys of one request always hold the same value.
    pub calls: Vec<(String, Call)>,
    /// Whether its keys may later vanish by themselves.
    pub expires: bool,
}

impl Request {
    pub fn new(key: &str, call: Call) -> Self {
        let words: &[&str] = match &call {
            Call::Get => &["GET", key],
            Call::Set(value) => &["SET", key, value],
            Call::Delete => &["DEL", key],
            Call::Increment(amount) => &["INCRBY", key, &amount.to_string()],
            Call::Append(suffix) => &["APPEND", key, suffix],
            Call::CompareAndSet { expected, value } => &["SET", key, value, "IFEQ", expected],
        };
        let words = words.iter().map(ToString::to_string).collect();
        Self { words, calls: vec![(key.to_owned(), call)], expires: false }
    }

    pub fn key(&self) -> &str {
        &self.calls[0].0
    }
}

/// Makes keys, and values that are never used twice.
pub(crate) struct Source {
    fragment_bytes: usize,
    values: u64,
    expiring_keys: u64,
}

impl Source {
    pub fn new(fragment_bytes: usize) -> Self {
        Self { fragment_bytes, values: 0, expiring_keys: 0 }
    }

    fn value(&mut self) -> String {
        self.values += 1;
        format!("v{};", self.values)
    }

    /// Keys of different kinds share slots, so that undoing one's write rebuilds the others.
    fn key(&self, kind: &str) -> String {
        let generation = self.values / VALUES_FOR_EACH_GENERATION;
        format!("{{{}}}{kind}{generation}", fastrand::u8(..KEYS_OF_EACH_KIND) + 1)
    }
}

fn write_or_read(key: &str, write: Call) -> Request {
    Request::new(key, if fastrand::u8(..3) == 0 { Call::Get } else { write })
}

fn register(source: &mut Source) -> Vec<Request> {
    let (key, value) = (source.key("register"), source.value());
    match fastrand::u8(..6) {
        0 => vec![Request::new(&key, Call::Delete)],
        1 => {
            let swap = Call::CompareAndSet { expected: value.clone(), value: source.value() };
            vec![write_or_read(&key, Call::Set(value)), Request::new(&key, swap)]
        }
        _ => vec![write_or_read(&key, Call::Set(value))],
    }
}

fn counter(source: &mut Source) -> Vec<Request> {
    vec![write_or_read(&source.key("counter"), Call::Increment(1))]
}

fn append(source: &mut Source) -> Vec<Request> {
    vec![write_or_read(&source.key("log"), Call::Append(source.value()))]
}

/// Mixes keys, and so groups, and often uses one key twice.
fn pipeline(source: &mut Source) -> Vec<Request> {
    let kinds = [register, counter, append, append];
    (0..fastrand::u8(2..8)).flat_map(|_| kinds[fastrand::usize(..kinds.len())](source)).collect()
}

fn pair(source: &mut Source) -> Vec<Request> {
    let (stem, value) = (source.key("pair"), source.value());
    let [left, right] = ["left", "right"].map(|side| format!("{stem}{side}"));
    let (words, call) = match fastrand::bool() {
        true => (vec!["MSET", &left, &value, &right, &value], Call::Set(value.clone())),
        false => (vec!["MGET", &left, &right], Call::Get),
    };
    let words = words.into_iter().map(str::to_owned).collect();
    vec![Request { words, calls: vec![(left, call.clone()), (right, call)], expires: false }]
}

/// Spans entries. The largest span so many that followers replay them on a worker.
fn large_value(source: &mut Source) -> Vec<Request> {
    let (key, value) = (source.key("large"), source.value());
    let fragments = if fastrand::u8(..6) == 0 { 6 } else { 2 };
    let bytes = fastrand::usize(source.fragment_bytes..fragments * source.fragment_bytes);
    vec![write_or_read(&key, Call::Set(value.repeat(bytes / value.len())))]
}

/// Sets a key once. It may vanish at any time, since clocks jump, but must never come back.
fn deadline(source: &mut Source) -> Vec<Request> {
    let key = |number: u64| format!("expiring{number}");
    if fastrand::u8(..3) > 0 {
        let recent = source.expiring_keys.saturating_sub(fastrand::u64(..3));
        return vec![Request::new(&key(recent), Call::Get)];
    }
    source.expiring_keys += 1;
    let mut request = Request::new(&key(source.expiring_keys), Call::Set(source.value()));
    request.expires = fastrand::u8(..4) > 0;
    let lifetime_ms = if request.expires { fastrand::u64(10..400) } else { DAY_MS };
    request.words.extend(["PX".to_owned(), lifetime_ms.to_string()]);
    vec![request]
}
