//! The data types that keys hold.
