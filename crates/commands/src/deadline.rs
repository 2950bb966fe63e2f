//! The four ways in which a client states a deadline.

use quorate_keyspace::UnixMillis;

/// The unit of a time, and whether it counts from now or from the Unix epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TimeForm {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl TimeForm {
    pub(crate) fn of_option(upper: &[u8]) -> Option<Self> {
        match upper {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Millis),
            b"EXAT" => Some(Self::UnixSeconds),
            b"PXAT" => Some(Self::UnixMillis),
            _ => None,
        }
    }

    /// The deadline that `time` stands for, unless it overflows.
    pub(crate) fn deadline(self, time: i64, now: UnixMillis) -> Option<UnixMillis> {
        time.checked_mul(self.unit_ms())?.checked_add(self.origin(now).0).map(UnixMillis)
    }

    /// A deadline in this form, to the nearest unit.
    pub(crate) fn express(self, deadline: UnixMillis, now: UnixMillis) -> i64 {
        let time_ms = deadline.0.saturating_sub(self.origin(now).0).max(0);
        let unit_ms = self.unit_ms();
        time_ms / unit_ms + i64::from(time_ms % unit_ms * 2 >= unit_ms)
    }

    fn unit_ms(self) -> i64 {
        match self {
            Self::Seconds | Self::UnixSeconds => 1000,
            Self::Millis | Self::UnixMillis => 1,
        }
    }

    fn origin(self, now: UnixMillis) -> UnixMillis {
        match self {
            Self::Seconds | Self::Millis => now,
            Self::UnixSeconds | Self::UnixMillis => UnixMillis(0),
        }
    }
}
