//! Slot groups, the catalog, formation and placement.
