//! Turns a row's usage line into the tree of arguments from which `redis-cli` builds its hints.
//!
//! `WORD` is typed as it stands and `word` is a value. `[a]` is optional, `<a b>` is a group,
//! `a|b` is a choice, and `a...` repeats.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Value,
    Token,
    Sequence,
    Choice,
}

impl Kind {
    /// `None` for a value, which has a type of its own.
    pub(super) fn word(self) -> Option<&'static str> {
        match self {
            Self::Value => None,
            Self::Token => Some("pure-token"),
            Self::Sequence => Some("block"),
            Self::Choice => Some("oneof"),
        }
    }
}

pub(super) struct Argument {
    pub(super) kind: Kind,
    pub(super) name: &'static str,
    /// The word typed before the argument, or as the whole of it.
    pub(super) token: Option<&'static str>,
    pub(super) optional: bool,
    pub(super) multiple: bool,
    pub(super) parts: Vec<Argument>,
}

impl Argument {
    fn new(kind: Kind, name: &'static str, parts: Vec<Self>) -> Self {
        let token = (kind == Kind::Token).then_some(name);
        Self { kind, name, token, optional: false, multiple: false, parts }
    }

    /// A group of one is that one.
    fn group(kind: Kind, parts: Vec<Self>) -> Self {
        match <[Self; 1]>::try_from(parts) {
            Ok([only]) => only,
            Err(parts) => Self::new(kind, parts[0].name, parts),
        }
    }
}

/// Panics on a malformed line, which is a mistake in the table.
pub(super) fn parse(mut usage: &'static str) -> Vec<Argument> {
    let arguments = sequence(&mut usage);
    assert!(usage.is_empty(), "stray {usage:?} in a usage line");
    arguments
}

fn sequence(rest: &mut &'static str) -> Vec<Argument> {
    let mut arguments: Vec<Argument> = Vec::new();
    while let Some(mut argument) = argument(rest) {
        let takes_token = argument.token.is_none() && !argument.optional;
        let keyword =
            arguments.pop_if(|last| takes_token && last.kind == Kind::Token && !last.optional);
        if let Some(keyword) = keyword {
            argument.token = keyword.token;
        }
        arguments.push(argument);
    }
    arguments
}

fn argument(rest: &mut &'static str) -> Option<Argument> {
    *rest = rest.trim_start();
    let mut argument = if skip(rest, "[") {
        Argument { optional: true, ..choice(rest, "]") }
    } else if skip(rest, "<") {
        choice(rest, ">")
    } else {
        let after =
            rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "-=~*".contains(c));
        let word = &rest[..rest.len() - after.len()];
        let kind = if word.chars().next()?.is_lowercase() { Kind::Value } else { Kind::Token };
        *rest = after;
        Argument::new(kind, word, Vec::new())
    };
    argument.multiple |= skip(rest, "...");
    Some(argument)
}

fn choice(rest: &mut &'static str, closer: &str) -> Argument {
    let mut options = vec![Argument::group(Kind::Sequence, sequence(rest))];
    while skip(rest, "|") {
        options.push(Argument::group(Kind::Sequence, sequence(rest)));
    }
    assert!(skip(rest, closer), "no {closer} before {rest:?} in a usage line");
    Argument::group(Kind::Choice, options)
}

fn skip(rest: &mut &'static str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}
