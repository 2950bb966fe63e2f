//! The keyspace through its public interface. Every random test is seeded.

mod bad_bytes;
mod expiry;
mod leader;
mod model;
mod scan;
mod slots;
mod snapshots;
