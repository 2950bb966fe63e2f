//! `CLUSTER`: the topology in each of the shapes that clients read, and the keys of a slot.

use quorate_keyspace::Slot;

use super::info::Report;
use super::introspection::help;
use super::prelude::*;
use crate::TopologyNode;

pub(super) const COMMANDS: &[Command] =
    &Group::Cluster
        .of([Command::container("cluster", SUBCOMMANDS).doc("", "Shows nodes and slots.")]);

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::Cluster.of([
    Command::connection("cluster|slots", Exactly(2), slots).flags(ANY_TIME).tips(&[Unstable])
        .doc("", "Lists each run of slots with its leader."),
    Command::connection("cluster|shards", Exactly(2), shards).flags(ANY_TIME).tips(&[Unstable])
        .doc("", "Lists each node with the slots that it leads."),
    Command::connection("cluster|nodes", Exactly(2), nodes).flags(ANY_TIME).tips(&[Unstable])
        .doc("", "Describes each node on one line."),
    Command::connection("cluster|info", Exactly(2), info).flags(ANY_TIME).tips(&[Unstable])
        .doc("", "Sums up the cluster's state."),
    Command::connection("cluster|myid", Exactly(2), myid).flags(ANY_TIME)
        .doc("", "Gives this node's id."),
    Command::connection("cluster|peeraddr", Exactly(2), peeraddr).flags(ANY_TIME).flags(&[NoAuth])
        .doc("", "Gives the address at which other nodes reach this one."),
    Command::connection("cluster|keyslot", Exactly(3), keyslot).flags(ANY_TIME)
        .doc("key", "Gives the slot of a key."),
    Command::node("cluster|countkeysinslot", Exactly(3), countkeysinslot).flags(&[Stale])
        .doc("slot", "Counts the keys of a slot that this node leads."),
    Command::node("cluster|getkeysinslot", Exactly(4), getkeysinslot).flags(&[Stale])
        .cost(Cost::Unbounded).divisible().tips(&[Unstable])
        .doc("slot count", "Lists keys of a slot that this node leads."),
    help("cluster|help"),
]);

fn slots(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    let topology = host.topology();
    let mut runs = Vec::new();
    for node in &topology.nodes {
        runs.extend(node.slot_runs().into_iter().map(|run| (run, node)));
    }
    runs.sort_by_key(|(run, _)| *run);

    reply.array(runs.len());
    for ((first, last), node) in runs {
        reply.array(3);
        reply.integer(first.into());
        reply.integer(last.into());
        reply.array(4);
        reply.bulk(&node.host);
        reply.integer(node.port.into());
        reply.bulk(&node.id);
        reply.map(0);
    }
    Ok(())
}

fn shards(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    let nodes = host.topology().nodes;
    reply.array(nodes.len());
    for node in &nodes {
        let runs = node.slot_runs();
        reply.map(2);
        reply.bulk("slots");
        reply.array(2 * runs.len());
        for (first, last) in runs {
            reply.integer(first.into());
            reply.integer(last.into());
        }

        reply.bulk("nodes");
        reply.array(1);
        reply.map(7);
        ["id", &node.id, "port"].iter().for_each(|word| reply.bulk(word));
        reply.integer(node.port.into());
        ["ip", &node.host, "endpoint", &node.host].iter().for_each(|word| reply.bulk(word));
        ["role", "master", "replication-offset"].iter().for_each(|word| reply.bulk(word));
        reply.integer(0);
        reply.bulk("health");
        reply.bulk(if node.reachable { "online" } else { "fail" });
    }
    Ok(())
}

fn nodes(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.verbatim(host.topology().nodes.iter().map(node_line).collect::<String>());
    Ok(())
}

fn node_line(node: &TopologyNode) -> String {
    let TopologyNode { id, host, port, peer_port, epoch, .. } = node;
    // Clients drop a failed node's slots from their maps, so one that still has any is a suspect.
    let (flags, link) = match node {
        TopologyNode { myself: true, .. } => ("myself,master", "connected"),
        TopologyNode { reachable: true, .. } => ("master", "connected"),
        TopologyNode { slots, .. } if slots.is_empty() => ("master,fail", "disconnected"),
        TopologyNode { .. } => ("master,fail?", "disconnected"),
    };
    let show = |(first, last)| {
        if first == last { format!(" {first}") } else { format!(" {first}-{last}") }
    };
    let slots: String = node.slot_runs().into_iter().map(show).collect();
    format!("{id} {host}:{port}@{peer_port} {flags} - 0 0 {epoch} {link}{slots}\n")
}

fn info(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    let topology = host.topology();
    let nodes = || topology.nodes.iter();
    let assigned: usize = nodes().map(TopologyNode::slot_count).sum();
    let served: usize = nodes().filter(|node| node.reachable).map(TopologyNode::slot_count).sum();

    let mut report = Report::default();
    report.field("cluster_state", if topology.ok { "ok" } else { "fail" });
    report.field("cluster_slots_assigned", assigned);
    report.field("cluster_slots_ok", served);
    report.field("cluster_slots_pfail", assigned - served);
    report.field("cluster_slots_fail", 0);
    report.field("cluster_known_nodes", nodes().count());
    report.field("cluster_size", nodes().filter(|node| !node.slots.is_empty()).count());
    report.field("cluster_current_epoch", nodes().map(|node| node.epoch).max().unwrap_or(0));
    report.field("cluster_my_epoch", topology.myself().map_or(0, |node| node.epoch));
    reply.verbatim(report.0);
    Ok(())
}

fn myid(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.bulk(&host.topology().myself().ok_or(CommandError::ClusterDown)?.id);
    Ok(())
}

fn peeraddr(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.simple(host.peer_address());
    Ok(())
}

fn keyslot(_: &mut Session, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.count(Slot::of(args.bytes()?).index());
    Ok(())
}

fn countkeysinslot(view: &mut NodeView, mut args: Args, reply: &mut Reply) -> Outcome {
    let slot = numbered_slot(args.integer()?).ok_or(CommandError::InvalidSlot)?;
    reply.count(view.count_in_slot(slot));
    Ok(())
}

fn getkeysinslot(view: &mut NodeView, mut args: Args, reply: &mut Reply) -> Outcome {
    let (slot, max) = (numbered_slot(args.integer()?), usize::try_from(args.integer()?).ok());
    let (slot, max) = slot.zip(max).ok_or(CommandError::InvalidSlotOrCount)?;

    let (array, mut found) = (reply.begin_array(), 0);
    view.keys_in_slot(slot, max, |key| {
        reply.bulk(key);
        found += 1;
    });
    reply.end_array(array, found);
    Ok(())
}

fn numbered_slot(number: i64) -> Option<Slot> {
    Slot::new(number.try_into().ok()?)
}
