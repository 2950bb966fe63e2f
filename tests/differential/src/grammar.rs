//! The notation of the files in `shapes`, and the drawing of random words from it.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use fastrand::Rng;

use crate::Words;

/// The word that ends one request of a shape. No argument is spelled so.
pub const SEPARATOR: &[u8] = b"\xff;";
/// The word between a request and the check of its reply.
pub const ARROW: &[u8] = b"\xff=>";

#[derive(Clone)]
pub enum Pattern {
    /// Written in upper case, and sometimes sent in lower.
    Bare(String),
    Quoted(Vec<u8>),
    Rule(String),
    Range(RangeInclusive<i128>),
    Choice(Vec<Pattern>),
    Sequence(Vec<Pattern>),
    /// Everything that the parts give, as one word.
    Joined(Vec<Pattern>),
    Repeated {
        body: Box<Pattern>,
        times: Box<Pattern>,
        is_counted: bool,
    },
}

impl Pattern {
    pub fn parse(text: &str) -> Self {
        let mut parser = Parser { line: text, rest: text };
        let pattern = parser.choice();
        parser.expect(parser.rest.is_empty(), "the end");
        pattern
    }
}

struct Parser<'a> {
    line: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn choice(&mut self) -> Pattern {
        let mut choices = vec![self.sequence()];
        while self.eat("|") {
            choices.push(self.sequence());
        }
        Pattern::Choice(choices)
    }

    fn sequence(&mut self) -> Pattern {
        let mut words = Vec::new();
        loop {
            self.rest = self.rest.trim_start();
            let mut parts: Vec<_> = std::iter::from_fn(|| self.repeated()).collect();
            match parts.len() {
                0 => return Pattern::Sequence(words),
                1 => words.append(&mut parts),
                _ => words.push(Pattern::Joined(parts)),
            }
        }
    }

    fn repeated(&mut self) -> Option<Pattern> {
        let is_counted = self.eat("#");
        let body = self.atom()?;
        if !self.eat("{") {
            self.expect(!is_counted, "{ after #");
            return Some(body);
        }
        let times = self.closed_by("}").into();
        Some(Pattern::Repeated { body: body.into(), times, is_counted })
    }

    fn atom(&mut self) -> Option<Pattern> {
        Some(if self.eat("(") {
            self.closed_by(")")
        } else if self.eat("[") {
            Pattern::Choice(vec![self.closed_by("]"), Pattern::Sequence(Vec::new())])
        } else if self.eat(";") {
            Pattern::Quoted(SEPARATOR.into())
        } else if self.eat("=>") {
            Pattern::Quoted(ARROW.into())
        } else if self.eat("$") {
            Pattern::Rule(self.take_while(|c| c.is_alphanumeric() || c == '_').into())
        } else if self.eat("'") {
            let text = self.take_while(|c| c != '\'');
            let is_closed = self.eat("'");
            self.expect(is_closed, "'");
            Pattern::Quoted(text.into())
        } else {
            let word = self.take_while(|c| !c.is_whitespace() && !"()[]{}|$';#".contains(c));
            let ends = word.split_once("..").map(|(least, most)| (least.parse(), most.parse()));
            match ends {
                _ if word.is_empty() => return None,
                Some((Ok(least), Ok(most))) => Pattern::Range(least..=most),
                _ => Pattern::Bare(word.into()),
            }
        })
    }

    fn closed_by(&mut self, end: &str) -> Pattern {
        let pattern = self.choice();
        let is_closed = self.eat(end);
        self.expect(is_closed, end);
        pattern
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn expect(&self, holds: bool, wanted: &str) {
        assert!(holds, "expected {wanted} before {:?} in the shape\n{}", self.rest, self.line);
    }
}

/// The making of one list of words.
pub struct Draw<'a> {
    rules: &'a HashMap<String, Pattern>,
    rng: &'a mut Rng,
    words: Words,
    /// The round of the innermost repetition, for `$i`.
    round: usize,
}

impl<'a> Draw<'a> {
    pub fn words(
        pattern: &Pattern,
        rules: &'a HashMap<String, Pattern>,
        rng: &'a mut Rng,
    ) -> Words {
        let mut draw = Self { rules, rng, words: Vec::new(), round: 0 };
        draw.add(pattern);
        draw.words
    }

    fn add(&mut self, pattern: &Pattern) {
        match pattern {
            Pattern::Bare(word) if self.rng.u8(..8) == 0 => self.push(word.to_lowercase()),
            Pattern::Bare(word) => self.push(word.as_str()),
            Pattern::Quoted(bytes) => self.push(bytes.as_slice()),
            Pattern::Range(range) => {
                let number = self.rng.i128(range.clone());
                self.push(number.to_string());
            }
            Pattern::Rule(name) => self.add_rule(name),
            Pattern::Choice(choices) => {
                let choice = self.rng.choice(choices).unwrap();
                self.add(choice);
            }
            Pattern::Sequence(parts) => parts.iter().for_each(|part| self.add(part)),
            Pattern::Joined(parts) => {
                let start = self.words.len();
                parts.iter().for_each(|part| self.add(part));
                let word = self.words.split_off(start).concat();
                self.push(word);
            }
            Pattern::Repeated { body, times, is_counted } => {
                self.add(times);
                let times = String::from_utf8(self.words.pop().unwrap()).unwrap();
                if *is_counted {
                    self.push(times.as_str());
                }
                let outer = self.round;
                for round in 0..times.parse().expect("a number of repetitions") {
                    self.round = round;
                    self.add(body);
                }
                self.round = outer;
            }
        }
    }

    fn add_rule(&mut self, name: &str) {
        if let Some(rule) = self.rules.get(name) {
            return self.add(rule);
        }
        let word = match (name, name.parse::<usize>()) {
            (_, Ok(position)) => self.words.get(position).cloned().unwrap_or_default(),
            ("i", _) => self.round.to_string().into(),
            ("newline", _) => vec![b'\n'],
            ("byte", _) => vec![self.rng.u8(..0xff)],
            _ => panic!("no rule is called ${name}"),
        };
        self.push(word);
    }

    fn push(&mut self, word: impl Into<Vec<u8>>) {
        self.words.push(word.into());
    }
}
