//! The calls about the node that answers.

use std::sync::atomic::Ordering::Relaxed;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use quorate_cluster::ReplicaReport;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Answer, Problem, Shared};

/// The counts are since the node started.
#[derive(Serialize, ToSchema)]
pub(super) struct OwnState {
    id: u32,
    snapshots: u64,
    snapshots_installed: u64,
    rebuilds: u64,
    log_bytes: u64,
    disk_full: bool,
    replicas: Vec<OwnReplica>,
}

#[derive(Serialize, ToSchema)]
struct OwnReplica {
    /// Group 0 is the catalog.
    group: u32,
    /// Its Raft id.
    replica: String,
    term: u64,
    leading: bool,
    voter: bool,
    applied: u64,
    keys: u64,
}

/// Replicas with equal `applied` have equal digests.
#[derive(Serialize, ToSchema)]
pub(super) struct Digest {
    group: u32,
    applied: u64,
    digest: String,
}

/// Says that the process runs.
#[utoipa::path(
    get, path = "/healthz", tag = "node",
    responses((status = OK, description = "It runs.", body = str))
)]
pub(super) async fn health() -> &'static str {
    "ok\n"
}

/// Says whether every group has a leader, and this node's replicas are caught-up voters.
#[utoipa::path(get, path = "/readyz", tag = "node", responses(
    (status = OK, description = "Ready.", body = str),
    (status = SERVICE_UNAVAILABLE, description = "Not ready.", body = str),
))]
pub(super) async fn readiness(State(server): Shared) -> (StatusCode, &'static str) {
    if server.node.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}

/// Describes this node's replicas and log.
#[utoipa::path(
    get, path = "/v1/node", tag = "node", operation_id = "describe_node",
    responses((status = OK, description = "The node.", body = OwnState))
)]
pub(super) async fn describe(State(server): Shared) -> Answer<OwnState> {
    let node = &server.node;
    let (id, env) = node.id().zip(node.environment()).ok_or_else(Problem::starting)?;
    let replicas = node.replicas().map(|replica| {
        let ReplicaReport { status, applied, keys, .. } = ReplicaReport::of(&replica);
        OwnReplica {
            group: replica.group().0,
            replica: status.id.to_string(),
            term: status.leadership.map_or(0, |leadership| leadership.term),
            leading: status.is_serving,
            voter: status.is_voter,
            applied,
            keys,
        }
    });
    Ok(Json(OwnState {
        id: id.0,
        snapshots: env.counters.snapshots.load(Relaxed),
        snapshots_installed: env.counters.snapshots_installed.load(Relaxed),
        rebuilds: env.counters.rebuilds.load(Relaxed),
        log_bytes: env.wal.size_bytes(),
        disk_full: env.wal.is_full(),
        replicas: replicas.collect(),
    }))
}

/// Computes a digest of each replica. It reads all the data, and each group waits meanwhile.
#[utoipa::path(
    get, path = "/v1/node/digests", tag = "node",
    responses((status = OK, description = "One for each replica.", body = Vec<Digest>))
)]
pub(super) async fn digests(State(server): Shared) -> Answer<Vec<Digest>> {
    server.node.environment().ok_or_else(Problem::starting)?;
    let unsettled =
        || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "a group has uncommitted writes");
    let mut digests = Vec::new();
    for replica in server.node.replicas() {
        let (applied, digest) = replica.digest().await.ok_or_else(unsettled)?;
        digests.push(Digest {
            group: replica.group().0,
            applied,
            digest: format!("{digest:016x}"),
        });
    }
    Ok(Json(digests))
}
