//! Slots, tables, expiry, effect records and the view that commands use.
