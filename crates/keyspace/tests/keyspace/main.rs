//! The keyspace through its public interface. Every random test is seeded.

mod bad_bytes;
mod eviction;
mod expiry;
mod hashes;
mod leader;
mod model;
mod moves;
mod scan;
mod sequences;
mod sets;
mod slots;
mod snapshots;
mod sorted_sets;
mod streams;
