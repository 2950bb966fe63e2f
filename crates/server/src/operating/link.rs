//! The outgoing connection of `MIGRATE`.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

/// Tries each address of `host`. Every step on the connection may take up to `timeout`.
pub(super) fn connect(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut addresses = (host, port).to_socket_addrs()?;
    let stream = addresses
        .find_map(|address| TcpStream::connect_timeout(&address, timeout).ok())
        .ok_or(io::ErrorKind::NotConnected)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    Ok(stream)
}
