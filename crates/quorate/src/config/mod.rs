//! Turns flags, the environment and a TOML file into a node's settings.

mod address;
mod memory;

use std::net::SocketAddr;
use std::num::{NonZeroU8, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytesize::ByteSize;
use quorate_cluster::{Addresses, Seeds, Settings};
use quorate_replication::ReadMode;
use quorate_server::ServerSettings;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use self::address::Address;
pub use self::memory::system_memory_bytes;

const DEFAULT_LISTEN: &str = "127.0.0.1:7000";
const DEFAULT_DIR: &str = "quorate-data";
pub const ADMIN_PORT_OFFSET: u16 = 1000;
pub const PEER_PORT_OFFSET: u16 = 10_000;
/// Every group costs each of its nodes heartbeats, connections and a table of slots.
const MAX_GROUPS: u16 = 256;
const MAX_ZONE_BYTES: usize = 64;
const MIN_LOG_BUDGET: ByteSize = ByteSize::mib(1);
const MAX_LOG_BUDGET: ByteSize = ByteSize::tib(1);
const MIN_STREAM_CACHE: ByteSize = ByteSize::mib(1);
const MIN_MAX_MEMORY: ByteSize = ByteSize::mib(1);

#[derive(clap::Args)]
#[command(after_help = "The environment variables QUORATE_PASSWORD and QUORATE_CLUSTER_SECRET \
                        override the file's secrets. RUST_LOG sets what is logged.")]
pub struct Flags {
    /// A TOML file of settings, which flags override
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the node keeps its data [default: quorate-data]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Where clients connect. The admin API is 1000 ports up, peers 10000 [default: 127.0.0.1:7000]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Address>,
    /// The client addresses of all the nodes of a new cluster, this one included
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', conflicts_with = "join")]
    bootstrap: Vec<Address>,
    /// The client address of any node of a running cluster
    #[arg(long, value_name = "HOST:PORT")]
    join: Option<Address>,
    /// How many slot groups a new cluster has [default: one for each node]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_GROUPS)))]
    groups: Option<u16>,
    /// How much data the node may hold, such as 4GiB [default: under half of its memory]
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<ByteSize>,
    /// Nodes that may fail together share a zone, and a group's replicas are spread over zones
    #[arg(long, value_name = "NAME")]
    zone: Option<String>,
    /// Listen beyond loopback without a password and a cluster secret
    #[arg(long)]
    insecure: bool,
    /// Stop when standard input closes, as `dev` has its nodes do
    #[arg(long, hide = true)]
    pub stop_with_stdin: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    dir: Option<PathBuf>,
    listen: Option<Address>,
    advertise: Option<Address>,
    admin_listen: Option<Address>,
    admin_advertise: Option<Address>,
    peer_listen: Option<Address>,
    peer_advertise: Option<Address>,
    bootstrap: Vec<Address>,
    join: Option<Address>,
    groups: Option<u16>,
    replicas: Option<NonZeroU8>,
    zone: Option<String>,
    rebuild_after_seconds: Option<u64>,
    insecure: bool,
    #[serde(deserialize_with = "secret")]
    password: Option<String>,
    #[serde(deserialize_with = "secret")]
    cluster_secret: Option<String>,
    reads: ReadMode,
    log_budget: Option<ByteSize>,
    stream_cache: Option<ByteSize>,
    max_clients: Option<NonZeroUsize>,
    max_memory: Option<ByteSize>,
}

/// serde's own complaint would quote the value.
fn secret<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    String::deserialize(value).map(Some).map_err(|_| D::Error::custom("it must be a quoted string"))
}

pub struct Config {
    pub dir: PathBuf,
    pub client_listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub peer_listen: SocketAddr,
    pub node: Settings,
    pub server: ServerSettings,
}

impl Config {
    pub fn load(flags: Flags) -> anyhow::Result<Self> {
        let Some(path) = flags.config.clone() else { return File::default().with(flags).resolve() };
        let config = File::read(&path).and_then(|file| file.with(flags).resolve());
        config.with_context(|| path.display().to_string())
    }
}

impl File {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path)?;
        // The library's own message quotes the line, which may hold a secret.
        let describe = |error: &toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.rsplit('\n').next().unwrap_or_default();
            let key = line
                .split_once('=')
                .map(|(key, _)| format!("{}: ", key.trim()))
                .unwrap_or_default();
            anyhow!(
                "line {}: {key}{}",
                before.matches('\n').count() + 1,
                error.message().trim().replace('\n', "; ")
            )
        };
        toml::from_str(&text).map_err(|error| describe(&error))
    }

    fn with(mut self, flags: Flags) -> Self {
        if flags.join.is_some() || !flags.bootstrap.is_empty() {
            (self.bootstrap, self.join) = (flags.bootstrap, flags.join);
        }
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            dir: flags.dir.or(self.dir),
            listen: flags.listen.or(self.listen),
            zone: flags.zone.or(self.zone),
            groups: flags.groups.or(self.groups),
            max_memory: flags.max_memory.or(self.max_memory),
            insecure: flags.insecure || self.insecure,
            password: variable("QUORATE_PASSWORD").or(self.password),
            cluster_secret: variable("QUORATE_CLUSTER_SECRET").or(self.cluster_secret),
            ..self
        }
    }

    fn resolve(self) -> anyhow::Result<Config> {
        self.check_values()?;
        let listen =
            self.listen.clone().unwrap_or_else(|| DEFAULT_LISTEN.parse().expect("it is valid"));
        let derived = |given: &Option<Address>, key: &str, offset| {
            let too_high =
                || format!("listen: port {} is too high to derive {key} from", listen.port);
            given.clone().or_else(|| listen.ports_up(offset)).with_context(too_high)
        };
        let admin = derived(&self.admin_listen, "admin_listen", ADMIN_PORT_OFFSET)?;
        let peer = derived(&self.peer_listen, "peer_listen", PEER_PORT_OFFSET)?;
        let client_listen = self.socket_address("listen", &listen)?;
        let admin_listen = self.socket_address("admin_listen", &admin)?;
        let peer_listen = self.socket_address("peer_listen", &peer)?;

        let client = self.advertise.clone().unwrap_or_else(|| listen.clone());
        ensure!(
            !client.is_wildcard(),
            "advertise: others cannot reach {client}; give this node's own address"
        );
        let advertised = |given: Option<Address>, bound: Address| {
            let follows_client = bound.is_wildcard() || bound.host == listen.host;
            let host = if follows_client { client.host.clone() } else { bound.host };
            given.unwrap_or(Address { host, port: bound.port }).to_string()
        };
        let addresses = Addresses {
            admin: advertised(self.admin_advertise, admin),
            peer: advertised(self.peer_advertise, peer),
            client: client.to_string(),
        };
        let seeds = match (self.join, self.bootstrap.as_slice()) {
            (None, []) => Seeds::Alone,
            (None, list) => Seeds::Bootstrap(list.iter().map(Address::to_string).collect()),
            (Some(address), []) => Seeds::Join(address.to_string()),
            (Some(_), _) => bail!("join: give either join or bootstrap, not both"),
        };

        let defaults = Settings::new(addresses, seeds);
        let node = Settings {
            zone: self.zone,
            rebuild_after: self.rebuild_after_seconds.map_or(defaults.rebuild_after, |seconds| {
                (seconds > 0).then(|| Duration::from_secs(seconds))
            }),
            groups: self.groups,
            replicas: self.replicas.map_or(defaults.replicas, |count| count.get().into()),
            cluster_secret: self.cluster_secret.unwrap_or_default(),
            reads: self.reads,
            log_budget_bytes: self
                .log_budget
                .map_or(defaults.log_budget_bytes, |size| size.as_u64()),
            stream_cache_bytes: self
                .stream_cache
                .map_or(defaults.stream_cache_bytes, |size| size.as_u64()),
            ..defaults
        };
        let max_clients =
            self.max_clients.map_or(ServerSettings::default().max_clients, usize::from);
        let server = ServerSettings {
            password: self.password,
            max_clients,
            max_memory_bytes: self.max_memory.map(|size| size.as_u64()),
            system_memory_bytes: system_memory_bytes(),
        };
        let dir = self.dir.unwrap_or_else(|| DEFAULT_DIR.into());
        Ok(Config { dir, client_listen, admin_listen, peer_listen, node, server })
    }

    fn check_values(&self) -> anyhow::Result<()> {
        let groups = self.groups.unwrap_or(1);
        ensure!(
            (1..=MAX_GROUPS).contains(&groups),
            "groups: {groups} is not from 1 to {MAX_GROUPS}"
        );
        let is_fit = |zone: &String| (1..=MAX_ZONE_BYTES).contains(&zone.len());
        ensure!(self.zone.iter().all(is_fit), "zone: it must have 1 to {MAX_ZONE_BYTES} bytes");
        let budget = self.log_budget.unwrap_or(MIN_LOG_BUDGET);
        ensure!(
            (MIN_LOG_BUDGET..=MAX_LOG_BUDGET).contains(&budget),
            "log_budget: {budget} is not from {MIN_LOG_BUDGET} to {MAX_LOG_BUDGET}"
        );
        let cache = self.stream_cache.unwrap_or(MIN_STREAM_CACHE);
        ensure!(cache >= MIN_STREAM_CACHE, "stream_cache: {cache} is below {MIN_STREAM_CACHE}");
        let max_memory = self.max_memory.unwrap_or(MIN_MAX_MEMORY);
        ensure!(max_memory >= MIN_MAX_MEMORY, "max_memory: {max_memory} is below {MIN_MAX_MEMORY}");
        for (key, secret) in
            [("password", &self.password), ("cluster_secret", &self.cluster_secret)]
        {
            ensure!(secret.as_deref() != Some(""), "{key}: it is empty");
        }
        Ok(())
    }

    fn socket_address(&self, key: &str, address: &Address) -> anyhow::Result<SocketAddr> {
        let resolved =
            address.resolve().with_context(|| format!("{key}: cannot resolve {address}"))?;
        let has_secrets = self.password.is_some() && self.cluster_secret.is_some();
        ensure!(
            resolved.ip().is_loopback() || has_secrets || self.insecure,
            "{key}: {address} is beyond loopback, which needs a password and a cluster secret; set \
             password and cluster_secret (or QUORATE_PASSWORD and QUORATE_CLUSTER_SECRET), or give --insecure"
        );
        Ok(resolved)
    }
}
