//! What scripts ask of the server.

pub trait Scripting {}
