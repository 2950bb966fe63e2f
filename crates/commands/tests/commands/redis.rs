//! A real Redis of the test's own: a one-node cluster that owns every slot.

use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use quorate_resp::encode_request;
use tempfile::TempDir;

use crate::{Frame, Server, Words};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Redis {
    connection: BufReader<UnixStream>,
    process: Process,
}

struct Process {
    child: Child,
    directory: TempDir,
}

impl Redis {
    pub fn start() -> Self {
        // Another process can take a port between our finding it free and Redis binding it.
        let started = (0..5).find_map(|_| {
            let mut process = Process::spawn();
            process.connect().map(|connection| Self { connection, process })
        });
        let mut redis = started.expect("redis-server exited five times while starting");

        let version = redis.run("INFO server").text();
        assert!(version.contains("redis_version:8.8."), "the tests need Redis 8.8:\n{version}");
        assert_eq!(redis.show("CLUSTER ADDSLOTSRANGE 0 16383"), "OK");
        wait_until(|| redis.run("CLUSTER INFO").text().contains("cluster_state:ok"));
        redis
    }

    pub fn reconnect(&mut self) {
        self.connection = self.process.connect().expect("redis-server is running");
    }

    fn exchange(&mut self, requests: &[&Words]) -> Vec<Frame> {
        let bytes: Vec<_> = requests.iter().map(|words| encode_request(words)).collect();
        self.connection.get_mut().write_all(&bytes.concat()).unwrap();
        requests.iter().map(|_| Frame::read(&mut self.connection)).collect()
    }
}

impl Server for Redis {
    fn call(&mut self, request: &[Vec<u8>]) -> Frame {
        self.exchange(&[&request.to_vec()]).remove(0)
    }

    fn pipeline(&mut self, requests: &[Words]) -> Vec<Frame> {
        without_waiting(requests, |requests| self.exchange(requests))
    }
}

/// Lets `exchange` send `requests`, with each blocking command inside a transaction.
pub fn without_waiting(
    requests: &[Words],
    exchange: impl FnOnce(&[&Words]) -> Vec<Frame>,
) -> Vec<Frame> {
    let (multi, exec) = (crate::words("MULTI"), crate::words("EXEC"));
    let (mut sent, mut wrapped, mut is_queuing) = (Vec::new(), Vec::new(), false);
    for request in requests {
        let name = request[0].to_ascii_uppercase();
        is_queuing = name == b"MULTI" || is_queuing && name != b"EXEC" && name != b"DISCARD";
        let wraps = !is_queuing && matches!(name[..], [b'B', b'L' | b'R' | b'Z', ..]);
        if wraps {
            sent.extend([&multi, request, &exec])
        } else {
            sent.push(request)
        }
        wrapped.push(wraps);
    }
    let mut replies = exchange(&sent).into_iter();
    let mut next = || replies.next().unwrap();
    let unwrap = |wraps| match wraps {
        false => next(),
        true => match [next(), next(), next()] {
            [_, refusal, _] if refusal.is_error() => refusal,
            [_, _, mut results] => results.items().remove(0),
        },
    };
    wrapped.into_iter().map(unwrap).collect()
}

impl Process {
    fn spawn() -> Self {
        let directory = tempfile::tempdir().unwrap();
        // Cluster mode insists on TCP ports, though the tests use the Unix socket. If another
        // process takes one first, this Redis exits, so no test reaches a stranger's.
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, bus_port] = listeners.map(|open| open.local_addr().unwrap().port().to_string());
        let child = Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--port", &port, "--cluster-port", &bus_port])
            .args(["--cluster-enabled", "yes", "--save", "", "--unixsocket", "socket"])
            .current_dir(&directory)
            .stdout(Stdio::null())
            .spawn()
            .expect("these tests need redis-server 8.8 on PATH");
        Self { child, directory }
    }

    /// Gives nothing if the process exits before it answers.
    fn connect(&mut self) -> Option<BufReader<UnixStream>> {
        let mut connection = None;
        wait_until(|| {
            connection = self.ping().ok();
            connection.is_some() || self.child.try_wait().unwrap().is_some()
        });
        connection.map(BufReader::new)
    }

    fn ping(&self) -> std::io::Result<UnixStream> {
        let mut stream = UnixStream::connect(self.directory.path().join("socket"))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(b"PING\r\n")?;
        std::io::Read::read_exact(&mut stream, &mut [0; b"+PONG\r\n".len()])?;
        Ok(stream)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "redis-server did not become ready");
        std::thread::sleep(Duration::from_millis(10));
    }
}
