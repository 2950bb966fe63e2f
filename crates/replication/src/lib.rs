//! Replicas that execute first and replicate after, on openraft, and the transport between nodes.
//!
//! A leader changes its [`Machine`] at once, during a [`Turn`]. The changes gather in a batch, and
//! whoever made or saw them asks the [`Leadership`] whether that batch committed before showing
//! anything. This crate knows nothing of Redis.

mod ids;
mod log_store;
mod machine;
mod peer;
mod raft_types;
mod replica;
pub mod timing;
pub mod wire;

pub use ids::{BatchNumber, ClusterId, Identity, LeadershipId, NodeId, ReplicaId};
pub use machine::{Cut, Machine, Summary};
pub use peer::{Listener, Network, PeerService, Peers, Socket, Tcp, Tunnel, decode_frames};
pub use replica::{
    Counters, Environment, Leadership, Outcome, Progress, ReadMode, Replica, ReplicaStatus,
    Salvage, Turn,
};
