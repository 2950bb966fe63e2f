//! What time alone removes from a stream: old entries, and the memory of what producers added.

use super::{Access, Edit, Id, Stream, Unreadable};
use crate::editor::Form;
use crate::list::End;
use crate::{Cold, Editor, UnixMillis};

/// Old entries are removed this often at most, so that a busy stream does not keep a sweep going.
const TRIM_EVERY_MS: u64 = 100;
const FORGET_EVERY_MS: u64 = 1000;
/// The bounds of one step.
const STEP_BLOCKS: usize = 256;
const STEP_PRODUCERS: usize = 16;
/// The wait before another try at what could not be done.
const RETRY_MS: i64 = 100;

impl Stream {
    /// The entry that `producer` added under `tag`, unless that was too long before `now`.
    pub fn recall(&self, producer: &[u8], tag: &[u8], now: UnixMillis) -> Option<Id> {
        self.producers.get(producer, tag).filter(|id| Some(id.ms) > self.forgotten_through(now))
    }

    fn forgotten_through(&self, now: UnixMillis) -> Option<u64> {
        u64::try_from(now.0).ok()?.checked_sub(self.window_ms())
    }

    fn window_ms(&self) -> u64 {
        u64::from(self.head.window_seconds) * 1000
    }

    #[inline]
    pub(super) fn entries_due(&self) -> Option<UnixMillis> {
        let (max_age_ms, block) = (self.head.max_age_ms?, self.entries.blocks.front()?);
        let first = self.entries.outermost(End::Front, Access::Warm).ok().flatten();
        due_at(first.unwrap_or(block.span.first).ms, max_age_ms, TRIM_EVERY_MS)
    }

    pub(super) fn producers_due(&self) -> Option<UnixMillis> {
        due_at(self.producers.oldest()?.0, self.window_ms(), FORGET_EVERY_MS)
    }

    /// It takes time in proportion to the groups.
    pub(super) fn find_due(&self) -> Option<UnixMillis> {
        let groups = self.groups().filter_map(|(_, group)| group.due());
        groups.chain(self.entries_due()).chain(self.producers_due()).min()
    }

    #[inline]
    pub(super) fn note_due(&mut self, due: Option<UnixMillis>) {
        self.due = self.due.into_iter().chain(due).min();
    }

    /// How many entries one step removes for their age, and the block that would tell of more.
    fn count_aged(&self, now: UnixMillis) -> (u64, Option<Cold>) {
        let Some(max_age_ms) = self.head.max_age_ms else { return (0, None) };
        let oldest = Id { ms: (now.0.max(0) as u64).saturating_sub(max_age_ms), seq: 0 };
        let blocks = self.entries.blocks.iter().take(STEP_BLOCKS);
        match blocks.take_while(|it| it.span.last < oldest).map(|it| u64::from(it.span.live)).sum()
        {
            0 => match self.entries.count_below(oldest, u64::MAX, Access::Warm) {
                Ok(count) => (count, None),
                Err(Unreadable::Cold(cold)) => (0, Some(cold)),
                Err(Unreadable::Damaged) => (0, None),
            },
            whole => (whole, None),
        }
    }
}

impl Editor<'_, Stream> {
    /// Removes some of what is too old, in a bounded step, and works out when more is due. That is
    /// soon if it or the caller `has_progressed`. Gives the blocks that would let it do more.
    pub fn age(&mut self, now: UnixMillis, mut has_progressed: bool) -> Option<Cold> {
        let (count, cold) = self.get().open().count_aged(now);
        if count > 0 {
            self.apply(Edit::Trim(count));
            self.announce("xtrim", []);
            has_progressed = true;
        }
        for _ in 0..STEP_PRODUCERS {
            let Form::Large(stream) = self.form() else { break };
            let oldest = stream.producers.oldest().zip(stream.forgotten_through(now));
            let Some(((_, producer), through_ms)) = oldest.filter(|((ms, _), end)| ms <= end)
            else {
                break;
            };
            self.apply(Edit::Forget { producer: &producer, through_ms });
            has_progressed = true;
        }
        if let Form::Large(stream) = self.form() {
            let earliest = if has_progressed { i64::MIN } else { now.0.saturating_add(RETRY_MS) };
            let postpone = |due: UnixMillis| match due.has_passed(now) {
                true => due.max(UnixMillis(earliest)),
                false => due,
            };
            stream.due = stream.find_due().map(postpone);
        }
        cold
    }
}

fn due_at(ms: u64, age_ms: u64, every_ms: u64) -> Option<UnixMillis> {
    let due = ms.checked_add(age_ms)?.checked_next_multiple_of(every_ms)?;
    due.try_into().ok().map(UnixMillis)
}
