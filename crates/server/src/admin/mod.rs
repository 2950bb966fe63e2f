//! The admin HTTP API. `docs/admin.md` describes it.
//!
//! A request passes `guard`, has its parts checked by `input`, and reaches a handler in `cluster`,
//! `operations`, `node` or `metrics`. The OpenAPI document is made from those and the types of `api`.

pub mod api;
mod cluster;
mod dashboard;
mod guard;
mod input;
mod metrics;
mod node;
mod operations;
mod problem;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use quorate_cluster::{Meters, Process};
use quorate_replication::Listener;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use utoipa::openapi::{Info, OpenApi, Paths};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::problem::Problem;
use crate::Server;

type Shared = State<Arc<Server>>;
type Answer<T> = Result<Json<T>, Problem>;

/// Admin connections get only this many of the node's file descriptors.
const MAX_CONNECTIONS: usize = 128;
/// For the head of a request, and again for its body.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// Answers the admin API for as long as it is polled.
pub async fn serve_admin(server: Arc<Server>, mut listener: Box<dyn Listener>) {
    tokio::spawn(sample(server.clone()));
    let service = TowerToHyperService::new(router(server));
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT);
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

async fn sample(server: Arc<Server>) {
    loop {
        let figures = server.figures();
        server.node.meters.sample(Process {
            limit_bytes: figures.memory.limit_bytes,
            resident_bytes: figures.memory.resident_bytes,
            clients: figures.connected_clients,
            uptime_s: figures.uptime.as_secs(),
        });
        sleep(Meters::SAMPLE_INTERVAL).await;
    }
}

fn router(server: Arc<Server>) -> Router {
    let info = Info::new("Quorate's admin API", env!("CARGO_PKG_VERSION"));
    let mut guarded = OpenApiRouter::with_openapi(OpenApi::new(info, Paths::new()))
        .routes(routes!(cluster::describe))
        .routes(routes!(operations::move_slots))
        .routes(routes!(operations::rebalance))
        .routes(routes!(operations::remove_node))
        .routes(routes!(operations::hand_over))
        .routes(routes!(operations::set_balancing))
        .routes(routes!(operations::list))
        .routes(routes!(operations::show, operations::cancel))
        .routes(routes!(node::describe))
        .routes(routes!(node::digests))
        .routes(routes!(metrics::scrape))
        .route_layer(middleware::from_fn_with_state(server.clone(), guard::admit));
    guard::document(guarded.get_openapi_mut());
    let (router, document) =
        guarded.routes(routes!(node::health)).routes(routes!(node::readiness)).split_for_parts();

    let document = Arc::new(document);
    router
        .merge(dashboard::routes())
        .route("/openapi.json", get(async move || Json(document)))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such path"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method")
        })
        .with_state(server)
}
