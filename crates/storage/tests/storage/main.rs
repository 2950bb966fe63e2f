//! The log and the snapshots, on real files.

mod directory;
mod faulty_disk;
mod log_damage;
mod log_faults;
mod log_model;
mod snapshots;
