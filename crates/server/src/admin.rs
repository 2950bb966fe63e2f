//! The admin HTTP API. `docs/operations.md` describes it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use quorate_replication::Listener;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::Server;

type Shared = State<Arc<Server>>;
type Refusal = (StatusCode, Json<Value>);
type Answer = Result<Json<Value>, Refusal>;

/// Admin connections get only this many of the node's file descriptors.
const MAX_CONNECTIONS: usize = 128;
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// Answers the admin API for as long as it is polled.
pub async fn serve_admin(server: Arc<Server>, mut listener: Box<dyn Listener>) {
    let service = TowerToHyperService::new(router(server));
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    loop {
        let permit = connections.clone().acquire_owned().await.expect("it is never closed");
        let connection =
            http.serve_connection(TokioIo::new(listener.next().await.0), service.clone());
        tokio::spawn(async move {
            _ = connection.await;
            drop(permit);
        });
    }
}

fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route("/v1/cluster", get(cluster))
        .route("/v1/node", get(node))
        .route("/v1/node/digests", get(digests))
        .route_layer(middleware::from_fn_with_state(server.clone(), require_token))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .fallback(async || error(StatusCode::NOT_FOUND, "there is no such path"))
        .with_state(server)
}

fn error(status: StatusCode, message: &str) -> Refusal {
    (status, Json(json!({ "error": message })))
}

fn starting() -> Refusal {
    error(StatusCode::SERVICE_UNAVAILABLE, "the node is still starting")
}

async fn require_token(State(server): Shared, request: Request, next: Next) -> Response {
    let credentials = request.headers().get(header::AUTHORIZATION).map(|value| value.as_bytes());
    let token = credentials.and_then(|it| it.split_at_checked("Bearer ".len()));
    let token = token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
    if server.accepts_password(token.unwrap_or_default().1) {
        return next.run(request).await;
    }
    let refusal = error(StatusCode::UNAUTHORIZED, "send the password as a bearer token");
    (refusal.0, [(header::WWW_AUTHENTICATE, "Bearer")], refusal.1).into_response()
}

async fn ready(State(server): Shared) -> (StatusCode, &'static str) {
    if server.node.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}

async fn cluster(State(server): Shared) -> Answer {
    let (catalog, view) = server.node.catalog().zip(server.node.view()).ok_or_else(starting)?;
    let nodes = view.members.iter().map(|member| {
        json!({
            "id": member.id,
            "name": member.name,
            "address": member.addresses.client,
            "admin_address": member.addresses.admin,
            "peer_address": member.addresses.peer,
            "reachable": member.is_reachable,
        })
    });
    let groups = view.groups.iter().map(|group| {
        json!({
            "id": group.id,
            "slots": group.slots,
            "leader": group.leader,
            "term": group.term,
            "replicas": group.placement.nodes,
        })
    });
    let (nodes, groups) = (Value::from_iter(nodes), Value::from_iter(groups));
    Ok(Json(json!({ "id": catalog.cluster.to_string(), "nodes": nodes, "groups": groups })))
}

async fn node(State(server): Shared) -> Answer {
    let env = server.node.environment().ok_or_else(starting)?;
    let replicas = server.node.replicas().map(|replica| {
        let status = replica.status();
        json!({
            "group": replica.group(),
            "replica": status.id.to_string(),
            "term": status.leadership.map_or(0, |leadership| leadership.term),
            "leading": status.is_serving,
            "voter": status.is_voter,
            "applied": replica.applied(),
            "keys": replica.summary().keys,
        })
    });
    Ok(Json(json!({
        "id": server.node.id(),
        "snapshots": env.counters.snapshots.load(Relaxed),
        "snapshots_installed": env.counters.snapshots_installed.load(Relaxed),
        "rebuilds": env.counters.rebuilds.load(Relaxed),
        "log_bytes": env.wal.size_bytes(),
        "disk_full": env.wal.is_full(),
        "replicas": Value::from_iter(replicas),
    })))
}

async fn digests(State(server): Shared) -> Answer {
    server.node.environment().ok_or_else(starting)?;
    let mut digests = Vec::new();
    for replica in server.node.replicas() {
        let unsettled = || error(StatusCode::SERVICE_UNAVAILABLE, "a group has uncommitted writes");
        let (applied, digest) = replica.digest().await.ok_or_else(unsettled)?;
        let digest = format!("{digest:016x}");
        digests.push(json!({ "group": replica.group(), "applied": applied, "digest": digest }));
    }
    Ok(Json(digests.into()))
}
