//! This node's figures, for Prometheus. They are read at each scrape, and kept nowhere else.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use quorate_cluster::{OperationState, ReplicaReport};
use quorate_storage::Histogram;

use super::Shared;
use crate::Server;

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Gives this node's metrics.
#[utoipa::path(get, path = "/metrics", tag = "node", operation_id = "metrics", responses((
    status = OK, description = "The metrics.", body = str,
    content_type = "application/openmetrics-text"
)))]
pub(super) async fn scrape(State(server): Shared) -> impl IntoResponse {
    let mut registry = Registry::with_prefix("quorate");
    registry.register_collector(Box::new(Metrics(server)));
    let mut page = String::new();
    text::encode(&mut page, &registry).expect("a string takes any text");
    ([(header::CONTENT_TYPE, MEDIA_TYPE)], page)
}

struct Metrics(Arc<Server>);

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
    }
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut page = Page(encoder);
        self.requests(&mut page)?;
        self.memory(&mut page)?;
        self.storage(&mut page)?;
        self.replicas(&mut page)?;
        self.cluster(&mut page)
    }
}

impl Metrics {
    fn requests(&self, page: &mut Page) -> fmt::Result {
        let (tallies, clients) = (self.0.tallies(), &self.0.clients);
        let help = "Time from the start of a request until its reply may be sent.";
        page.histogram("request_duration_seconds", help, &self.0.node.meters.latency())?;
        page.counter("commands", "Requests answered.", tallies.commands)?;
        page.counter("received_bytes", "Bytes from clients.", tallies.received_bytes)?;
        page.counter("sent_bytes", "Bytes to clients.", tallies.sent_bytes)?;
        page.counter("keyspace_hits", "Reads that found their key.", tallies.hits)?;
        page.counter("keyspace_misses", "Reads that did not.", tallies.misses)?;
        page.counter("expired_keys", "Keys that reached their deadline.", tallies.expired_keys)?;
        page.counter("evicted_keys", "Keys removed to make room.", tallies.evicted_keys)?;
        page.counter("rejected_connections", "Past max_clients.", tallies.connections_rejected)?;
        page.gauge("clients", "Connections of clients.", clients.count() as f64)?;
        page.gauge("blocked_clients", "Clients that wait.", clients.blocked.load(Relaxed) as f64)
    }

    fn memory(&self, page: &mut Page) -> fmt::Result {
        let memory = self.0.memory_use();
        let limit = memory.limit_bytes.map_or(f64::INFINITY, |bytes| bytes as f64);
        page.gauge("memory_data_bytes", "The data of all replicas.", memory.data_bytes as f64)?;
        page.gauge("memory_limit_bytes", "The limit on that data.", limit)?;
        page.gauge("memory_client_bytes", "Clients' buffers.", memory.client_bytes as f64)?;
        page.gauge("memory_resident_bytes", "The whole process.", memory.resident_bytes as f64)
    }

    fn storage(&self, page: &mut Page) -> fmt::Result {
        let Some(env) = self.0.node.environment() else { return Ok(()) };
        let help = "Time to write and sync what had gathered for the log.";
        page.histogram("log_sync_duration_seconds", help, &env.wal.sync_durations())?;
        page.gauge("log_bytes", "The size of the log.", env.wal.size_bytes() as f64)?;
        page.gauge("disk_full", "Whether the disk is full.", env.wal.is_full())?;
        let counters = &env.counters;
        [
            ("elections_won", "Leaderships begun here.", &counters.elections_won),
            ("snapshots", "Snapshots taken.", &counters.snapshots),
            ("snapshots_installed", "Snapshots received.", &counters.snapshots_installed),
            ("rebuilds", "Rebuilds after writes that did not commit.", &counters.rebuilds),
        ]
        .into_iter()
        .try_for_each(|(name, help, count)| page.counter(name, help, count.load(Relaxed)))
    }

    fn replicas(&self, page: &mut Page) -> fmt::Result {
        let replicas: Vec<_> = self.0.node.replicas().collect();
        let reports: Vec<_> =
            replicas.iter().map(|it| (it.group(), ReplicaReport::of(it))).collect();
        let mut family = |name, help, value: fn(&ReplicaReport) -> u64| {
            let mut family = page.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
            reports.iter().try_for_each(|(group, report)| {
                family.encode_family(&[("group", group.0)])?.encode_gauge(&value(report))
            })
        };
        family("replica_leading", "Whether it leads.", |it| it.status.is_serving.into())?;
        family("replica_caught_up", "Whether it keeps up.", |it| it.status.is_caught_up.into())?;
        family("replica_term", "It rises with each election.", |it| {
            it.status.leadership.map_or(0, |leadership| leadership.term)
        })?;
        family("replica_applied_entries", "Entries applied.", |it| it.applied)?;
        family("replica_keys", "Its keys.", |it| it.keys)?;
        family("replica_bytes", "The size of its data.", |it| it.bytes)?;

        let help = "Entries of a group led here that a follower has not stored.";
        let mut family =
            page.0.encode_descriptor("replica_lag_entries", help, None, MetricType::Gauge)?;
        for replica in &replicas {
            for (node, lag) in replica.follower_lags() {
                let labels = [("group", replica.group().0), ("node", node.0)];
                family.encode_family(&labels)?.encode_gauge(&lag)?;
            }
        }
        Ok(())
    }

    fn cluster(&self, page: &mut Page) -> fmt::Result {
        let node = &self.0.node;
        page.gauge("ready", "Whether /readyz succeeds.", node.is_ready())?;
        let Some(view) = node.view() else { return Ok(()) };
        let down = view.members.iter().filter(|member| !member.is_reachable).count();
        let leaderless = view.groups.iter().filter(|group| group.leader.is_none()).count();
        page.gauge("nodes", "Members of the cluster.", view.members.len() as f64)?;
        page.gauge("nodes_unreachable", "Members that this node misses.", down as f64)?;
        page.gauge("groups_without_leader", "Slot groups that do not serve.", leaderless as f64)?;

        let running = node.operations().into_iter().find(|it| it.state == OperationState::Running);
        page.gauge("operation_running", "Whether an operation runs.", running.is_some())?;
        let progress = running.map(|operation| operation.progress).unwrap_or_default();
        let slots = progress.slots_total.saturating_sub(progress.slots_moved);
        let replicas = progress.replicas_total.saturating_sub(progress.replicas_copied);
        page.gauge("operation_slots_left", "Slots that it has yet to move.", slots as f64)?;
        page.gauge(
            "operation_replicas_left",
            "Replicas that it has yet to copy.",
            replicas as f64,
        )?;
        let sent = node.meters.slots_sent.load(Relaxed);
        page.counter("slots_moved", "Slots that left groups led here.", sent)
    }
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn gauge(&mut self, name: &str, help: &str, value: impl Into<f64>) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value.into())
    }

    fn counter(&mut self, name: &str, help: &str, count: u64) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        metric.encode_counter::<NoLabelSet, _, u64>(&count, None)
    }

    fn histogram(&mut self, name: &str, help: &str, durations: &Histogram) -> fmt::Result {
        let seconds = |us: u64| us as f64 / 1e6;
        let bounds = Histogram::BOUNDS_US.into_iter().map(seconds).chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(durations.counts).collect();
        let (sum, count) = (seconds(durations.sum_us), durations.count());
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        metric.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }
}
