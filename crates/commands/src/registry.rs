//! What all nodes share and any client may change: settings, function libraries and topics.

use std::collections::BTreeMap;
use std::sync::Arc;

/// The most that the registry holds. Every change sends all of it to every node.
pub const MAX_REGISTRY_BYTES: usize = 4 << 20;

/// One version of the cluster's entries. Each family keeps its own under a prefix, such as `config/`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registry {
    /// Rises with every change.
    pub version: u64,
    /// The id of the node that holds this copy.
    pub node: u64,
    pub entries: BTreeMap<String, Arc<[u8]>>,
}

impl Registry {
    /// The entries under `prefix`, without it.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Arc<[u8]>)> {
        let entries = self.entries.range(prefix.to_owned()..);
        entries.map_while(move |(name, value)| Some((name.strip_prefix(prefix)?, value)))
    }

    pub fn byte_len(&self) -> usize {
        self.entries.iter().map(|(name, value)| name.len() + value.len()).sum()
    }
}
