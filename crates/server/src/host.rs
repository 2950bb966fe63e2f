//! What commands such as `INFO` and `CLUSTER SLOTS` learn about the server.

use std::time::Duration;

use quorate_commands::{Client, Host, Statistics, Topology, TopologyNode};

use crate::Server;

impl Host for Server {
    fn now(&self) -> Duration {
        self.node.platform.world.now()
    }

    fn topology(&self) -> Topology {
        let Some(view) = self.node.view() else { return Topology::default() };
        // Terms and epochs never fall, and one rises whenever a node's slots change.
        let epoch =
            view.groups.iter().map(|group| group.term).sum::<u64>() + self.node.slot_epoch();
        let nodes = view.members.into_iter().map(|member| {
            let led = view.groups.iter().filter(|group| group.shown_leader == member.id);
            let slots = led.flat_map(|group| &group.slots);
            let (host, port) = split_address(&member.addresses.client);
            TopologyNode {
                id: member.name,
                host,
                port,
                peer_port: split_address(&member.addresses.peer).1,
                myself: Some(member.id) == self.node.id(),
                reachable: member.is_reachable,
                epoch,
                slots: slots
                    .map(|(first, last)| first.index() as u16..=last.index() as u16)
                    .collect(),
            }
        });
        let mut groups = view.groups.iter().filter(|group| !group.slots.is_empty());
        let ok = groups.all(|group| group.has_majority && group.term > 0);
        Topology { nodes: nodes.collect(), ok }
    }

    fn registry(&self) -> std::sync::Arc<quorate_commands::Registry> {
        self.latest_registry()
    }

    fn peer_address(&self) -> String {
        self.node.settings.addresses.peer.clone()
    }

    fn requires_password(&self) -> bool {
        self.password_digest.is_some()
    }

    fn password_matches(&self, password: &[u8]) -> bool {
        self.accepts_password(password)
    }

    fn clients(&self) -> Vec<Client> {
        self.clients.describe(None, &self.node.settings.addresses.client)
    }

    fn client(&self, id: u64) -> Option<Client> {
        self.clients.describe(Some(id), &self.node.settings.addresses.client).pop()
    }

    fn statistics(&self) -> Statistics {
        self.figures()
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        vec![
            ("port", split_address(&self.node.settings.addresses.client).1.to_string()),
            ("maxclients", self.clients.max.to_string()),
            ("maxmemory", self.own_memory_limit_bytes().unwrap_or(0).to_string()),
        ]
    }

    fn synced_copies(&self) -> usize {
        self.node
            .replicas()
            .map(|replica| replica.voters().len())
            .filter(|voters| *voters > 0)
            .map(|voters| voters / 2 + 1)
            .min()
            .unwrap_or(1)
    }
}

/// Redis gives clients an IPv6 host without its brackets.
pub(crate) fn split_address(address: &str) -> (String, u16) {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    (host.trim_matches(['[', ']']).to_owned(), port.parse().unwrap_or(0))
}
