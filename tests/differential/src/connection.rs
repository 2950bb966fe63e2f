//! A client that pipelines.

use std::io::{BufReader, Read, Write};

use quorate_resp::encode_request;

use crate::{Frame, Server, Words};

/// A socket takes this much even if the server is not reading.
const BUFFERED_BYTES: usize = 16 << 10;

pub struct Connection<S> {
    reader: BufReader<S>,
    writer: S,
}

impl<S: Read + Write + Send> Connection<S> {
    /// Takes two handles of one socket.
    pub fn new(reader: S, writer: S) -> Self {
        Self { reader: BufReader::new(reader), writer }
    }

    pub fn receive(&mut self) -> Frame {
        Frame::read(&mut self.reader)
    }

    fn exchange(&mut self, requests: &[&Words]) -> Vec<Frame> {
        let Self { reader, writer } = self;
        let bytes = requests.iter().map(|words| encode_request(words)).collect::<Vec<_>>().concat();
        let mut send = || writer.write_all(&bytes).unwrap();
        std::thread::scope(|scope| {
            // A server may stop reading until its replies are taken.
            if bytes.len() > BUFFERED_BYTES {
                _ = scope.spawn(send)
            } else {
                send()
            }
            requests.iter().map(|_| Frame::read(reader)).collect()
        })
    }
}

impl<S: Read + Write + Send> Server for Connection<S> {
    fn call(&mut self, request: &[Vec<u8>]) -> Frame {
        self.exchange(&[&request.to_vec()]).remove(0)
    }

    /// Puts each blocking command inside a transaction.
    fn pipeline(&mut self, requests: &[Words]) -> Vec<Frame> {
        let (multi, exec) = (vec![b"MULTI".to_vec()], vec![b"EXEC".to_vec()]);
        let (mut sent, mut wrapped, mut is_queuing) = (Vec::new(), Vec::new(), false);
        for request in requests {
            let name = request[0].to_ascii_uppercase();
            let ends_queue = matches!(&name[..], b"EXEC" | b"DISCARD" | b"RESET");
            is_queuing = name == b"MULTI" || is_queuing && !ends_queue;
            let wraps = !is_queuing
                && (matches!(name[..], [b'B', b'L' | b'R' | b'Z', ..])
                    || name.starts_with(b"XREAD"));
            if wraps {
                sent.extend([&multi, request, &exec])
            } else {
                sent.push(request)
            }
            wrapped.push(wraps);
        }
        let mut replies = self.exchange(&sent).into_iter();
        let mut next = || replies.next().unwrap();
        let unwrap = |wraps| match wraps {
            false => next(),
            true => match [next(), next(), next()] {
                [_, refusal, _] | [_, _, refusal] if refusal.is_error() => refusal,
                [_, _, mut results] => results.items().remove(0),
            },
        };
        wrapped.into_iter().map(unwrap).collect()
    }
}
