//! One run of a script or a function: what it may call, and when it must stop.

use quorate_keyspace::Slot;
use quorate_lua::{Call, Environment, Failure, Flag as ScriptFlag, Flags, Kind, LogLevel, Source};
use quorate_resp::{Request, Requests};

use super::running::Run;
use crate::error::ScriptError;
use crate::families::prelude::*;
use crate::scope::Refusal;
use crate::table::{self, Flag, KeySpec};
use crate::{Origin, Scope, resolve};

/// The most that a script's writes and messages come to. All are held until it ends.
pub(crate) const MAX_WRITTEN_BYTES: usize = 1 << 30;
/// About what a write costs beyond its arguments.
const WRITE_BYTES: usize = 64;
/// How often a function is polled before `FUNCTION STATS` shows it.
const POLLS_UNTIL_SHOWN: u64 = 64;
/// Commands that are no writes, but which a read-only script may not call.
const WITH_SIDE_EFFECTS: [&str; 3] = ["pfcount", "publish", "spublish"];

pub(super) const FLAGS: &[Flag] = &[NoScript, Stale, SkipMonitor, NoMandatoryKeys];
pub(super) const ANY_ACCESS: &[KeySpec] = &[ReadAndUpdate.counted(1).from(2)];
pub(super) const READ_ACCESS: &[KeySpec] = &[Read.counted(1).from(2)];

/// What a request asks to run.
#[derive(Clone, Copy)]
pub(super) struct Program<'a> {
    pub(super) kind: Kind,
    /// A script's digest or a function's name.
    pub(super) name: &'a str,
    pub(super) source: Source<'a>,
    /// `None` for a script without a shebang, which is checked one command at a time.
    pub(super) flags: Option<Flags>,
}

/// Checks the number of keys in `NAME program numkeys key... arg...`.
pub(super) fn call_of(request: Request, key_count: i64) -> Result<Call, ScriptError> {
    let first_key = 3;
    let key_count = usize::try_from(key_count).map_err(|_| ScriptError::NegativeKeyCount)?;
    if key_count > request.len() - first_key {
        return Err(ScriptError::TooFewKeys);
    }
    Ok(Call { request, first_key, key_count })
}

pub(super) fn run(
    scope: &mut Scope,
    program: Program,
    call: Call,
    is_read_only: bool,
    reply: &mut Reply,
) -> Outcome {
    if let Some(flags) = program.flags {
        admit(scope, flags, is_read_only)?;
    }
    let is_read_only = is_read_only || program.flags.is_some_and(|it| it.has(ScriptFlag::NoWrites));
    let (host, slot) = (scope.host, scope.slot);
    let Program { kind, name, source, .. } = program;
    let scripts = host.scripts();
    scripts.running.during(kind, host.now(), |run| {
        let mut caller = Caller {
            scope,
            run,
            program,
            request: call.request,
            is_read_only,
            slot,
            has_written: false,
            written_bytes: 0,
            polls: 0,
        };
        let result = scripts.with_interpreter(kind, |interpreter| match kind {
            Kind::Script => interpreter.run_script(source, call, &mut caller, reply),
            Kind::Function => interpreter.run_function((source, name), call, &mut caller, reply),
        });
        match &caller.scope.undone_by {
            Some(error) => Err(error.clone()),
            None => result.map_err(|failure| caller.error_of(failure)),
        }
    })
}

/// A program that declares its flags is refused before it starts, rather than halfway.
fn admit(scope: &Scope, flags: Flags, is_read_only: bool) -> Outcome {
    if flags.has(ScriptFlag::NoCluster) {
        Err(ScriptError::NoCluster.into())
    } else if flags.has(ScriptFlag::NoWrites) {
        Ok(())
    } else if is_read_only {
        Err(ScriptError::MayWrite.into())
    } else if !scope.room.has_memory && !flags.has(ScriptFlag::AllowOom) {
        Err(CommandError::OutOfMemory)
    } else {
        Ok(())
    }
}

/// The server, as a running script sees it.
struct Caller<'a, 'scope, 'data> {
    scope: &'a mut Scope<'scope, 'data>,
    run: &'a Run,
    program: Program<'a>,
    request: Request<'a>,
    is_read_only: bool,
    /// The slot of its declared keys or, without any, of the first key that it used.
    slot: Option<Slot>,
    has_written: bool,
    written_bytes: usize,
    polls: u64,
}

impl Caller<'_, '_, '_> {
    fn try_call(&mut self, request: Request, reply: &mut Reply) -> Outcome {
        let command = resolve(request).map_err(|error| match error {
            CommandError::WrongArity(_) => ScriptError::WrongArity,
            _ => ScriptError::UnknownCommand,
        })?;
        if command.has(NoScript) {
            return Err(ScriptError::NotAllowed.into());
        }
        let has_effect = command.is_write() || WITH_SIDE_EFFECTS.contains(&command.name);
        if has_effect && self.is_read_only {
            return Err(ScriptError::ReadOnly.into());
        }
        self.check_room(command)?;
        let worded = |error| match error {
            CommandError::CrossSlot => ScriptError::CommandCrossesSlots(command.name).into(),
            error => error,
        };
        if self.program.flags.is_some_and(|flags| !flags.has(ScriptFlag::AllowCrossSlotKeys))
            && let Some(slot) = command.slot_if_any(request).map_err(worded)?
            && *self.slot.get_or_insert(slot) != slot
        {
            return Err(ScriptError::CrossesSlots.into());
        }

        self.scope.call(command, request, Origin::Script, reply).map_err(|why| match why {
            Refusal::NotLocal => ScriptError::NotLocal.into(),
            Refusal::Failed(error) => worded(error),
        })?;
        self.has_written |= command.is_write();
        if has_effect {
            self.written_bytes += request.byte_len() + WRITE_BYTES;
        }
        if self.written_bytes > MAX_WRITTEN_BYTES {
            self.scope.undone_by = Some(ScriptError::WroteTooMuch.into());
        }
        Ok(())
    }

    /// A script that has written is not left half done: it goes on past the memory limit. A full
    /// disk undoes its writes and its messages, since that error says that nothing was applied.
    fn check_room(&mut self, command: &Command) -> Outcome {
        let mut room = self.scope.room;
        room.has_memory |= self.has_written || self.program.flags.is_some();
        room.admit(command).inspect_err(|error| {
            if self.written_bytes > 0 && *error == CommandError::DiskFull {
                self.scope.undone_by = Some(error.clone());
            }
        })
    }

    fn error_of(&self, failure: Failure) -> CommandError {
        let name = self.program.name;
        match failure {
            Failure::Raised { message, place: Some(place) } => {
                ScriptError::Raised(format!("{message} script: {name}, on {place}.").into()).into()
            }
            failure => error_of(failure),
        }
    }
}

/// The error for a failure that has no place in a running script.
pub(super) fn error_of(failure: Failure) -> CommandError {
    match failure {
        Failure::Syntax(message) => ScriptError::ScriptSyntax(message.into()).into(),
        Failure::Raised { message, .. } => ScriptError::Raised(message.into()).into(),
        Failure::ReplyTooLarge => CommandError::ReplyTooLarge,
        Failure::Stopped => CommandError::TryAgain,
    }
}

impl Environment for Caller<'_, '_, '_> {
    fn call(&mut self, request: Request, reply: &mut Reply) {
        if let Err(error) = self.try_call(request, reply) {
            reply.error(error);
        }
    }

    /// There is one user, who may run everything.
    fn may_call(&mut self, request: Request) -> Result<bool, String> {
        match table::find_row(request) {
            Ok(command) if command.arity.allows(request.len()) => Ok(true),
            Ok(_) => Err(ScriptError::WrongArityToCheck.to_string()),
            Err(_) => Err(ScriptError::UnknownCommandToCheck.to_string()),
        }
    }

    fn log(&mut self, level: LogLevel, text: &str) {
        self.scope.host.log(level, text);
    }

    fn should_stop(&mut self) -> bool {
        self.polls += 1;
        if self.polls == POLLS_UNTIL_SHOWN && self.program.kind == Kind::Function {
            let mut request = Requests::default();
            request.push(self.request.iter());
            _ = self.run.call.set((self.program.name.into(), request));
        }
        if self.run.is_killed() {
            self.scope.undone_by = Some(ScriptError::Killed(self.program.name.into()).into());
        } else if (self.scope.is_abandoned)() {
            self.scope.undone_by = Some(CommandError::TryAgain);
        }
        self.scope.undone_by.is_some()
    }
}
