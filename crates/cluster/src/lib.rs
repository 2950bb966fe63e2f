//! A node's part in a cluster: slot groups, the catalog, and knowing who leads what.
//!
//! - `start` reads the data directory, and `formation` finds or founds the cluster.
//! - `gossip` tells every node what the others' replicas are doing, which `routing` reads.
//! - `slot_group` runs a leader's commands, and tells its `audience` what they changed.
//! - `operations` change what the catalog wants, as the `planner` lays it out.
//! - `hosting` starts and stops replicas as each group's `placement` says.
//! - `moves` brings slots to where the catalog wants them, and `owners` tracks where they are.
//! - `blocks` has snapshots taken so that the sealed blocks of streams can leave memory.
//! - `meters` counts requests, and `survey` gathers every node's figures.
//! - `upkeep`, `members` and `balance` keep the log short, the replicas whole and the leaders spread.
//! - `recovery` works offline, after a majority is lost for good.

mod audience;
mod balance;
mod blocks;
mod catalog;
mod catalog_change;
mod formation;
mod gossip;
mod holdings;
mod hosting;
mod members;
mod message;
mod meters;
mod moves;
mod node;
mod node_file;
mod operations;
mod owners;
mod placement;
mod planner;
mod platform;
mod recovery;
mod relay;
mod routing;
mod slot_group;
mod start;
mod survey;
mod tunnel;
mod upkeep;

pub use audience::{Feed, Interest, Served, Waiter, Waiting, Watch};
pub use blocks::Blocks;
pub use catalog::{Addresses, CATALOG, Catalog, Entries, Member};
pub use catalog_change::Replaced;
pub use holdings::{Holdings, memory_bytes};
pub use meters::{Meters, Process, Traffic};
pub use node::Node;
pub use operations::{
    Goal, GroupChange, NodeChange, Operation, OperationId, Plan, Progress, Refusal, Share,
    SlotMove, State as OperationState, Weight,
};
pub use placement::Placement;
pub use platform::{Platform, RealWorld, Seeds, Settings, World};
pub use recovery::{GroupOutlook, Recovery};
pub use routing::{ClusterView, GroupView, MemberView, Route};
pub use slot_group::{Caller, Effect, Groups, SlotGroup};
pub use start::StartError;
pub use survey::{ReplicaReport, Report, Survey};
