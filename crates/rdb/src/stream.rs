//! Reads and writes streams. Each of the five encodings adds to the one before.
//!
//! ```text
//! stream    nodes, length, last id, 2: (first id, highest deleted id, entries added), groups,
//!           4: (window in seconds and entries, producers, ids added and repeated)
//! node      its base id, and a listpack: live, deleted, number of names, names, 0, entries
//! entry     flags, ms and seq from the base, values or (number of pairs, pairs), size in elements
//! group     name, last id, 2: entries read, pending entries, consumers, 5: released ids
//! consumer  name, time seen, 3: time active, pending ids
//! ```

use std::borrow::Cow;

use crate::packed::{Layout, Listpack, Packed};
use crate::{Error, MAX_EXPANDED_BYTES, Reader, Writer, ensure};

/// The number of each encoding, and the first version of RDB that has it.
const ENCODINGS: [(u8, u16); 5] = [(15, 9), (19, 10), (21, 11), (26, 13), (27, 14)];
const IS_DELETED: i64 = 1;
const HAS_NODE_NAMES: i64 = 2;
const MAX_NODE_ENTRIES: i64 = 100;
const MAX_NODE_BYTES: usize = 4096;

/// Milliseconds, and a sequence number.
pub type Id = (u64, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamEncoding(usize);

/// All of a stream but its entries.
#[derive(Default)]
pub struct State<'a> {
    pub length: u64,
    pub last_id: Id,
    pub first_id: Id,
    pub max_deleted_id: Id,
    pub entries_added: u64,
    pub groups: Vec<Group<'a>>,
    pub idempotency: Option<Idempotency<'a>>,
}

pub struct Group<'a> {
    pub name: Cow<'a, [u8]>,
    pub last_id: Id,
    pub entries_read: Option<u64>,
    pub pending: Vec<Pending>,
    pub consumers: Vec<Consumer<'a>>,
    /// The pending entries that have no consumer, in the order of their release.
    pub released: Vec<Id>,
}

pub struct Pending {
    pub id: Id,
    pub delivered_ms: i64,
    pub deliveries: u64,
}

pub struct Consumer<'a> {
    pub name: Cow<'a, [u8]>,
    pub seen_ms: i64,
    /// -1 for never.
    pub active_ms: i64,
    pub pending: Vec<Id>,
}

pub struct Idempotency<'a> {
    pub window_seconds: u64,
    pub window_entries: u64,
    pub producers: Vec<Producer<'a>>,
    pub added: u64,
    pub repeated: u64,
}

pub struct Producer<'a> {
    pub name: Cow<'a, [u8]>,
    /// Its own id for each entry, oldest first.
    pub entries: Vec<(Cow<'a, [u8]>, Id)>,
}

impl StreamEncoding {
    pub(crate) fn of(code: u8) -> Option<Self> {
        ENCODINGS.iter().position(|&(known, _)| known == code).map(|index| Self(index + 1))
    }

    /// Visits each entry with its names and values in turn, and gives the rest.
    pub fn read<'a, E: From<Error>>(
        self,
        reader: &mut Reader<'a>,
        mut visit: impl FnMut(Id, &mut dyn Iterator<Item = &[u8]>) -> Result<(), E>,
    ) -> Result<State<'a>, E> {
        for _ in 0..reader.length()? {
            let base = reader.string()?;
            ensure(base.len() == size_of::<Id>())?;
            read_node(raw_id(&mut Reader::new(&base))?, &reader.string()?, &mut visit)?;
        }
        Ok(self.read_state(reader)?)
    }

    fn read_state<'a>(self, reader: &mut Reader<'a>) -> Result<State<'a>, Error> {
        let (length, last_id) = (reader.length()?, id(reader)?);
        let mut state = State { length, last_id, entries_added: length, ..State::default() };
        if self.0 >= 2 {
            (state.first_id, state.max_deleted_id) = (id(reader)?, id(reader)?);
            state.entries_added = reader.length()?;
        }
        state.groups = list(reader, |reader| self.read_group(reader))?;
        if self.0 >= 4 {
            state.idempotency = Some(Idempotency {
                window_seconds: reader.length()?,
                window_entries: reader.length()?,
                producers: list(reader, |reader| {
                    let name = reader.string()?;
                    Ok(Producer { name, entries: list(reader, |it| Ok((it.string()?, id(it)?)))? })
                })?,
                added: reader.length()?,
                repeated: reader.length()?,
            });
        }
        Ok(state)
    }

    fn read_group<'a>(self, reader: &mut Reader<'a>) -> Result<Group<'a>, Error> {
        let read_pending = |reader: &mut Reader| {
            let (id, delivered_ms) = (raw_id(reader)?, reader.signed(8)?);
            Ok(Pending { id, delivered_ms, deliveries: reader.length()? })
        };
        let read_consumer = |reader: &mut Reader<'a>| {
            let (name, seen_ms) = (reader.string()?, reader.signed(8)?);
            let active_ms = if self.0 >= 3 { reader.signed(8)? } else { seen_ms };
            Ok(Consumer { name, seen_ms, active_ms, pending: list(reader, raw_id)? })
        };
        Ok(Group {
            name: reader.string()?,
            last_id: id(reader)?,
            entries_read: (self.0 >= 2)
                .then(|| reader.length())
                .transpose()?
                .filter(|&n| n != u64::MAX),
            pending: list(reader, read_pending)?,
            consumers: list(reader, read_consumer)?,
            released: if self.0 >= 5 { list(reader, raw_id)? } else { Vec::new() },
        })
    }
}

fn read_node<E: From<Error>>(
    base: Id,
    bytes: &[u8],
    visit: &mut impl FnMut(Id, &mut dyn Iterator<Item = &[u8]>) -> Result<(), E>,
) -> Result<(), E> {
    let node = &mut Packed::new(Layout::Listpack, bytes)?;
    let (mut live, _deleted, name_count) = (integer(node)?, integer(node)?, integer(node)?);
    let names = elements(node, name_count)?;
    ensure(integer(node)? == 0)?;
    while node.has_more()? {
        let (flags, ms, seq) = (integer(node)?, integer(node)?, integer(node)?);
        let id = (base.0.wrapping_add_signed(ms), base.1.wrapping_add_signed(seq));
        let has_names = flags & HAS_NODE_NAMES == 0;
        let count = if has_names { integer(node)?.saturating_mul(2) } else { name_count };
        let (words, _size) = (elements(node, count)?, integer(node)?);
        if flags & IS_DELETED == 0 {
            live = live.saturating_sub(1);
            let words = words.iter().map(|word| &**word);
            match has_names {
                true => visit(id, &mut { words })?,
                false => {
                    visit(id, &mut names.iter().zip(words).flat_map(|(name, it)| [&**name, it]))?
                }
            }
        }
    }
    Ok(ensure(live == 0)?)
}

fn integer(node: &mut Packed) -> Result<i64, Error> {
    str::from_utf8(&node.element()?).ok().and_then(|text| text.parse().ok()).ok_or(Error::Format)
}

fn elements<'a>(node: &mut Packed<'a>, count: i64) -> Result<Vec<Cow<'a, [u8]>>, Error> {
    ensure(count > 0)?;
    (0..count).map(|_| node.element()).collect()
}

fn list<'a, T>(
    reader: &mut Reader<'a>,
    mut read: impl FnMut(&mut Reader<'a>) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    (0..reader.length()?).map(|_| read(reader)).collect()
}

fn id(reader: &mut Reader) -> Result<Id, Error> {
    Ok((reader.length()?, reader.length()?))
}

fn raw_id(reader: &mut Reader) -> Result<Id, Error> {
    Ok((u64::from_be_bytes(reader.array()?), u64::from_be_bytes(reader.array()?)))
}

/// The payload of a stream, which takes its entries in order and then the rest.
#[derive(Default)]
pub struct StreamDump {
    nodes: Writer,
    node_count: u64,
    /// The node under way.
    base: Id,
    names: Vec<Vec<u8>>,
    entries: Listpack,
    entry_count: i64,
}

impl StreamDump {
    /// `words` are names and values, in turn.
    pub fn entry(&mut self, id: Id, words: &[impl AsRef<[u8]>]) -> Result<(), Error> {
        let bytes: usize = words.iter().map(|word| word.as_ref().len()).sum();
        if self.nodes.byte_len() + bytes > MAX_EXPANDED_BYTES {
            return Err(Error::TooLarge);
        }
        if self.entry_count == MAX_NODE_ENTRIES || self.entries.byte_len() + bytes > MAX_NODE_BYTES
        {
            self.end_node();
        }
        let names = || words.iter().step_by(2).map(AsRef::as_ref);
        if self.entry_count == 0 {
            (self.base, self.names) = (id, names().map(Vec::from).collect());
        }
        let (out, pairs) = (&mut self.entries, words.len() as i64 / 2);
        let is_shared = names().eq(self.names.iter().map(Vec::as_slice));
        out.integer(if is_shared { HAS_NODE_NAMES } else { 0 });
        out.integer(id.0.wrapping_sub(self.base.0).cast_signed());
        out.integer(id.1.wrapping_sub(self.base.1).cast_signed());
        if is_shared {
            words.iter().skip(1).step_by(2).for_each(|value| out.text(value.as_ref()));
            out.integer(pairs + 3);
        } else {
            out.integer(pairs);
            words.iter().for_each(|word| out.text(word.as_ref()));
            out.integer(2 * pairs + 4);
        }
        self.entry_count += 1;
        Ok(())
    }

    /// It takes the oldest encoding that holds `state`. Redis ignores the `trailer`.
    pub fn finish(mut self, state: &State, trailer: &[u8]) -> Vec<u8> {
        self.end_node();
        let has_released = state.groups.iter().any(|group| !group.released.is_empty());
        let level = if has_released { 5 } else { 3 + usize::from(state.idempotency.is_some()) };
        let ((code, version), mut out) = (ENCODINGS[level - 1], Writer::default());
        out.byte(code);
        out.length(self.node_count);
        out.append(self.nodes);
        out.length(state.length);
        [state.last_id, state.first_id, state.max_deleted_id]
            .iter()
            .for_each(|it| write_id(&mut out, it));
        out.length(state.entries_added);
        write_list(&mut out, &state.groups, |out, group| write_group(out, group, has_released));
        if level >= 4 {
            write_idempotency(&mut out, state.idempotency.as_ref().unwrap_or(&Idempotency::UNUSED));
        }
        out.bytes(trailer);
        out.seal(version)
    }

    fn end_node(&mut self) {
        if self.entry_count == 0 {
            return;
        }
        let mut head = Listpack::default();
        [self.entry_count, 0, self.names.len() as i64].into_iter().for_each(|it| head.integer(it));
        self.names.iter().for_each(|name| head.text(name));
        head.integer(0);
        self.nodes.length(size_of::<Id>() as u64);
        write_raw_id(&mut self.nodes, &self.base);
        self.nodes.string(&head.join(&std::mem::take(&mut self.entries)));
        (self.node_count, self.entry_count) = (self.node_count + 1, 0);
    }
}

impl Idempotency<'_> {
    const UNUSED: Self = Self {
        window_seconds: 100,
        window_entries: 100,
        producers: Vec::new(),
        added: 0,
        repeated: 0,
    };
}

fn write_group(out: &mut Writer, group: &Group, has_released: bool) {
    out.string(&group.name);
    write_id(out, &group.last_id);
    out.length(group.entries_read.unwrap_or(u64::MAX));
    write_list(out, &group.pending, |out, pending| {
        write_raw_id(out, &pending.id);
        out.bytes(&pending.delivered_ms.to_le_bytes());
        out.length(pending.deliveries);
    });
    write_list(out, &group.consumers, |out, consumer| {
        out.string(&consumer.name);
        out.bytes(&consumer.seen_ms.to_le_bytes());
        out.bytes(&consumer.active_ms.to_le_bytes());
        write_list(out, &consumer.pending, write_raw_id);
    });
    if has_released {
        write_list(out, &group.released, write_raw_id);
    }
}

fn write_idempotency(out: &mut Writer, state: &Idempotency) {
    out.length(state.window_seconds);
    out.length(state.window_entries);
    write_list(out, &state.producers, |out, producer| {
        out.string(&producer.name);
        write_list(out, &producer.entries, |out, (tag, id)| {
            out.string(tag);
            write_id(out, id);
        });
    });
    out.length(state.added);
    out.length(state.repeated);
}

fn write_list<T>(out: &mut Writer, items: &[T], mut write: impl FnMut(&mut Writer, &T)) {
    out.length(items.len() as u64);
    items.iter().for_each(|item| write(out, item));
}

fn write_id(out: &mut Writer, &(ms, seq): &Id) {
    out.length(ms);
    out.length(seq);
}

fn write_raw_id(out: &mut Writer, &(ms, seq): &Id) {
    out.bytes(&ms.to_be_bytes());
    out.bytes(&seq.to_be_bytes());
}
