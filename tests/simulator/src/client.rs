//! A client's connection, in RESP2 or RESP3.

use std::{fmt, io};

use futures::FutureExt;
use quorate_replication::{Network, Socket};
use quorate_resp::encode_request;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::host::HostId;
use crate::network::Interface;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Frame {
    Status(String),
    Error(String),
    Integer(i64),
    Bulk(String),
    Nil,
    /// RESP3's form of `Nil`.
    Null,
    /// A map too, as its keys and values in turn.
    Array(Vec<Frame>),
}

impl Frame {
    pub fn error_code(&self) -> Option<&str> {
        let Self::Error(text) = self else { return None };
        text.split(' ').next()
    }

    pub fn moved_to(&self) -> Option<HostId> {
        let Self::Error(text) = self else { return None };
        HostId::at(text.strip_prefix("MOVED ")?.split(' ').nth(1)?)
    }
}

/// As stories show it.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(text) => f.write_str(text),
            Self::Error(_) => {
                write!(f, "(error) {}", self.error_code().unwrap_or_default())?;
                self.moved_to().map_or(Ok(()), |host| write!(f, " to {host}"))
            }
            Self::Integer(number) => write!(f, "(integer) {number}"),
            Self::Bulk(text) if is_message_id(text) => f.write_str("(id)"),
            Self::Bulk(text) => write!(f, "{text:?}"),
            Self::Nil => f.write_str("(nil)"),
            Self::Null => f.write_str("(null)"),
            Self::Array(items) if items.len() <= 2 => {
                write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Array(items) => write!(f, "({} items)", items.len()),
        }
    }
}

/// The id of a topic's message has the time in it.
fn is_message_id(text: &str) -> bool {
    text.replace(|it: char| it.is_ascii_digit(), "") == ":-"
}

pub(crate) struct Connection(BufReader<Box<dyn Socket>>);

impl Connection {
    pub async fn open(network: &Interface, host: HostId) -> io::Result<Self> {
        Ok(Self(BufReader::new(network.connect(&host.addresses().client).await?)))
    }

    /// Looks at a connection that has no request open.
    pub fn unless_closed(mut self) -> Option<Self> {
        let Some(unread) = self.0.fill_buf().now_or_never() else { return Some(self) };
        assert!(unread.unwrap_or_default().is_empty(), "the server sent a reply to no request");
        None
    }

    /// Sends all the requests in one write.
    pub async fn send(&mut self, requests: impl Iterator<Item = &[String]>) -> io::Result<()> {
        let bytes: Vec<_> = requests.map(encode_request).collect();
        self.0.write_all(&bytes.concat()).await
    }

    /// # Panics
    /// If the server breaks the protocol.
    pub async fn receive(&mut self) -> io::Result<Frame> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        let (kind, rest) =
            line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof)?.split_at(1);
        let number = || rest.parse::<i64>().expect("the server sends a number here");
        Ok(match kind {
            "+" => Frame::Status(rest.to_owned()),
            "-" => Frame::Error(rest.to_owned()),
            ":" => Frame::Integer(number()),
            "_" => Frame::Null,
            "$" | "*" if number() < 0 => Frame::Nil,
            "$" => {
                let mut bytes = vec![0; number() as usize + 2];
                self.0.read_exact(&mut bytes).await?;
                let text = bytes.strip_suffix(b"\r\n").expect("a string ends its line");
                Frame::Bulk(str::from_utf8(text).expect("clients store only text").to_owned())
            }
            "*" | "%" => {
                let mut items = Vec::new();
                for _ in 0..number() * if kind == "%" { 2 } else { 1 } {
                    items.push(Box::pin(self.receive()).await?);
                }
                Frame::Array(items)
            }
            _ => panic!("the server sent {line:?}"),
        })
    }
}
