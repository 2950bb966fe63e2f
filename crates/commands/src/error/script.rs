//! The errors of one family.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptError {}
