//! Client connections and the admin HTTP API.

mod admin;
mod clients;
mod connection;
mod feed;
mod forward;
mod gate;
mod host;
mod messaging;
mod operating;
mod registry;
mod scripting;
mod topics;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub use admin::{api, serve_admin};
pub use operating::default_memory_limit;
use parking_lot::Mutex;
use quorate_cluster::Node;
pub use quorate_commands::SCRIPT_STACK_BYTES;
use quorate_commands::{Registry, Switchboard};
use quorate_replication::Listener;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::clients::Clients;
use crate::forward::Links;
use crate::gate::Gate;
use crate::messaging::Pause;
use crate::operating::Operations;
use crate::topics::Topics;

/// How long a node that has handed over goes on redirecting clients, so that they learn of it.
const LINGER: Duration = Duration::from_millis(150);
const LAST_REPLIES_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct ServerSettings {
    /// For `AUTH` and as the admin API's bearer token.
    pub password: Option<String>,
    pub max_clients: usize,
    /// The limit on the node's data. The default follows from `system_memory_bytes`.
    pub max_memory_bytes: Option<u64>,
    /// What the process may use in all.
    pub system_memory_bytes: Option<u64>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            password: None,
            max_clients: 16_384,
            max_memory_bytes: None,
            system_memory_bytes: None,
        }
    }
}

pub struct Server {
    node: Arc<Node>,
    password_digest: Option<[u8; 32]>,
    clients: Clients,
    switchboard: Switchboard,
    /// Held while `node.interest` is brought up to date with the switchboard.
    interest_lock: Mutex<()>,
    pause: watch::Sender<Option<Pause>>,
    gate: Gate,
    operations: Operations,
    started_at: Instant,
    commands_processed: AtomicU64,
    /// Connections that have run commands and not yet queued the replies.
    busy_connections: AtomicU64,
    /// How many commands have blocked, which gives each its place in line.
    blocked_commands: AtomicU64,
    registry: Mutex<Arc<Registry>>,
    scripts: quorate_commands::Scripts,
    links: Links,
    topics: Topics,
}

impl Server {
    /// Starts answering clients.
    pub fn start(
        node: Arc<Node>,
        settings: ServerSettings,
        mut listener: Box<dyn Listener>,
    ) -> Arc<Self> {
        let server = Arc::new(Self {
            operations: Operations::new(&node, &settings),
            node,
            password_digest: settings.password.map(|password| Sha256::digest(password).into()),
            clients: Clients::new(settings.max_clients),
            switchboard: Switchboard::default(),
            interest_lock: Mutex::default(),
            pause: watch::Sender::new(None),
            gate: Gate::start(),
            started_at: Instant::now(),
            commands_processed: AtomicU64::new(0),
            busy_connections: AtomicU64::new(0),
            blocked_commands: AtomicU64::new(0),
            registry: Mutex::default(),
            scripts: Default::default(),
            links: Links::default(),
            topics: Topics::default(),
        });
        tokio::spawn(server.clone().follow_feeds());
        tokio::spawn(server.clone().operate());
        tokio::spawn(server.clone().serve_tunnels());
        tokio::spawn(server.clone().tend_topics());
        server.start_messaging();
        let shared = server.clone();
        tokio::spawn(async move {
            loop {
                let (socket, address) = listener.next().await;
                shared.gate.pay_for_socket().await;
                tokio::spawn(connection::serve(
                    shared.clone(),
                    socket,
                    address,
                    shared.password_digest.is_none(),
                ));
            }
        });
        server
    }

    /// Hands over leadership and answers the requests under way. The process should then exit.
    pub async fn stop(&self) {
        self.node.leave().await;
        if self.clients.count() > 0 {
            sleep(LINGER).await;
        }
        let answered = async {
            while self.busy_connections.load(Ordering::Relaxed) > 0
                || self.clients.output_bytes() > 0
                || self.node.is_relaying()
            {
                sleep(Duration::from_millis(1)).await;
            }
        };
        _ = timeout(LAST_REPLIES_TIMEOUT, answered).await;
    }

    /// Takes the same time whatever the guess.
    fn accepts_password(&self, guess: &[u8]) -> bool {
        self.password_digest.is_none_or(|digest| Sha256::digest(guess).ct_eq(&digest).into())
    }
}
