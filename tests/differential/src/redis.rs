//! A real Redis of the test's own: a one-node cluster that owns every slot.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{Connection, Frame, Server, Words};

const PATIENCE: Duration = Duration::from_secs(60);
const EVENT_PREFIX: &str = "__keyevent@0__:";

pub struct Redis {
    connection: Connection<UnixStream>,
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

    /// Turns on every keyspace event, and listens to them.
    pub fn listen(&mut self) -> Listener {
        assert_eq!(self.show("CONFIG SET notify-keyspace-events AEmnoc"), "OK");
        let mut connection = self.process.connect().expect("redis-server is running");
        connection.run(&format!("PSUBSCRIBE {EVENT_PREFIX}*"));
        Listener(connection)
    }
}

impl Server for Redis {
    fn call(&mut self, request: &[Vec<u8>]) -> Frame {
        self.connection.call(request)
    }

    fn pipeline(&mut self, requests: &[Words]) -> Vec<Frame> {
        self.connection.pipeline(requests)
    }
}

pub struct Listener(Connection<UnixStream>);

impl Listener {
    /// The name and key of each event since the last call.
    pub fn take_events(&mut self) -> Vec<(String, String)> {
        let (mut events, mut message) = (Vec::new(), self.0.run("PING"));
        while let [_, _, channel, key] = &message.items()[..] {
            events.push((channel.text()[EVENT_PREFIX.len()..].into(), key.text()));
            message = self.0.receive();
        }
        events
    }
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
    fn connect(&mut self) -> Option<Connection<UnixStream>> {
        let mut connection = None;
        wait_until(|| {
            connection = self.ping().ok();
            connection.is_some() || self.child.try_wait().unwrap().is_some()
        });
        connection.map(|socket| Connection::new(socket.try_clone().unwrap(), socket))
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
