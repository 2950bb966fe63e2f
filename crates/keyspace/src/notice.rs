//! What listeners are told once a batch has committed. None of it is logged.

use crate::{Kind, SlotSet};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    Event(Event),
    /// For clients that cache the key. `client` is the id of the connection that changed it, or 0.
    Changed {
        key: Box<[u8]>,
        client: u64,
    },
    /// For clients that cache any key.
    Flushed,
    /// Published by a script or in a transaction.
    Message(Message),
    /// These slots have moved to another group.
    Departed(SlotSet),
}

/// A keyspace notification.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub class: EventClass,
    pub name: &'static str,
    pub key: Box<[u8]>,
    /// The fields that it is about, where its type names them.
    pub parts: Vec<Box<[u8]>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub channel: Vec<u8>,
    pub payload: Vec<u8>,
    pub is_sharded: bool,
}

/// The classes that `notify-keyspace-events` chooses among.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventClass {
    Generic,
    String,
    List,
    Set,
    Hash,
    SortedSet,
    Array,
    Expired,
    Evicted,
    KeyMiss,
    New,
    Overwritten,
    TypeChanged,
    Stream,
}

impl From<Kind> for EventClass {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::String => Self::String,
            Kind::List => Self::List,
            Kind::Set => Self::Set,
            Kind::SortedSet => Self::SortedSet,
            Kind::Hash => Self::Hash,
            Kind::Array => Self::Array,
            Kind::Stream => Self::Stream,
        }
    }
}

/// A set of classes, with one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventClasses(pub u32);

impl EventClasses {
    pub const ALL: Self = Self(u32::MAX);

    #[inline]
    pub fn contains(self, class: EventClass) -> bool {
        self.0 & 1 << class as u32 != 0
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl FromIterator<EventClass> for EventClasses {
    fn from_iter<I: IntoIterator<Item = EventClass>>(classes: I) -> Self {
        Self(classes.into_iter().fold(0, |bits, class| bits | 1 << class as u32))
    }
}
