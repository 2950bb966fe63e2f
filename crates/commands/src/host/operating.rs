//! What commands ask of the server about its settings, memory and figures.

pub trait Operating {}
