//! The table of settings, and the values of those that have an effect.

use std::time::Duration;

use quorate_keyspace::{Policy, Ranking};

use super::form::Form::{self, *};
use super::form::Value;
use crate::{Notifications, Registry};

/// Where the registry holds what `CONFIG SET` was given.
pub(super) const PREFIX: &str = "config/";

/// The settings in force. `Default` is all zeros: [`Config::of`] gives the true defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// `None` turns the slow log off.
    pub slowlog_log_slower_than: Option<Duration>,
    pub slowlog_max_len: usize,
    pub slowlog_entry_max_argc: usize,
    pub slowlog_entry_max_string_len: usize,
    /// 0 sets no limit.
    pub tracking_table_max_keys: usize,
    pub busy_reply_threshold: Duration,
    /// `None` leaves each node its own limit.
    pub maxmemory_bytes: Option<u64>,
    pub eviction: Policy,
    /// How long a client may be idle.
    pub timeout: Option<Duration>,
    pub notifications: Notifications,
}

impl Config {
    pub fn of(registry: &Registry) -> Self {
        let mut config = Self::default();
        for setting in SETTINGS {
            if let Some(apply) = setting.apply {
                apply(&mut config, &setting.value(registry));
            }
        }
        config
    }

    /// The value of `maxmemory-policy`.
    pub(crate) fn policy_name(&self) -> &'static str {
        let policy = (self.eviction.ranking, self.eviction.is_volatile_only);
        POLICY_NAMES[POLICIES.iter().position(|&it| it == policy).expect("the table has them all")]
    }
}

pub(super) struct Setting {
    /// The first is the one that it is stored under.
    pub(super) names: &'static [&'static str],
    pub(super) form: Form,
    default: &'static str,
    /// `None` for a setting that only reads back.
    apply: Option<fn(&mut Config, &Value)>,
}

impl Setting {
    pub(super) fn named(name: &[u8]) -> Option<&'static Self> {
        let is_named = |it: &&str| name.eq_ignore_ascii_case(it.as_bytes());
        SETTINGS.iter().find(|setting| setting.names.iter().any(is_named))
    }

    pub(super) fn entry_name(&self) -> String {
        format!("{PREFIX}{}", self.names[0])
    }

    /// What `CONFIG SET` last gave it, unless another release stored what this one cannot read.
    pub(super) fn stored(&self, registry: &Registry) -> Option<Value> {
        self.form.parse(registry.entries.get(&self.entry_name())?).ok()
    }

    pub(super) fn value(&self, registry: &Registry) -> Value {
        let default = || Value { text: self.default.to_owned(), number: 0 };
        let parsed =
            self.stored(registry).or_else(|| self.form.parse(self.default.as_bytes()).ok());
        parsed.unwrap_or_else(default)
    }
}

const fn live(
    names: &'static [&'static str],
    form: Form,
    default: &'static str,
    apply: fn(&mut Config, &Value),
) -> Setting {
    Setting { names, form, default, apply: Some(apply) }
}

/// Tunes something that only Redis has.
const fn inert(names: &'static [&'static str], form: Form, default: &'static str) -> Setting {
    Setting { names, form, default, apply: None }
}

const fn fixed(names: &'static [&'static str], value: &'static str) -> Setting {
    inert(names, Fixed(value), value)
}

const INT: i64 = i32::MAX as i64;
const COUNT: Form = Integer(0, i64::MAX);
const SIZE: Form = Bytes(i64::MAX as u64);

#[rustfmt::skip]
const POLICY_NAMES: [&str; 10] = [
    "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl", "volatile-lrm",
    "allkeys-lru", "allkeys-lfu", "allkeys-random", "allkeys-lrm", "noeviction",
];

/// For each name, the ranking and whether only keys with a deadline may go.
const POLICIES: [(Option<Ranking>, bool); 10] = {
    use Ranking::*;
    [
        (Some(LeastRecentlyUsed), true),
        (Some(LeastFrequentlyUsed), true),
        (Some(Random), true),
        (Some(NearestDeadline), true),
        (Some(LeastRecentlyModified), true),
        (Some(LeastRecentlyUsed), false),
        (Some(LeastFrequentlyUsed), false),
        (Some(Random), false),
        (Some(LeastRecentlyModified), false),
        (None, false),
    ]
};

fn above_zero(value: &Value) -> Option<u64> {
    (value.number > 0).then_some(value.number as u64)
}

#[rustfmt::skip]
pub(super) const SETTINGS: &[Setting] = &[
    live(&["slowlog-log-slower-than"], Integer(-1, i64::MAX), "10000", |config, value| {
        config.slowlog_log_slower_than = value.number.try_into().ok().map(Duration::from_micros);
    }),
    live(&["slowlog-max-len"], COUNT, "128",
        |config, value| config.slowlog_max_len = value.number as usize),
    live(&["slowlog-entry-max-argc"], Integer(2, INT), "32",
        |config, value| config.slowlog_entry_max_argc = value.number as usize),
    live(&["slowlog-entry-max-string-len"], Integer(1, i64::MAX), "128",
        |config, value| config.slowlog_entry_max_string_len = value.number as usize),
    live(&["tracking-table-max-keys"], COUNT, "1000000",
        |config, value| config.tracking_table_max_keys = value.number as usize),
    live(&["busy-reply-threshold", "lua-time-limit"], COUNT, "5000",
        |config, value| config.busy_reply_threshold = Duration::from_millis(value.number as u64)),
    live(&["notify-keyspace-events"], EventLetters, "",
        |config, value| config.notifications = Notifications(value.number as u32)),
    live(&["timeout"], Integer(0, INT), "0",
        |config, value| config.timeout = above_zero(value).map(Duration::from_secs)),
    live(&["maxmemory"], Bytes(u64::MAX), "0",
        |config, value| config.maxmemory_bytes = above_zero(value)),
    live(&["maxmemory-policy"], OneOf(&POLICY_NAMES), "noeviction", |config, value| {
        let eviction = &mut config.eviction;
        (eviction.ranking, eviction.is_volatile_only) = POLICIES[value.number as usize];
    }),
    live(&["maxmemory-samples"], Integer(1, 64), "5",
        |config, value| config.eviction.samples = value.number as u32),
    live(&["lfu-log-factor"], Integer(0, INT), "10",
        |config, value| config.eviction.lfu_log_factor = value.number as u32),
    live(&["lfu-decay-time"], Integer(0, INT), "1",
        |config, value| config.eviction.lfu_decay_minutes = value.number as u32),

    inert(&["hash-max-listpack-entries", "hash-max-ziplist-entries"], COUNT, "512"),
    inert(&["hash-max-listpack-value", "hash-max-ziplist-value"], SIZE, "64"),
    inert(&["zset-max-listpack-entries", "zset-max-ziplist-entries"], COUNT, "128"),
    inert(&["zset-max-listpack-value", "zset-max-ziplist-value"], SIZE, "64"),
    inert(&["set-max-intset-entries"], COUNT, "512"),
    inert(&["set-max-listpack-entries"], COUNT, "128"),
    inert(&["set-max-listpack-value"], COUNT, "64"),
    inert(&["list-max-listpack-size", "list-max-ziplist-size"], Integer(-INT - 1, INT), "-2"),
    inert(&["list-compress-depth"], Integer(0, INT), "0"),
    inert(&["hll-sparse-max-bytes"], SIZE, "3000"),
    fixed(&["stream-idmp-duration"], "100"),
    fixed(&["stream-idmp-maxsize"], "100"),
    inert(&["stream-node-max-bytes"], SIZE, "4096"),
    inert(&["stream-node-max-entries"], COUNT, "100"),
    inert(&["array-slice-size"], Integer(256, 65_536), "4096"),
    inert(&["array-sparse-kmax"], Integer(0, 256), "10"),
    inert(&["array-sparse-kmin"], Integer(0, 256), "5"),
    inert(&["lazyfree-lazy-eviction"], YesOrNo, "no"),
    inert(&["lazyfree-lazy-expire"], YesOrNo, "no"),
    inert(&["lazyfree-lazy-server-del"], YesOrNo, "no"),
    inert(&["lazyfree-lazy-user-del"], YesOrNo, "no"),
    inert(&["lazyfree-lazy-user-flush"], YesOrNo, "no"),
    inert(&["replica-lazy-flush", "slave-lazy-flush"], YesOrNo, "no"),
    inert(&["activerehashing"], YesOrNo, "yes"),
    inert(&["active-expire-effort"], Integer(1, 10), "1"),
    inert(&["maxmemory-eviction-tenacity"], Integer(0, 100), "10"),
    inert(&["rdbcompression"], YesOrNo, "yes"),

    fixed(&["activedefrag"], "no"),
    fixed(&["appendfsync"], "always"),
    fixed(&["appendonly"], "yes"),
    fixed(&["cluster-require-full-coverage"], "no"),
    fixed(&["latency-monitor-threshold"], "0"),
    fixed(&["maxmemory-clients"], "0"),
    fixed(&["proto-max-bulk-len"], "536870912"),
    fixed(&["replica-read-only", "slave-read-only"], "yes"),
    fixed(&["save"], ""),

    inert(&["cluster-enabled"], Immutable, "yes"),
    inert(&["databases"], Immutable, "1"),
    inert(&["io-threads"], Immutable, "1"),
    inert(&["maxclients"], Immutable, ""),
    inert(&["port"], Immutable, ""),
];
