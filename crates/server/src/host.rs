//! What commands such as `INFO` and `CLUSTER SLOTS` learn about the server.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};
use quorate_cluster::CATALOG;
use quorate_commands::{Client, Host, Statistics, Topology, TopologyNode};
use quorate_replication::Replica;

use crate::Server;

impl Host for Server {
    fn now(&self) -> Duration {
        self.node.platform.world.now()
    }

    fn topology(&self) -> Topology {
        let Some(view) = self.node.view() else { return Topology::default() };
        // Terms never fall, and one rises whenever a node's slots change.
        let epoch = view.groups.iter().map(|group| group.term).sum();
        let nodes = view.members.into_iter().map(|member| {
            let led = view.groups.iter().filter(|group| group.shown_leader == member.id);
            let slots = led.flat_map(|group| &group.placement.slots);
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
        let ok = view.groups.iter().all(|group| group.has_majority && group.term > 0);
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
        let led =
            || self.node.replicas().filter(|it| it.group() != CATALOG && it.serving().is_some());
        let data_bytes: u64 = self.node.replicas().map(|replica| replica.summary().bytes).sum();
        let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process may ask about itself");
        let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds() as u64);
        let log_bytes = self.node.environment().map_or(0, |env| env.wal.size_bytes());
        Statistics {
            process_id: std::process::id(),
            port: split_address(&self.node.settings.addresses.client).1,
            uptime: self.started_at.elapsed(),
            connected_clients: self.clients.count() as u64,
            max_clients: self.clients.max as u64,
            connections_received: self.clients.received.load(Relaxed),
            connections_rejected: self.clients.rejected.load(Relaxed),
            commands_processed: self.commands_processed.load(Relaxed),
            used_memory_bytes: data_bytes + self.clients.buffer_bytes() as u64,
            resident_bytes: memory_stats::memory_stats()
                .map_or(0, |stats| stats.physical_mem as u64),
            user_cpu: duration(usage.user_time()),
            system_cpu: duration(usage.system_time()),
            keys: led().map(|replica| replica.summary().keys).sum(),
            expiring_keys: led().map(|replica| replica.summary().expiring_keys).sum(),
            extra: vec![
                ("groups_led", led().count().to_string()),
                ("log_bytes", log_bytes.to_string()),
                ("disk_full", u8::from(self.node.is_disk_full()).to_string()),
            ],
        }
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let port = split_address(&self.node.settings.addresses.client).1;
        vec![("port", port.to_string()), ("maxclients", self.clients.max.to_string())]
    }

    fn synced_copies(&self) -> usize {
        self.node
            .replicas()
            .map(Replica::voters)
            .map(|voters| voters.len() / 2 + 1)
            .min()
            .unwrap_or(1)
    }
}

/// Redis gives clients an IPv6 host without its brackets.
pub(crate) fn split_address(address: &str) -> (String, u16) {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    (host.trim_matches(['[', ']']).to_owned(), port.parse().unwrap_or(0))
}
