//! A decoded reply that keeps every distinction made on the wire.

use std::fmt;
use std::io::BufRead;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Frame {
    /// A status, error, double or null, with its marker.
    Line(char, String),
    Integer(i64),
    /// A bulk or verbatim string, with its marker.
    Blob(char, Vec<u8>),
    /// An array, set or map, with its marker. A map's keys and values alternate.
    List(char, Vec<Frame>),
}

impl Frame {
    pub fn read(input: &mut impl BufRead) -> Self {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line).unwrap();
        let line = String::from_utf8_lossy(&line);
        let line = line.strip_suffix("\r\n").expect("a whole line");
        let (marker, text) = (line.chars().next().unwrap(), &line[1..]);
        match (marker, text.parse::<usize>()) {
            (':', _) => Self::Integer(text.parse().unwrap()),
            ('$' | '=', Ok(len)) => {
                let mut bytes = vec![0; len + 2];
                input.read_exact(&mut bytes).unwrap();
                assert_eq!(bytes.split_off(len), b"\r\n");
                Self::Blob(marker, bytes)
            }
            ('*' | '~' | '%', Ok(len)) => {
                let len = if marker == '%' { 2 * len } else { len };
                Self::List(marker, (0..len).map(|_| Self::read(input)).collect())
            }
            _ => Self::Line(marker, text.to_owned()),
        }
    }

    pub fn bulk(text: &str) -> Self {
        Self::Blob('$', text.into())
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Line('-', _))
    }

    pub fn integer(&self) -> i64 {
        let Self::Integer(value) = self else { panic!("not an integer: {self}") };
        *value
    }

    pub fn text(&self) -> String {
        let Self::Blob(_, bytes) = self else { panic!("not a string: {self}") };
        String::from_utf8_lossy(bytes).into_owned()
    }

    /// Every string and double, however deep.
    pub fn strings(&self) -> Vec<&[u8]> {
        match self {
            Self::Blob(_, bytes) => vec![bytes],
            Self::Line(',', text) => vec![text.as_bytes()],
            Self::List(_, items) => items.iter().flat_map(Self::strings).collect(),
            _ => Vec::new(),
        }
    }

    pub fn items(&mut self) -> &mut Vec<Frame> {
        match self {
            Self::List(_, items) => items,
            other => panic!("not a list: {other}"),
        }
    }

    pub fn sorted(mut self) -> Self {
        if let Self::List(_, items) = &mut self {
            items.sort();
        }
        self
    }
}

/// As `redis-cli` prints it on a terminal.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line('+', text) => write!(f, "{text}"),
            Self::Line('-', text) => write!(f, "(error) {text}"),
            Self::Line(',', text) => write!(f, "(double) {text}"),
            Self::Line(..) => write!(f, "(nil)"),
            Self::Integer(value) => write!(f, "(integer) {value}"),
            Self::Blob(_, bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Self::List(_, items) if items.is_empty() => write!(f, "(empty array)"),
            Self::List(_, items) => {
                let width = items.len().to_string().len();
                let indent = format!("\n{:width$}  ", "");
                let numbered = items.iter().zip(1..).map(|(item, number)| {
                    format!("{number:width$}) {}", item.to_string().replace('\n', &indent))
                });
                write!(f, "{}", numbered.collect::<Vec<_>>().join("\n"))
            }
        }
    }
}

/// On one line, with every marker.
impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(marker, text) => write!(f, "{marker}{text}"),
            Self::Integer(value) => write!(f, ":{value}"),
            Self::Blob(marker, bytes) => write!(f, "{marker}\"{}\"", bytes.escape_ascii()),
            Self::List(marker, items) => write!(f, "{marker}{items:?}"),
        }
    }
}
