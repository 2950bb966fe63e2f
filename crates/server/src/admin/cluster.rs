//! Puts what this node knows of the cluster together with what the others report.

use axum::Json;
use axum::extract::State;
use quorate_cluster::{CATALOG, GroupView, MemberView, ReplicaReport, Report, Survey};
use quorate_keyspace::Slot;
use quorate_replication::NodeId;
use quorate_storage::Histogram;

use super::api::{
    Cluster, Group, GroupCopy, Health, Heat, Latency, Node, NodeHealth, Ranges, Role, Usage,
};
use super::{Answer, Problem, Shared};

const SLOTS_IN_RANGE: usize = 64;

/// Describes the whole cluster.
#[utoipa::path(
    get, path = "/v1/cluster", tag = "cluster", operation_id = "describe_cluster",
    responses((status = OK, description = "The cluster, as this node sees it.", body = Cluster))
)]
pub(super) async fn describe(State(server): Shared) -> Answer<Cluster> {
    let own = &server.node;
    let me = own.id().ok_or_else(Problem::starting)?;
    let survey = own.survey().await;
    let (catalog, view) = own.catalog().zip(own.view()).ok_or_else(Problem::starting)?;

    let rates = survey.slot_rates();
    let groups: Vec<_> = view.groups.iter().map(|it| group(it, &survey, &rates)).collect();
    let nodes: Vec<_> = view.members.into_iter().map(|it| node(it, &survey, &groups)).collect();
    let traffic = || survey.0.values().map(|report| &report.traffic);
    let mut durations = Histogram::default();
    traffic().for_each(|traffic| durations += &traffic.latency);
    Ok(Json(Cluster {
        id: catalog.cluster.to_string(),
        answered_by: me.0,
        health: health(&nodes, &groups),
        balancing_paused: catalog.is_balancing_paused,
        keys: groups.iter().map(|group| group.keys).sum(),
        bytes: groups.iter().map(|group| group.bytes).sum(),
        requests_per_second: total(traffic().map(|traffic| traffic.requests_per_second())),
        latency: latency(&durations),
        nodes,
        groups,
        ranges: heat(&survey.slot_bytes(), &rates),
    }))
}

fn health(nodes: &[Node], groups: &[Group]) -> Health {
    let mut copies = groups.iter().flat_map(|group| &group.copies);
    if groups.iter().any(|group| group.leader.is_none() && !group.slots.0.is_empty()) {
        Health::Unavailable
    } else if nodes.iter().any(|node| node.health != NodeHealth::Ready)
        || copies.any(|copy| copy.role == Role::Missing)
    {
        Health::Degraded
    } else {
        Health::Healthy
    }
}

fn node(member: MemberView, survey: &Survey, groups: &[Group]) -> Node {
    let report = survey.0.get(&member.id).filter(|_| member.is_reachable);
    let is_behind = |it: &ReplicaReport| !(it.status.is_voter && it.status.is_caught_up);
    let led = groups.iter().filter(|group| group.leader == Some(member.id.0));
    Node {
        id: member.id.0,
        name: member.name,
        zone: member.zone,
        address: member.addresses.client,
        admin_address: member.addresses.admin,
        peer_address: member.addresses.peer,
        reachable: member.is_reachable,
        health: match report {
            None => NodeHealth::Unreachable,
            Some(report) if report.is_disk_full => NodeHealth::DiskFull,
            Some(report) if report.replicas.values().any(is_behind) => NodeHealth::CatchingUp,
            Some(_) => NodeHealth::Ready,
        },
        led_slots: led.map(|group| group.slots.slot_count()).sum(),
        usage: report.map(usage),
    }
}

fn usage(report: &Report) -> Usage {
    let data = || report.replicas.iter().filter(|(group, _)| **group != CATALOG);
    Usage {
        keys: data().map(|(_, replica)| replica.keys).sum(),
        data_bytes: data().map(|(_, replica)| replica.bytes).sum(),
        limit_bytes: report.process.limit_bytes,
        resident_bytes: report.process.resident_bytes,
        clients: report.process.clients,
        uptime_s: report.process.uptime_s,
        requests_per_second: total([report.traffic.requests_per_second()]),
        latency: latency(&report.traffic.latency),
    }
}

fn group(view: &GroupView, survey: &Survey, rates: &[f64]) -> Group {
    let (placed, id) = (&view.placement.nodes, view.id);
    let furthest = survey.furthest(id);
    let copy = |node: &NodeId| {
        let replica = survey.replica(*node, id);
        GroupCopy {
            node: node.0,
            role: match replica {
                _ if view.leader == Some(*node) => Role::Leader,
                Some(replica) if replica.status.is_voter => Role::Follower,
                Some(_) => Role::Learner,
                None => Role::Missing,
            },
            caught_up: replica.is_some_and(|replica| replica.status.is_caught_up),
            lag_entries: replica.zip(furthest).map(|(it, furthest)| furthest.applied - it.applied),
        }
    };
    let is_leaving =
        |node: &&NodeId| !placed.contains(node) && survey.replica(**node, id).is_some();
    let rates = view.slots.iter().flat_map(|(first, last)| &rates[first.index()..=last.index()]);
    Group {
        id: id.0,
        slots: Ranges::of(&view.slots),
        wanted_slots: Ranges::of(&view.placement.slots),
        leader: view.leader.map(|node| node.0),
        term: view.term,
        replicas: placed.iter().map(|node| node.0).collect(),
        keys: furthest.map_or(0, |replica| replica.keys),
        bytes: furthest.map_or(0, |replica| replica.bytes),
        requests_per_second: total(rates.copied()),
        copies: placed.iter().chain(survey.0.keys().filter(is_leaving)).map(copy).collect(),
    }
}

fn heat(bytes: &[u64], rates: &[f64]) -> Vec<Heat> {
    let range = |first| {
        let last = first + SLOTS_IN_RANGE - 1;
        let requests_per_second = total(rates[first..=last].iter().copied());
        Heat { first, last, bytes: bytes[first..=last].iter().sum(), requests_per_second }
    };
    (0..Slot::COUNT).step_by(SLOTS_IN_RANGE).map(range).collect()
}

fn latency(durations: &Histogram) -> Option<Latency> {
    Some(Latency { p50_us: durations.quantile_us(0.5)?, p99_us: durations.quantile_us(0.99)? })
}

/// Rounds up, so that zero means no requests.
fn total(rates: impl IntoIterator<Item = f64>) -> u64 {
    rates.into_iter().sum::<f64>().ceil() as u64
}
