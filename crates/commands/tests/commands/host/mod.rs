//! A host with a clock that moves only when it is moved. The fuzz target of requests shares it.

mod messaging;
mod operating;
mod scripting;

use std::sync::Arc;
use std::time::Duration;

use quorate_commands::{Client, Host, Registry, Session, Statistics, Topology};

#[derive(Default)]
pub struct FakeHost {
    pub now_ms: i64,
    pub password: Option<&'static str>,
    pub topology: Topology,
    pub synced_copies: usize,
    pub registry: Arc<Registry>,
    pub scripts: quorate_commands::Scripts,
    pub switchboard: quorate_commands::Switchboard,
}

impl Host for FakeHost {
    fn now(&self) -> Duration {
        Duration::from_millis(self.now_ms as u64)
    }

    fn topology(&self) -> Topology {
        self.topology.clone()
    }

    fn registry(&self) -> Arc<Registry> {
        self.registry.clone()
    }

    fn peer_address(&self) -> String {
        "127.0.0.1:17000".into()
    }

    fn requires_password(&self) -> bool {
        self.password.is_some()
    }

    fn password_matches(&self, password: &[u8]) -> bool {
        self.password.unwrap().as_bytes() == password
    }

    fn clients(&self) -> Vec<Client> {
        let client = |id| Client {
            session: Session::new(id, true).at(&format!("127.0.0.1:{}", 50_000 + id)),
            activity: Default::default(),
            local_address: "127.0.0.1:7000".into(),
            age: Duration::from_secs(5),
            idle: Duration::ZERO,
            buffer_bytes: 0,
        };
        vec![client(2), client(1)]
    }

    fn statistics(&self) -> Statistics {
        Statistics {
            keys: 3,
            expiring_keys: 1,
            memory: quorate_commands::MemoryUse { data_bytes: 1536, ..Default::default() },
            ..Statistics::default()
        }
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        vec![("port", "7000".into()), ("timeout", "30".into())]
    }

    fn synced_copies(&self) -> usize {
        self.synced_copies
    }
}
