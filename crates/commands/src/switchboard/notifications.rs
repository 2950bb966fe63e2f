//! The setting `notify-keyspace-events`, and the messages that it makes of an event.

use std::fmt::{self, Display, Write};

use quorate_keyspace::{Event, EventClass, EventClasses, Message};

/// Every letter of the setting, in the order that it reads back in.
const LETTERS: &str = "g$lshzxetdnocaKEmSTIV";
/// What `A` stands for.
const USUAL: &str = "g$lshzxetda";
/// What `A` hides when the setting is read back.
const HIDDEN: &str = "g$lshzxetdnoca";
/// The letters that choose channels, as opposed to events.
const CHANNELS: &str = "KESTIV";

const CLASSES: [(char, EventClass); 14] = [
    ('g', EventClass::Generic),
    ('$', EventClass::String),
    ('l', EventClass::List),
    ('s', EventClass::Set),
    ('h', EventClass::Hash),
    ('z', EventClass::SortedSet),
    ('a', EventClass::Array),
    ('t', EventClass::Stream),
    ('x', EventClass::Expired),
    ('e', EventClass::Evicted),
    ('m', EventClass::KeyMiss),
    ('n', EventClass::New),
    ('o', EventClass::Overwritten),
    ('c', EventClass::TypeChanged),
];

/// One bit for each of the setting's letters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notifications(pub(crate) u32);

impl Notifications {
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let add = |bits: u32, &letter: &u8| match letter {
            b'A' => Some(bits | Self::parse(USUAL.as_bytes())?.0),
            _ => Some(bits | 1 << LETTERS.find(char::from(letter))?),
        };
        text.iter().try_fold(0, add).map(Self)
    }

    /// Every letter, where `Display` leaves some out as Redis does.
    pub(crate) fn letters(self) -> impl Iterator<Item = char> {
        LETTERS.chars().filter(move |&letter| self.has(letter))
    }

    fn has(self, letter: char) -> bool {
        LETTERS.find(letter).is_some_and(|bit| self.0 & 1 << bit != 0)
    }

    pub(super) fn classes(self) -> EventClasses {
        let has_channels = CHANNELS.chars().any(|letter| self.has(letter));
        CLASSES.iter().filter(|it| has_channels && self.has(it.0)).map(|it| it.1).collect()
    }

    pub(super) fn messages(self, event: &Event) -> impl Iterator<Item = Message> {
        let message = |channel: &[&[u8]], payload: &[&[u8]]| Message {
            channel: channel.concat(),
            payload: payload.concat(),
            is_sharded: false,
        };
        let (name, key, parts) = (event.name.as_bytes(), &event.key[..], &event.parts);
        let is_wanted = CLASSES.iter().any(|it| it.1 == event.class && self.has(it.0));
        let wants = move |letter| is_wanted && self.has(letter);
        let wants_parts = move |letter| !parts.is_empty() && wants(letter);
        let list = move || with_lengths(parts.iter().map(|part| &part[..]));

        let whole = [
            wants('K').then(|| message(&[b"__keyspace@0__:", key], &[name])),
            wants('E').then(|| message(&[b"__keyevent@0__:", name], &[key])),
            wants_parts('S')
                .then(|| message(&[b"__subkeyspace@0__:", key], &[name, b"|", &list()])),
            wants_parts('T').then(|| {
                message(&[b"__subkeyevent@0__:", name], &[&with_lengths([key]), b"|", &list()])
            }),
        ];
        // A newline ends the key in these channels' names.
        let items = if wants_parts('I') && !key.contains(&b'\n') { &parts[..] } else { &[] };
        let items = items
            .iter()
            .map(move |part| message(&[b"__subkeyspaceitem@0__:", key, b"\n", part], &[name]));
        let last = wants_parts('V')
            .then(|| message(&[b"__subkeyspaceevent@0__:", name, b"|", key], &[&list()]));
        whole.into_iter().flatten().chain(items).chain(last)
    }
}

/// As in `3:red,4:blue`.
fn with_lengths<'a>(items: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut text = Vec::new();
    for item in items {
        text.extend(itoa::Buffer::new().format(item.len()).bytes());
        text.push(b':');
        text.extend_from_slice(item);
        text.push(b',');
    }
    text.pop();
    text
}

impl Display for Notifications {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_usual = USUAL.chars().all(|letter| self.has(letter));
        let shown = self.letters().filter(|&letter| !(has_usual && HIDDEN.contains(letter)));
        has_usual.then_some('A').into_iter().chain(shown).try_for_each(|it| f.write_char(it))
    }
}
