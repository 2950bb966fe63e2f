//! Messages over a socket. A frame is a length, a message and a checksum.

use std::io;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use quorate_storage::{damaged, strip_checksum};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};

use super::Socket;
use crate::wire;

/// The largest frame from a peer that has not proved the secret.
const HANDSHAKE_FRAME_BYTES: usize = 256;
const MIN_READ_BYTES: usize = 4 << 10;
/// Room is made for at most this much of a frame that has not arrived.
const MAX_READ_BYTES: usize = 256 << 10;

pub(crate) struct Link {
    pub reader: Reader,
    pub writer: Writer,
}

pub(crate) struct Reader {
    socket: ReadHalf<Box<dyn Socket>>,
    buffer: BytesMut,
    max_frame_bytes: usize,
}

pub(crate) struct Writer {
    socket: WriteHalf<Box<dyn Socket>>,
    buffer: Vec<u8>,
    sent: usize,
}

impl Link {
    pub fn new(socket: Box<dyn Socket>) -> Self {
        let (read, write) = tokio::io::split(socket);
        let max_frame_bytes = HANDSHAKE_FRAME_BYTES;
        Self {
            reader: Reader { socket: read, buffer: BytesMut::new(), max_frame_bytes },
            writer: Writer { socket: write, buffer: Vec::new(), sent: 0 },
        }
    }

    /// Nothing may be queued, or read and not yet taken.
    pub fn into_socket(self) -> Box<dyn Socket> {
        self.reader.socket.unsplit(self.writer.socket)
    }

    pub fn trust(&mut self) {
        self.reader.max_frame_bytes = wire::MAX_BYTES;
    }

    pub async fn call<R: DeserializeOwned>(&mut self, request: &impl Serialize) -> io::Result<R> {
        self.writer.send(request).await?;
        self.reader.receive().await
    }
}

impl Reader {
    /// Loses nothing if cancelled.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            let missing = match take_frame(&mut self.buffer, self.max_frame_bytes)? {
                Ok(message) => return Ok(message),
                Err(missing) => missing,
            };
            self.buffer.reserve(missing.clamp(MIN_READ_BYTES, MAX_READ_BYTES));
            if self.socket.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

/// The first message in `buffer`, or else how many bytes it lacks.
pub(super) fn take_frame<T: DeserializeOwned>(
    buffer: &mut BytesMut,
    max_bytes: usize,
) -> io::Result<Result<T, usize>> {
    let Some((length, rest)) = buffer.split_first_chunk() else { return Ok(Err(4)) };
    let length = u32::from_le_bytes(*length) as usize;
    if length > max_bytes {
        return Err(damaged(format!("a frame of {length} bytes is over the limit of {max_bytes}")));
    }
    let Some(frame) = rest.get(..length) else { return Ok(Err(length - rest.len())) };
    let body = strip_checksum(&[], frame).ok_or_else(|| damaged("a frame's checksum is wrong"))?;
    let message = wire::decode(body)?;
    buffer.advance(4 + length);
    Ok(Ok(message))
}

impl Writer {
    pub fn queue(&mut self, message: &impl Serialize) {
        let start = self.buffer.len();
        self.buffer.extend([0; 4]);
        wire::encode_into(message, &mut self.buffer);
        let sum = crc32fast::hash(&self.buffer[start + 4..]);
        self.buffer.extend(sum.to_le_bytes());
        let length = (self.buffer.len() - start - 4) as u32;
        self.buffer[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }

    pub fn queued_bytes(&self) -> usize {
        self.buffer.len() - self.sent
    }

    /// Loses nothing if cancelled.
    pub async fn flush(&mut self) -> io::Result<()> {
        while self.sent < self.buffer.len() {
            match self.socket.write(&self.buffer[self.sent..]).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => self.sent += count,
            }
        }
        self.buffer.clear();
        self.sent = 0;
        Ok(())
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.queue(message);
        self.flush().await
    }
}

/// Gives up on `action` after `limit`.
pub(crate) async fn within<T>(
    limit: Duration,
    action: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    tokio::time::timeout(limit, action).await?
}
