//! The feed of `MONITOR`.
//!
//! A script's commands can quote data that has not committed. So lines are kept with the connection
//! that ran them, and shown when its replies may be sent.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use quorate_resp::Protocol;

use super::Ran;
use super::mailbox::{Ending, MAX_UNREAD_BYTES, Mailbox, Postage};
use crate::table::Flag;
use crate::{Handler, Origin, Session};

pub(crate) struct Monitors {
    mailboxes: Mutex<BTreeMap<u64, Arc<Mailbox>>>,
    is_active: AtomicBool,
    postage: Postage,
}

/// The lines of one connection that are not shown yet.
#[derive(Debug, Default)]
pub(super) struct Transcript {
    has_lines: AtomicBool,
    lines: Mutex<Lines>,
}

#[derive(Debug, Default)]
struct Lines {
    bytes: Vec<u8>,
    /// Where the lines of a running script start. Its own line will go there.
    script_start: Option<usize>,
    /// Whether more was run than any monitor may have unread.
    has_overflowed: bool,
}

impl Monitors {
    pub(super) fn new(postage: Postage) -> Self {
        Self { mailboxes: Mutex::default(), is_active: AtomicBool::new(false), postage }
    }

    #[inline]
    pub(super) fn is_active(&self) -> bool {
        self.is_active.load(Relaxed)
    }

    pub fn add(&self, session: &Session) {
        let mut mailboxes = self.mailboxes.lock();
        mailboxes.insert(session.id, session.mailbox.clone());
        self.is_active.store(true, Relaxed);
    }

    pub(super) fn remove(&self, id: u64) {
        let mut mailboxes = self.mailboxes.lock();
        mailboxes.remove(&id);
        self.is_active.store(!mailboxes.is_empty(), Relaxed);
    }

    pub(super) fn note(&self, session: &Session, ran: Ran, now: Duration) {
        if !self.is_active() || ran.command.has(Flag::Admin) {
            return;
        }
        let transcript = &session.mailbox.transcript;
        transcript.has_lines.store(true, Relaxed);
        let lines = &mut *transcript.lines.lock();
        let end = lines.bytes.len();
        lines.has_overflowed |= end + ran.request.byte_len() > MAX_UNREAD_BYTES;
        if lines.has_overflowed {
            return;
        }
        let (start, sender) = match ran.origin {
            Origin::Script => {
                lines.script_start.get_or_insert(end);
                (end, "lua")
            }
            _ => (lines.script_start.take().unwrap_or(end), &*session.address),
        };
        let is_script = matches!(ran.command.handler, Handler::Compound(_));
        let time = if is_script { now.saturating_sub(ran.elapsed) } else { now };

        let line = &mut lines.bytes;
        _ = write!(line, "+{}.{:06} [0 {sender}]", time.as_secs(), time.subsec_micros());
        ran.words().for_each(|word| write_quoted(word, line));
        line.extend(b"\r\n");
        let length = line.len() - end;
        line[start..].rotate_right(length);
    }

    #[inline]
    pub(super) fn show(&self, session: &Session) -> bool {
        let transcript = &session.mailbox.transcript;
        if !transcript.has_lines.load(Relaxed) {
            return false;
        }
        transcript.has_lines.store(false, Relaxed);
        let Lines { bytes, has_overflowed, .. } = std::mem::take(&mut *transcript.lines.lock());
        let letter = self.postage.letter(Protocol::Resp2, |reply| *reply.bytes_mut() = bytes);
        for mailbox in self.mailboxes.lock().values() {
            if has_overflowed { mailbox.end(Ending::TooFarBehind) } else { mailbox.post(&letter) }
        }
        true
    }
}

/// Adds a space and `word`, in the notation that `redis-cli` reads.
fn write_quoted(word: &[u8], line: &mut Vec<u8>) {
    line.extend(b" \"");
    for &byte in word {
        match byte {
            b'\'' => line.push(byte),
            0x07 => line.extend(b"\\a"),
            0x08 => line.extend(b"\\b"),
            _ => line.extend(byte.escape_ascii()),
        }
    }
    line.push(b'"');
}
