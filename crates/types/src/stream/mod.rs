//! Streams: entries in blocks, consumer groups, and what idempotent producers have added.
//!
//! A stream exists even when it has no entries. A small one without groups or producers is packed:
//! its [`Head`] and then its one open block, if it has entries. That is unpacked for each use.
//!
//! Unlike other types, a stream has the same blocks on every replica, and edits name places in
//! them. So neither replay nor a digest needs the bytes of a sealed block.

mod access;
mod aging;
mod block;
mod edit;
mod entries;
mod group;
mod id;
mod policy;
mod producers;
mod progress;
mod rows;
mod run;
mod stored;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;

use bincode::{Decode, Encode};

pub use self::access::{Access, Unreadable};
pub use self::edit::{Deliveries, Edit};
pub use self::entries::Entries;
pub use self::group::{Consumer, Group, MAX_DELIVERIES, Pending, Presence};
pub use self::id::Id;
pub use self::policy::Policy;
pub use self::producers::{Producer, Producers};
pub use self::progress::Progress;
pub use self::run::{Entry, Fields, Spot};
use crate::format::{FormatError, Reader};
use crate::{Collection, Editor, Kind, Loader, Ref, Saver, UnixMillis};

/// The most that the names and values of one entry may come to.
pub const MAX_ENTRY_BYTES: usize = 1 << 30;

/// The widest window in which a producer's entries are remembered.
pub const MAX_WINDOW_SECONDS: u32 = 86_400;
pub const MAX_WINDOW_ENTRIES: u32 = 10_000;

/// About what keeping a name in a map takes, beside its bytes.
const NAME_OVERHEAD_BYTES: usize = 112;

/// A stream's counters and settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Head {
    /// New entries must have a higher id.
    pub last_id: Id,
    pub max_deleted_id: Id,
    pub entries_added: u64,
    /// For how long, and how many, of a producer's entries are remembered.
    pub window_seconds: u32,
    pub window_entries: u32,
    pub tags_added: u64,
    pub tags_repeated: u64,
    /// Entries whose ids are older are removed.
    pub max_age_ms: Option<u64>,
}

impl Default for Head {
    fn default() -> Self {
        Self {
            last_id: Id::ZERO,
            max_deleted_id: Id::ZERO,
            entries_added: 0,
            window_seconds: 100,
            window_entries: 100,
            tags_added: 0,
            tags_repeated: 0,
            max_age_ms: None,
        }
    }
}

#[derive(Clone, Default)]
pub struct Stream {
    pub head: Head,
    pub entries: Entries,
    pub producers: Producers,
    groups: BTreeMap<Box<[u8]>, Box<Group>>,
    group_bytes: usize,
    /// Nothing is due earlier. Replicas need not agree on it.
    due: Option<UnixMillis>,
}

impl Stream {
    #[inline]
    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.groups.get(name).map(|group| &**group)
    }

    /// In the order of their names.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = (&[u8], &Group)> {
        self.groups.iter().map(|(name, group)| (&**name, &**group))
    }
}

impl<'a> Ref<'a, Stream> {
    #[inline]
    pub fn open(self) -> Cow<'a, Stream> {
        match self {
            Self::Packed(packed) => Cow::Owned(Stream::unpack(packed).expect("it was checked")),
            Self::Large(stream) => Cow::Borrowed(stream),
        }
    }

    #[inline]
    pub fn head(self) -> Head {
        match self {
            Self::Packed([]) => Head::default(),
            Self::Packed(packed) => Reader::new(packed).read().expect("it was checked"),
            Self::Large(stream) => stream.head,
        }
    }

    /// Whether there is a stream at all, as opposed to what a missing key reads as.
    #[inline]
    pub fn exists(self) -> bool {
        !matches!(self, Self::Packed([]))
    }

    /// The stream and its group of that name.
    #[inline]
    pub fn with_group(self, name: &[u8]) -> Option<(&'a Stream, &'a Group)> {
        let Self::Large(stream) = self else { return None };
        Some((stream, stream.group(name)?))
    }
}

impl Collection for Stream {
    const KIND: Kind = Kind::Stream;
    type Edit<'a> = Edit<'a>;

    #[inline]
    fn replay(editor: &mut Editor<Self>, edit: Edit) -> Result<(), FormatError> {
        editor.try_apply(edit)
    }

    fn check_packed(packed: &[u8]) -> Result<(), FormatError> {
        Self::unpack(packed)?.check()
    }

    fn save(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        self.save_all(saver, head);
    }

    fn load(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        Self::load_all(loader, head)
    }

    fn is_empty(&self) -> bool {
        false
    }

    /// It leaves out the bytes of sealed blocks.
    #[inline]
    fn memory_bytes(&self) -> usize {
        let parts = self.entries.memory_bytes() + self.group_bytes + self.producers.memory_bytes;
        size_of::<Self>() + parts
    }

    /// Commands pay for each entry by its size instead.
    fn has_long_elements(&self) -> bool {
        false
    }

    fn digest(stream: Ref<Self>) -> u64 {
        stream.open().digest_all()
    }

    fn encoding(_: Ref<Self>) -> &'static str {
        "stream"
    }

    #[inline]
    fn due(stream: Ref<Self>) -> Option<UnixMillis> {
        match stream {
            Ref::Large(stream) => stream.due,
            Ref::Packed(_) => stream.head().max_age_ms.and_then(|_| stream.open().entries_due()),
        }
    }
}
