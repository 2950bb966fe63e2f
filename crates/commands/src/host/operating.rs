//! What commands ask of the server about its settings, memory and figures.

pub use crate::families::config::Config;

pub trait Operating {
    /// The settings in force on this node.
    fn config(&self) -> Config;

    /// Sets the counters that `INFO` shows to zero.
    fn reset_statistics(&self);
}
