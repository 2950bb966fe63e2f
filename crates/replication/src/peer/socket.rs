//! Byte streams, from TCP or from the simulator.

use std::io;
use std::time::Duration;

use futures::future::BoxFuture;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

/// A silent connection is probed after this long, so that those of a dead host are closed.
const KEEPALIVE: Duration = Duration::from_secs(15);

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub trait Network: Send + Sync {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Socket>>>;
}

pub trait Listener: Send {
    /// The next connection, and the address that it comes from.
    fn accept(&mut self) -> BoxFuture<'_, io::Result<(Box<dyn Socket>, String)>>;
}

impl dyn Listener {
    /// Like `accept`, but waits out errors, such as a lack of file descriptors.
    pub async fn next(&mut self) -> (Box<dyn Socket>, String) {
        loop {
            match self.accept().await {
                Ok(accepted) => return accepted,
                Err(error) => tracing::warn!(%error, "cannot accept a connection"),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

/// The real network.
pub struct Tcp;

impl Network for Tcp {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move { configure(TcpStream::connect(address).await?) })
    }
}

impl Listener for TcpListener {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<(Box<dyn Socket>, String)>> {
        Box::pin(async {
            let (stream, address) = TcpListener::accept(self).await?;
            Ok((configure(stream)?, address.to_string()))
        })
    }
}

fn configure(stream: TcpStream) -> io::Result<Box<dyn Socket>> {
    stream.set_nodelay(true)?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 3);
    SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
    Ok(Box::new(stream))
}
