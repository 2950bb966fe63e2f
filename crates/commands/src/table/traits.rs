//! The words with which `COMMAND` describes a command. Each list is in the order of the reply.

use super::Command;

/// Declares an enum whose variants each have a name on the wire.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum $name {
            $($variant,)*
        }

        impl $name {
            pub(crate) const WORDS: &[(Self, &str)] = &[$((Self::$variant, $word),)*];

            pub(crate) fn word(self) -> &'static str {
                Self::WORDS[self as usize].1
            }
        }
    };
}

vocabulary! {
    /// A property of a command. `Fast` is Redis's promise to clients, and is apart from `Cost`.
    Flag {
        Write = "write",
        ReadOnly = "readonly",
        DenyOom = "denyoom",
        Admin = "admin",
        PubSub = "pubsub",
        NoScript = "noscript",
        Blocking = "blocking",
        Loading = "loading",
        Stale = "stale",
        SkipMonitor = "skip_monitor",
        SkipSlowlog = "skip_slowlog",
        Asking = "asking",
        Fast = "fast",
        NoAuth = "no_auth",
        NoMandatoryKeys = "no_mandatory_keys",
        NoAsyncLoading = "no_async_loading",
        NoMulti = "no_multi",
        AllowBusy = "allow_busy",
    }
}

vocabulary! {
    /// An ACL category.
    Category {
        Keyspace = "keyspace",
        Read = "read",
        Write = "write",
        Set = "set",
        SortedSet = "sortedset",
        List = "list",
        Hash = "hash",
        String = "string",
        Array = "array",
        Bitmap = "bitmap",
        HyperLogLog = "hyperloglog",
        Geo = "geo",
        Stream = "stream",
        PubSub = "pubsub",
        Admin = "admin",
        Fast = "fast",
        Slow = "slow",
        Blocking = "blocking",
        Dangerous = "dangerous",
        Connection = "connection",
        Transaction = "transaction",
        Scripting = "scripting",
    }
}

vocabulary! {
    /// Tells a cluster client where to send a command, and how to merge the replies.
    Tip {
        Unstable = "nondeterministic_output",
        Unordered = "nondeterministic_output_order",
        ToAllNodes = "request_policy:all_nodes",
        ToAllShards = "request_policy:all_shards",
        SplitBySlot = "request_policy:multi_shard",
        SpecialRequest = "request_policy:special",
        AllSucceed = "response_policy:all_succeeded",
        OneSucceeds = "response_policy:one_succeeded",
        AllTrue = "response_policy:agg_logical_and",
        Least = "response_policy:agg_min",
        Sum = "response_policy:agg_sum",
        SpecialResponse = "response_policy:special",
    }
}

vocabulary! {
    /// The chapter of the documentation that a command is in.
    Group {
        String = "string",
        Bitmap = "bitmap",
        HyperLogLog = "hyperloglog",
        List = "list",
        Set = "set",
        SortedSet = "sorted-set",
        Geo = "geo",
        Hash = "hash",
        Array = "array",
        Stream = "stream",
        Generic = "generic",
        Transactions = "transactions",
        Scripting = "scripting",
        PubSub = "pubsub",
        Connection = "connection",
        Server = "server",
        Cluster = "cluster",
    }
}

impl Group {
    /// Puts rows in this group, and in the ACL category that goes with it.
    pub(crate) const fn of<const N: usize>(self, mut rows: [Command; N]) -> [Command; N] {
        let mut index = 0;
        while index < N {
            let row = Command { group: self, ..rows[index] };
            rows[index] = match self {
                _ if !row.subcommands.is_empty() => row,
                Self::String => row.category(Category::String),
                Self::Bitmap => row.category(Category::Bitmap),
                Self::HyperLogLog => row.category(Category::HyperLogLog),
                Self::List => row.category(Category::List),
                Self::Set => row.category(Category::Set),
                Self::SortedSet => row.category(Category::SortedSet),
                Self::Geo => row.category(Category::Geo),
                Self::Hash => row.category(Category::Hash),
                Self::Array => row.category(Category::Array),
                Self::Stream => row.category(Category::Stream),
                Self::Generic => row.category(Category::Keyspace),
                Self::Transactions => row.category(Category::Transaction),
                Self::Scripting => row.category(Category::Scripting),
                Self::Connection => row.category(Category::Connection),
                Self::PubSub | Self::Server | Self::Cluster => row,
            };
            index += 1;
        }
        rows
    }
}
