//! `quorate dev`: a local cluster of child processes.
//!
//! Each node stops when its standard input closes, so none outlives this process.

use std::net::Ipv4Addr;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::config::{ADMIN_PORT_OFFSET, PEER_PORT_OFFSET};

const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;
const READY_POLL: Duration = Duration::from_millis(50);
/// Long enough to watch a failover.
const RESTART_DELAY: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Flags {
    /// How many nodes to run
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=32))]
    nodes: u16,
    /// The first node's client port. The others follow it
    #[arg(long, default_value_t = 7000, value_parser = clap::value_parser!(u16).range(1..=55_000))]
    port: u16,
    /// Where the cluster keeps its data, from one run to the next
    #[arg(long, default_value = "quorate-dev")]
    dir: PathBuf,
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let stop_signal = crate::stop_signal()?;
    let ports: Vec<u16> = (flags.port..flags.port + flags.nodes).collect();
    let bootstrap = ports.iter().map(|port| format!("{HOST}:{port}")).collect::<Vec<_>>().join(",");
    let dirs: Vec<_> = ports.iter().map(|port| flags.dir.join(format!("node-{port}"))).collect();
    check_same_nodes(&flags, &dirs)?;
    // The other nodes would leave directories behind before one found its port in use.
    for port in
        ports.iter().flat_map(|port| [*port, port + ADMIN_PORT_OFFSET, port + PEER_PORT_OFFSET])
    {
        crate::serve::listen("a node", (HOST, port).into())?;
    }

    let share = |bytes| quorate_server::default_memory_limit(bytes / u64::from(flags.nodes));
    let max_memory_bytes = crate::config::system_memory_bytes().map(share);
    let stop = watch::Sender::new(false);
    let mut nodes = JoinSet::new();
    for (&port, dir) in ports.iter().zip(dirs) {
        let node = NodeProcess { port, dir, bootstrap: bootstrap.clone(), max_memory_bytes };
        nodes.spawn(node.supervise(stop.subscribe()));
    }
    let announce = async {
        for port in &ports {
            while !is_ready(port + ADMIN_PORT_OFFSET).await.unwrap_or(false) {
                sleep(READY_POLL).await;
            }
        }
        print_instructions(&flags);
        std::future::pending().await
    };
    let result = tokio::select! {
        () = stop_signal => Ok(()),
        () = announce => Ok(()),
        Some(failed) = nodes.join_next() => failed?,
    };
    stop.send_replace(true);
    nodes.join_all().await;
    result
}

/// Other flags would start a second cluster beside the first one's data, or only part of the first.
fn check_same_nodes(flags: &Flags, dirs: &[PathBuf]) -> anyhow::Result<()> {
    let entries = std::fs::read_dir(&flags.dir).into_iter().flatten().flatten();
    let mut ports: Vec<u16> = entries
        .filter_map(|entry| entry.file_name().to_str()?.strip_prefix("node-")?.parse().ok())
        .collect();
    ports.sort_unstable();
    let is_ours = |port: &u16| dirs.contains(&flags.dir.join(format!("node-{port}")));
    ensure!(
        ports.iter().all(is_ours),
        "{} holds another cluster; run it with --port {} --nodes {}, or give another --dir",
        flags.dir.display(),
        ports[0],
        ports[ports.len() - 1] - ports[0] + 1,
    );
    Ok(())
}

fn print_instructions(Flags { nodes, port, dir }: &Flags) {
    println!("\nQuorate is ready. Nodes: {nodes}. Data: {}\n", dir.display());
    println!("  redis-cli -c -p {port}");
    println!("  redis.RedisCluster(host=\"{HOST}\", port={port})");
    println!("  curl http://{HOST}:{}/v1/cluster\n", port + ADMIN_PORT_OFFSET);
    println!("A node that you kill is started again. Ctrl-C stops the cluster and keeps its data.");
}

async fn is_ready(admin_port: u16) -> std::io::Result<bool> {
    let mut socket = TcpStream::connect((HOST, admin_port)).await?;
    socket.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
    let mut status = [0; b"HTTP/1.0 200".len()];
    socket.read_exact(&mut status).await?;
    Ok(status.ends_with(b" 200"))
}

struct NodeProcess {
    port: u16,
    dir: PathBuf,
    bootstrap: String,
    /// The nodes share one machine's memory.
    max_memory_bytes: Option<u64>,
}

impl NodeProcess {
    /// Keeps the node running until told to stop, or until it refuses to.
    async fn supervise(self, mut stop: watch::Receiver<bool>) -> anyhow::Result<()> {
        loop {
            let mut child = self.spawn()?;
            let stdin = child.stdin.take();
            let status = tokio::select! {
                status = child.wait() => Some(status?),
                _ = stop.wait_for(|stop| *stop) => None,
            };
            drop(stdin);
            let Some(status) = status else { return Ok(child.wait().await.map(drop)?) };
            if !status.success() && status.signal().is_none() {
                bail!("the node on port {} failed", self.port);
            }
            println!("The node on port {} ended ({status}), and starts again shortly.", self.port);
            if tokio::time::timeout(RESTART_DELAY, stop.wait_for(|stop| *stop)).await.is_ok() {
                return Ok(());
            }
        }
    }

    fn spawn(&self) -> anyhow::Result<Child> {
        let child = Command::new(std::env::current_exe()?)
            .args(["serve", "--stop-with-stdin", "--bootstrap", &self.bootstrap])
            .args(["--listen", &format!("{HOST}:{}", self.port), "--dir"])
            .arg(&self.dir)
            .args(self.max_memory_bytes.map(|bytes| format!("--max-memory={bytes}")))
            .env(
                "RUST_LOG",
                std::env::var_os("RUST_LOG").unwrap_or_else(|| "error,openraft=off".into()),
            )
            .stdin(Stdio::piped())
            // Ctrl-C reaches only this process, which stops the nodes itself.
            .process_group(0)
            .spawn()
            .context("cannot start a node")?;
        println!("Node on port {}: process {}", self.port, child.id().unwrap_or_default());
        Ok(child)
    }
}
