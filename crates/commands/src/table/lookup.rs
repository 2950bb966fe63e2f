//! From a request to its row, through a hash table built at compile time.

use quorate_resp::Request;

use super::Command;
use crate::CommandError;
use crate::error::quote;
use crate::families::FAMILIES;

const BUCKET_BITS: u32 = 10;
const BUCKETS: usize = 1 << BUCKET_BITS;
const MAX_NAME_BYTES: usize = 32;

/// Open addressing. It is mostly empty, so a probe soon ends.
static INDEX: [Option<&Command>; BUCKETS] = build_index();

/// Every command, without subcommands.
pub fn commands() -> impl Iterator<Item = &'static Command> + Clone {
    FAMILIES.iter().copied().flatten().copied().flatten()
}

/// Finds the command or subcommand that a request names, and checks its number of arguments.
#[inline(always)]
pub fn resolve(request: Request) -> Result<&'static Command, CommandError> {
    let command = find_row(request)?;
    if command.arity.allows(request.len()) {
        Ok(command)
    } else {
        Err(CommandError::WrongArity(command.name))
    }
}

#[inline(always)]
pub(crate) fn find_row(request: Request) -> Result<&'static Command, CommandError> {
    let command = find_command(request.get(0));
    let command = command.ok_or_else(|| CommandError::unknown_command(request))?;
    if command.subcommands.is_empty() || request.len() == 1 {
        return Ok(command);
    }
    find_subcommand(command, request.get(1)).ok_or_else(|| CommandError::UnknownSubcommand {
        command: command.name,
        subcommand: quote(request.get(1)),
    })
}

/// Finds `command` or `command|subcommand`.
pub(crate) fn find(name: &[u8]) -> Option<&'static Command> {
    let mut words = name.split(|&byte| byte == b'|');
    let command = find_command(words.next()?)?;
    words.try_fold(command, find_subcommand)
}

#[inline]
fn find_command(name: &[u8]) -> Option<&'static Command> {
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let mut bucket = first_bucket(name);
    loop {
        let command = INDEX[bucket]?;
        if name.eq_ignore_ascii_case(command.name.as_bytes()) {
            return Some(command);
        }
        bucket = (bucket + 1) % BUCKETS;
    }
}

fn find_subcommand(command: &Command, word: &[u8]) -> Option<&'static Command> {
    command.subcommands.iter().find(|row| word.eq_ignore_ascii_case(row.last_word().as_bytes()))
}

#[inline]
const fn first_bucket(mut name: &[u8]) -> usize {
    const LOWER_CASE_BIT: u8 = 0x20;
    let mut hash = 0u32;
    while let [byte, rest @ ..] = name {
        hash = hash.rotate_left(5) ^ (*byte | LOWER_CASE_BIT) as u32;
        name = rest;
    }
    (hash.wrapping_mul(0x9E37_79B1) >> (u32::BITS - BUCKET_BITS)) as usize
}

const fn build_index() -> [Option<&'static Command>; BUCKETS] {
    let mut index = [None; BUCKETS];
    let mut families = FAMILIES;
    while let [family, later_families @ ..] = families {
        let mut files = *family;
        while let [rows, later_files @ ..] = files {
            add_rows(&mut index, rows);
            files = later_files;
        }
        families = later_families;
    }
    index
}

const fn add_rows(index: &mut [Option<&'static Command>; BUCKETS], mut rows: &'static [Command]) {
    while let [row, later_rows @ ..] = rows {
        assert!(row.name.len() <= MAX_NAME_BYTES);
        let mut bucket = first_bucket(row.name.as_bytes());
        while index[bucket].is_some() {
            bucket = (bucket + 1) % BUCKETS;
        }
        index[bucket] = Some(row);
        rows = later_rows;
    }
}
