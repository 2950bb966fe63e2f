//! The catalog's entries, as commands see them.

use std::sync::Arc;

use quorate_commands::Registry;

use crate::Server;

impl Server {
    /// It is empty, and at version 0, until the node belongs to a cluster.
    pub(crate) fn latest_registry(&self) -> Arc<Registry> {
        let mut registry = self.registry.lock();
        if let Some(catalog) = self.node.catalog().filter(|it| it.version != registry.version)
            && let Some(node) = self.node.id()
        {
            let (version, entries) = (catalog.version, catalog.entries.clone());
            *registry = Arc::new(Registry { version, node: node.0.into(), entries });
        }
        registry.clone()
    }
}
