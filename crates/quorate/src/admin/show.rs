//! The API's answers as tables and sentences.

use bytesize::ByteSize;
use comfy_table::{Table, presets};
use quorate_server::api::{
    Cluster, Goal, Group, GroupCopy, Latency, Node, Operation, Plan, Ranges, Role, Usage,
};
use serde::Serialize;

const NOTHING: &str = "-";
const MAX_SHOWN_RANGES: usize = 3;

pub fn cluster(cluster: &Cluster) -> String {
    let Cluster { id, keys, requests_per_second, .. } = cluster;
    let (health, data) = (word(&cluster.health), ByteSize(cluster.bytes));
    let paused = if cluster.balancing_paused { "; leader balancing is paused" } else { "" };
    let nodes = table(
        ["NODE", "ADDRESS", "ZONE", "HEALTH", "LED SLOTS", "DATA", "LIMIT", "REQUESTS/S", "P99"],
        cluster.nodes.iter().map(node_row),
    );
    let groups = table(
        ["GROUP", "LEADER", "FOLLOWERS", "KEYS", "DATA", "REQUESTS/S", "SLOTS"],
        cluster.groups.iter().map(group_row),
    );
    format!(
        "Cluster {id} is {health}: {keys} keys, {data}, {requests_per_second} requests/s{paused}\n\n\
         {nodes}\n{groups}"
    )
}

fn node_row(node: &Node) -> [String; 9] {
    let usage = |pick: fn(&Usage) -> Option<String>| cell(node.usage.as_ref().and_then(pick));
    let p99 = |usage: &Usage| {
        usage.latency.map(|Latency { p99_us, .. }| format!("{:.2} ms", p99_us as f64 / 1000.0))
    };
    [
        node.id.to_string(),
        node.address.clone(),
        cell(node.zone.as_ref()),
        word(&node.health),
        node.led_slots.to_string(),
        usage(|it| Some(size(it.data_bytes))),
        usage(|it| it.limit_bytes.map(size)),
        usage(|it| Some(it.requests_per_second.to_string())),
        usage(p99),
    ]
}

fn group_row(group: &Group) -> [String; 7] {
    let follower = |copy: &GroupCopy| match (copy.role, copy.lag_entries) {
        (Role::Leader, _) => None,
        (Role::Follower, _) if copy.caught_up => Some(copy.node.to_string()),
        (Role::Follower, Some(lag)) => Some(format!("{} ({lag} behind)", copy.node)),
        (role, _) => Some(format!("{} ({})", copy.node, word(&role))),
    };
    [
        group.id.to_string(),
        cell(group.leader),
        list(group.copies.iter().filter_map(follower)),
        group.keys.to_string(),
        size(group.bytes),
        group.requests_per_second.to_string(),
        ranges(&group.slots),
    ]
}

pub fn plan(plan: &Plan) -> String {
    if plan.groups.is_empty() && plan.moves.is_empty() {
        return "No slot or replica has to move.".into();
    }
    let change = |before: String, after: String| match before == after {
        true => before,
        false => format!("{before} -> {after}"),
    };
    let nodes = plan.nodes.iter().map(|it| {
        [
            it.node.to_string(),
            change(it.before.led_slots.to_string(), it.after.led_slots.to_string()),
            change(it.before.replicas.to_string(), it.after.replicas.to_string()),
            change(size(it.before.bytes), size(it.after.bytes)),
        ]
    });
    let groups =
        plan.groups.iter().map(|it| [it.group.to_string(), list(&it.before), list(&it.after)]);
    let moves = plan.moves.iter().map(|it| {
        let count = it.slots.slot_count().to_string();
        [it.from.to_string(), it.to.to_string(), count, size(it.bytes), ranges(&it.slots)]
    });
    let mut tables = vec![
        table(["NODE", "LED SLOTS", "REPLICAS", "DATA"], nodes),
        table(["GROUP", "NODES NOW", "NODES AFTER"], groups),
        table(["FROM GROUP", "TO GROUP", "COUNT", "DATA", "SLOTS"], moves),
    ];
    tables.retain(|table| !table.is_empty());
    tables.join("\n")
}

pub fn operations(operations: &[Operation]) -> String {
    if operations.is_empty() {
        return "There have been no operations.".into();
    }
    let row = |it: &Operation| {
        [it.id.to_string(), goal(&it.goal), word(&it.state), progress(it), cell(it.cause.as_ref())]
    };
    table(["ID", "GOAL", "STATE", "PROGRESS", "CAUSE"], operations.iter().map(row))
}

pub fn outcome(operation: &Operation) -> String {
    let Operation { id, started_ms, ended_ms, .. } = operation;
    let took = ended_ms.map(|ms| format!(" after {:.1} s", (ms - started_ms) as f64 / 1000.0));
    let cause = operation.cause.as_ref().map(|cause| format!("; {cause}"));
    let (goal, state, progress) =
        (goal(&operation.goal), word(&operation.state), progress(operation));
    let (took, cause) = (took.unwrap_or_default(), cause.unwrap_or_default());
    format!("Operation {id} ({goal}): {state}{took}, {progress}{cause}")
}

pub fn progress(Operation { progress, .. }: &Operation) -> String {
    format!(
        "{}/{} slots, {}/{} replicas",
        progress.slots_moved,
        progress.slots_total,
        progress.replicas_copied,
        progress.replicas_total
    )
}

fn goal(goal: &Goal) -> String {
    match goal {
        Goal::MoveSlots { slots, to_group } => {
            format!("move {} to group {to_group}", ranges(slots))
        }
        Goal::Rebalance { by } => format!("rebalance by {}", word(by)),
        Goal::RemoveNode { node, .. } => format!("remove node {node}"),
        Goal::Repair => "repair".into(),
    }
}

fn ranges(Ranges(ranges): &Ranges) -> String {
    let shown = ranges.iter().take(MAX_SHOWN_RANGES).map(|(first, last)| match first == last {
        true => first.to_string(),
        false => format!("{first}-{last}"),
    });
    match ranges.len().saturating_sub(MAX_SHOWN_RANGES) {
        0 => list(shown),
        more => format!("{} and {more} more", list(shown)),
    }
}

/// The name that a state has in JSON.
fn word(state: &impl Serialize) -> String {
    let name = serde_json::to_value(state).expect("the API's types are JSON");
    name.as_str().expect("a state is a string").replace('_', " ")
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

fn cell(value: Option<impl ToString>) -> String {
    value.map_or(NOTHING.into(), |value| value.to_string())
}

fn list(items: impl IntoIterator<Item: ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    cell((!items.is_empty()).then(|| items.join(", ")))
}

/// It is empty if there are no rows.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    if table.is_empty() { String::new() } else { table.trim_fmt() + "\n" }
}
