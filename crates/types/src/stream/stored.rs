//! A whole stream as bytes: packed, in a snapshot, as edits for another group, and as a digest.

use std::io;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::block::{Block, Content};
use super::{Consumer, Deliveries, Edit, Group, Pending, Producer, Stream};
use crate::export::Export;
use crate::format::{self, FormatError, Reader, ensure};
use crate::{Loader, Piece, Saver};

/// The largest block of a packed stream.
const MAX_PACKED_BYTES: usize = 2 << 10;
/// How many edits make a run of an export, past the blocks.
const RUN_EDITS: usize = 8192;

impl Stream {
    /// Gives false if it is too large or has more than entries.
    #[inline]
    pub(super) fn pack(&self, packed: &mut Vec<u8>) -> bool {
        let fits = (self.groups.is_empty() && self.producers.tracked() == 0)
            && (self.entries.sealed_bytes() == 0 && self.entries.open_bytes() <= MAX_PACKED_BYTES)
            && self.entries.blocks.iter().all(|block| block.marks.len() <= MAX_PACKED_BYTES);
        if fits {
            packed.clear();
            format::write(packed, self.head);
            if let Some(Block { span, marks, content: Content::Open { directory, body } }) =
                self.entries.blocks.front()
            {
                format::write(packed, (span, &marks[..], &directory[..], body.bytes()));
            }
        }
        fits
    }

    #[inline]
    pub(super) fn unpack(packed: &[u8]) -> Result<Self, FormatError> {
        /// Enough for the next entry, as a rule.
        const ROOM_BYTES: usize = 128;
        let (mut stream, mut packed) = (Self::default(), Reader::new(packed));
        if !packed.is_empty() {
            stream.head = packed.read()?;
        }
        if !packed.is_empty() {
            let (span, marks, directory, bytes): (_, &[u8], &[u8], &[u8]) = packed.read()?;
            let mut body = Vec::with_capacity(bytes.len() + ROOM_BYTES);
            body.extend_from_slice(bytes);
            let content = Content::Open { directory: directory.into(), body: Piece::new(body) };
            stream.entries.push_block(Block { span, marks: marks.into(), content })?;
        }
        packed.finish().map(|()| stream)
    }

    pub(super) fn check(&self) -> Result<(), FormatError> {
        ensure(self.entries.ceiling() <= self.head.last_id, "a block is too new")?;
        self.entries.blocks.iter().try_for_each(Block::check)
    }

    pub(super) fn save_all(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        format::write(head, (self.head, self.entries.block_count(), self.groups.len()));
        for Block { span, marks, content } in &self.entries.blocks {
            format::write(head, (span, &marks[..]));
            match content {
                Content::Open { directory, body } => {
                    format::write(head, Some(&directory[..]));
                    saver.piece(body, head);
                }
                Content::Sealed(sealed) => {
                    format::write(head, None::<&[u8]>);
                    saver.sealed(sealed, head);
                }
            }
        }
        for (name, group) in self.groups() {
            format::write(head, name);
            group.save(saver, head);
        }
        self.producers.save(saver, head);
    }

    pub(super) fn load_all(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        let (own_head, blocks, groups): (_, usize, usize) = head.read()?;
        let mut stream = Self { head: own_head, ..Self::default() };
        for _ in 0..blocks {
            let (span, marks, directory): (_, &[u8], Option<&[u8]>) = head.read()?;
            let content = match directory.map(Vec::from) {
                Some(directory) => Content::Open { directory, body: loader.piece(head)? },
                None => Content::Sealed(loader.sealed(head)?),
            };
            stream.entries.push_block(Block { span, marks: marks.into(), content })?;
        }
        for _ in 0..groups {
            let name: &[u8] = head.read()?;
            ensure(stream.group(name).is_none(), "a group appears twice")?;
            stream.insert_group(name, Group::load(loader, head)?);
        }
        stream.producers = super::Producers::load(loader, head)?;
        stream.check()?;
        stream.due = stream.find_due();
        Ok(stream)
    }

    pub(super) fn digest_all(&self) -> u64 {
        let (mut digest, mut bytes) = (Xxh3Default::new(), Vec::new());
        let mut add = |edit: Edit| {
            bytes.clear();
            format::write(&mut bytes, edit);
            digest.update(&bytes);
        };
        add(Edit::Head(self.head));
        for block in &self.entries.blocks {
            let checksum = match &block.content {
                Content::Open { body, .. } => xxh3_64(body.bytes()),
                Content::Sealed(sealed) => sealed.checksum(),
            };
            add(block_edit(block, &checksum.to_le_bytes()));
        }
        self.parts().for_each(|part| part.emit(&mut add));
        digest.digest()
    }

    /// All but the head and the blocks.
    fn parts(&self) -> impl Iterator<Item = Part<'_, impl Iterator<Item = Pending>>> {
        let groups = self.groups().flat_map(|(name, group)| {
            let consumers = group.consumers().map(move |it| Part::Consumer(name, it));
            let pending = group.parts().map(move |it| Part::Pending(name, group, it));
            [Part::Group(name, group)].into_iter().chain(consumers).chain(pending)
        });
        groups.chain(self.producers.iter().map(|(name, it)| Part::Producer(name, it)))
    }
}

/// A bounded part of a stream, with the name of its group or producer.
enum Part<'a, I> {
    Group(&'a [u8], &'a Group),
    Consumer(&'a [u8], &'a Consumer),
    Pending(&'a [u8], &'a Group, I),
    Producer(&'a [u8], &'a Producer),
}

impl<I: Iterator<Item = Pending>> Part<'_, I> {
    fn emit(self, emit: &mut dyn FnMut(Edit)) {
        match self {
            Self::Group(name, group) => {
                emit(Edit::Progress { group: name, progress: group.progress });
                emit(Edit::Policy { group: name, policy: group.policy() });
                // With no entries, it only sets the next serial number.
                let (at, serial) = (crate::UnixMillis(0), group.next_serial);
                emit(Edit::Deliver { group: name, consumer: None, at, serial, entries: &[] });
            }
            Self::Consumer(group, Consumer { name, presence, .. }) => {
                emit(Edit::Presence { group, consumer: name, presence: *presence });
            }
            Self::Pending(name, group, all) => all.for_each(|pending| {
                let Pending { id, delivered_at: at, deliveries, serial, .. } = pending;
                let (consumer, entries) =
                    (group.owner(&pending), &Deliveries::one(id, deliveries).0);
                emit(Edit::Deliver { group: name, consumer, at, serial, entries });
            }),
            Self::Producer(producer, added) => {
                added.iter().for_each(|(tag, id)| emit(Edit::Remember { producer, tag, id }));
            }
        }
    }
}

fn block_edit<'a>(block: &'a Block, bytes: &'a [u8]) -> Edit<'a> {
    let directory = match &block.content {
        Content::Open { directory, .. } => Some(&directory[..]),
        Content::Sealed(_) => None,
    };
    Edit::Block { span: block.span, marks: &block.marks, directory, bytes }
}

/// The cursor counts blocks, and then parts.
impl Export for Stream {
    fn export(&self, cursor: u64, emit: &mut dyn FnMut(Edit)) -> io::Result<Option<u64>> {
        if cursor == 0 {
            emit(Edit::Head(self.head));
        }
        if let Some(block) = self.entries.blocks.get(cursor as usize) {
            match &block.content {
                Content::Open { body, .. } => emit(block_edit(block, body.bytes())),
                Content::Sealed(sealed) => emit(block_edit(block, &sealed.load()?)),
            }
            return Ok(Some(cursor + 1));
        }
        let mut edits = 0;
        let parts = self.parts().skip(cursor as usize - self.entries.block_count());
        for (cursor, part) in (cursor..).zip(parts) {
            if edits >= RUN_EDITS {
                return Ok(Some(cursor));
            }
            part.emit(&mut |edit| {
                edits += 1;
                emit(edit);
            });
        }
        Ok(None)
    }
}
