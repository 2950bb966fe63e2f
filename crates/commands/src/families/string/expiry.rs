//! The options with which string commands set a deadline: `EX`, `PX`, `EXAT` and `PXAT`.

use quorate_keyspace::{Expiry, UnixMillis};

use crate::CommandError;
use crate::args::{Args, integer};
use crate::deadline::TimeForm;

/// What a request says about its key's deadline. A time is checked only after all the syntax.
#[derive(Clone, Copy, Default)]
pub(super) enum ExpiryOption<'a> {
    #[default]
    Unstated,
    KeepTtl,
    Persist,
    Time(TimeForm, &'a [u8]),
}

impl<'a> ExpiryOption<'a> {
    /// Takes in one more option. A request may repeat an option, but not mix them.
    pub(super) fn state(&mut self, option: Self) -> Result<(), CommandError> {
        match (*self, option) {
            (Self::Unstated, _)
            | (Self::KeepTtl, Self::KeepTtl)
            | (Self::Persist, Self::Persist) => {}
            (Self::Time(earlier, _), Self::Time(later, _)) if earlier == later => {}
            _ => return Err(CommandError::Syntax),
        }
        *self = option;
        Ok(())
    }

    /// Reads the time that follows the option `upper`. Any other word is a syntax error.
    pub(super) fn state_time(
        &mut self,
        upper: &[u8],
        args: &mut Args<'a>,
    ) -> Result<(), CommandError> {
        let form = TimeForm::of_option(upper).ok_or(CommandError::Syntax)?;
        self.state(Self::Time(form, args.bytes()?))
    }

    pub(super) fn resolve(
        self,
        if_unstated: Expiry,
        now: UnixMillis,
        args: &Args,
    ) -> Result<Expiry, CommandError> {
        match self {
            Self::Unstated => Ok(if_unstated),
            Self::KeepTtl => Ok(Expiry::Keep),
            Self::Persist => Ok(Expiry::Clear),
            Self::Time(form, text) => {
                let time = integer(text, "value")?;
                let deadline = form.deadline(time, now).filter(|_| time > 0);
                deadline.map(Expiry::At).ok_or(CommandError::InvalidExpireTime(args.command()))
            }
        }
    }
}
