//! The errors of `CONFIG` and of the commands that report on memory.

const SWITCH: &str = "Please note that when switching between policies at runtime LRU and LFU data \
                      will take some time to adjust.";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("ERR Unknown option or number of arguments for CONFIG SET - '{0}'")]
    Unknown(Box<str>),
    #[error("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    Refused { name: Box<str>, reason: Box<str> },

    #[error("ERR An LFU maxmemory policy is not selected, access frequency not tracked. {SWITCH}")]
    FrequencyNotTracked,
    #[error("ERR An LFU maxmemory policy is selected, idle time not tracked. {SWITCH}")]
    IdleTimeNotTracked,

    #[error("ERR REPLICAOF not allowed in cluster mode.")]
    ReplicaOf,
}
