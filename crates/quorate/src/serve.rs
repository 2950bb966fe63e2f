//! `quorate serve`: one node.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use quorate_cluster::{Node, Platform, RealWorld};
use quorate_replication::Tcp;
use quorate_server::{Server, serve_admin};
use quorate_storage::{LocalDisk, ThreadPool};
use tokio::net::{TcpListener, TcpSocket};

use crate::config::{Config, Flags};

const LISTEN_BACKLOG: u32 = 4096;
/// Descriptors that clients may not use, so that the log, RocksDB and peers always have some.
const RESERVED_DESCRIPTORS: u64 = 512;

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let stop = stop_request(flags.stop_with_stdin)?;
    let mut config = Config::load(flags)?;
    config.server.max_clients = config.server.max_clients.min(room_for_clients()?);

    // Ports come first, so that a refusal leaves no directory behind.
    let clients = listen("clients", config.client_listen)?;
    let admin = listen("the admin API", config.admin_listen)?;
    let peers = listen("peers", config.peer_listen)?;
    let in_dir = || format!("cannot use the directory {}", config.dir.display());
    let platform = Platform {
        disk: Arc::new(LocalDisk::lock(&config.dir).with_context(in_dir)?),
        workers: Arc::new(ThreadPool(tokio::runtime::Handle::current())),
        network: Arc::new(Tcp),
        world: Arc::new(RealWorld),
    };

    let node = Node::new(platform, config.node, Box::new(peers));
    let server = Server::start(node.clone(), config.server, Box::new(clients));
    tokio::spawn(serve_admin(server.clone(), Box::new(admin)));
    let serve = async {
        node.start().await.with_context(in_dir)?;
        let addresses = &node.settings.addresses;
        tracing::info!(clients = %addresses.client, admin = %addresses.admin, "listening");
        Err(anyhow!(node.failure().await))
    };
    tokio::select! {
        failed = serve => return failed,
        () = node.removal() => tracing::info!("stopping: this node was removed from the cluster"),
        () = stop => tracing::info!("stopping"),
    }
    server.stop().await;
    Ok(())
}

pub fn listen(purpose: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(LISTEN_BACKLOG)
    };
    bind().with_context(|| format!("cannot listen for {purpose} on {address}"))
}

/// Raises the limit on open files as far as it goes.
fn room_for_clients() -> anyhow::Result<usize> {
    let (_, limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, limit, limit)
        .context("cannot raise the limit on open files")?;
    Ok((limit - RESERVED_DESCRIPTORS.min(limit / 2)) as usize)
}

fn stop_request(with_stdin: bool) -> anyhow::Result<impl Future<Output = ()>> {
    let signal = crate::stop_signal()?;
    let drain_stdin = || std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    Ok(async move {
        tokio::select! {
            () = signal => {}
            _ = async { tokio::task::spawn_blocking(drain_stdin).await }, if with_stdin => {}
        }
    })
}
