//! The handshake and the frames between nodes, over TCP on loopback.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use quorate_replication::{ClusterId, Identity, NodeId, PeerService, Peers, Replica, Tcp, wire};
use quorate_storage::{GroupId, add_checksum};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

const SECRET: &[u8] = b"correct horse battery staple";
const LIMIT: Duration = Duration::from_secs(20);
/// Under the time that a listener allows for a handshake, after which it hangs up on anybody.
const AT_ONCE: Duration = Duration::from_secs(4);
const PING: Bytes = Bytes::from_static(b"ping");

fn peers(secret: &[u8], cluster: u64, node: u32) -> Peers {
    let peers = Peers::new(Arc::new(Tcp), secret);
    peers.set_identity(Identity { cluster: ClusterId(cluster), node: NodeId(node) });
    peers
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Node 1 of cluster 1, which echoes requests and remembers who made them.
struct Echo {
    address: String,
    callers: Mutex<Vec<Option<NodeId>>>,
}

impl Echo {
    async fn start(secret: &[u8]) -> Arc<Self> {
        let (listener, address) = listen().await;
        let echo = Arc::new(Self { address, callers: Mutex::default() });
        tokio::spawn(Arc::new(peers(secret, 1, 1)).serve(Box::new(listener), echo.clone()));
        echo
    }

    async fn connect(&self) -> Raw {
        Raw(TcpStream::connect(&self.address).await.unwrap())
    }
}

impl PeerService for Echo {
    fn replica(&self, _: GroupId) -> Option<Replica> {
        None
    }

    fn call(&self, member: Option<NodeId>, request: Bytes) -> BoxFuture<'_, io::Result<Bytes>> {
        self.callers.lock().push(member);
        Box::pin(async { Ok(request) })
    }
}

/// One end of a connection, driven a frame at a time.
struct Raw(TcpStream);

impl Raw {
    async fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).await.unwrap();
    }

    async fn frame(&mut self) -> Vec<u8> {
        let length = self.0.read_u32_le().await.unwrap();
        let mut body = vec![0; length as usize];
        self.0.read_exact(&mut body).await.unwrap();
        [length.to_le_bytes().as_slice(), &body].concat()
    }

    async fn assert_closed(&mut self) {
        let read = timeout(AT_ONCE, self.0.read(&mut [0])).await.expect("it is still open");
        assert_eq!(read.unwrap_or(0), 0, "it went on talking");
    }
}

fn frame(message: &impl serde::Serialize) -> Vec<u8> {
    let mut body = wire::encode(message);
    add_checksum(&[], &mut body);
    [(body.len() as u32).to_le_bytes().as_slice(), &body].concat()
}

/// Has node 2 make a call, with `play` in the part of the node that it dials.
async fn be_dialled<T>(play: impl AsyncFnOnce(Raw) -> T) -> (io::Result<Bytes>, T) {
    let ((listener, address), dialler) = (listen().await, peers(SECRET, 1, 2));
    let answer = async { play(Raw(listener.accept().await.unwrap().0)).await };
    tokio::join!(dialler.call_address(&address, PING, LIMIT), answer)
}

/// The frames of one good call: from each side a greeting, a proof, and the request or its answer.
struct Recording {
    dialler: Vec<Vec<u8>>,
    listener: Vec<Vec<u8>>,
    /// The connection to the listener, which trusts it.
    trusted: Raw,
}

async fn record(echo: &Echo) -> Recording {
    let (answer, recording) = be_dialled(async |mut caller| {
        let (mut dialler, mut listener, mut trusted) = (vec![], vec![], echo.connect().await);
        for turn in 0..3 {
            dialler.push(caller.frame().await);
            trusted.send(&dialler[turn]).await;
            listener.push(trusted.frame().await);
            caller.send(&listener[turn]).await;
        }
        Recording { dialler, listener, trusted }
    })
    .await;
    assert_eq!(answer.unwrap(), PING);
    recording
}

/// Demands that the listener hangs up after this proof, without giving its own.
async fn assert_proof_refused(mut raw: Raw, proof: &[u8]) {
    raw.send(proof).await;
    assert_eq!(raw.frame().await, frame(&None::<()>));
    raw.assert_closed().await;
}

#[tokio::test]
async fn members_call_each_other_by_id() {
    let (echo, caller) = (Echo::start(SECRET).await, peers(SECRET, 1, 2));
    caller.set_address(NodeId(1), &echo.address);
    for request in [PING, Bytes::new(), vec![7; wire::MAX_BYTES / 2].into()] {
        assert!(caller.call_node(NodeId(1), request.clone(), LIMIT).await.unwrap() == request);
    }
    assert_eq!(*echo.callers.lock(), [Some(NodeId(2)); 3]);
}

#[tokio::test]
async fn a_wrong_or_missing_secret_is_refused() {
    for (listeners, diallers) in [(SECRET, &b"guess"[..]), (SECRET, b""), (b"", SECRET)] {
        let echo = Echo::start(listeners).await;
        let answer = peers(diallers, 1, 2).call_address(&echo.address, PING, LIMIT).await;
        assert_eq!(answer.unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert!(echo.callers.lock().is_empty());
    }
}

#[tokio::test]
async fn the_secret_never_crosses_the_wire() {
    let Recording { dialler, listener, .. } = record(&*Echo::start(SECRET).await).await;
    let traffic = [dialler.concat(), listener.concat()].concat();
    let crossed = |part: &[u8]| traffic.windows(part.len()).any(|window| window == part);
    assert!(crossed(&PING));
    assert!(!SECRET.windows(6).any(crossed));
}

#[tokio::test]
async fn a_listener_refuses_a_replayed_handshake() {
    let echo = Echo::start(SECRET).await;
    let (Recording { dialler, .. }, mut raw) = (record(&echo).await, echo.connect().await);
    raw.send(&dialler[0]).await;
    raw.frame().await;
    assert_proof_refused(raw, &dialler[1]).await;
}

#[tokio::test]
async fn a_listener_refuses_its_own_greeting_and_proof() {
    let echo = Echo::start(SECRET).await;
    let (Recording { listener, .. }, mut raw) = (record(&echo).await, echo.connect().await);
    let greeting = raw.frame().await;
    raw.send(&greeting).await;
    assert_proof_refused(raw, &listener[1]).await;
}

#[tokio::test]
async fn a_listener_refuses_a_request_in_place_of_a_proof() {
    let echo = Echo::start(SECRET).await;
    let (Recording { dialler, .. }, mut raw) = (record(&echo).await, echo.connect().await);
    raw.send(&dialler[0]).await;
    raw.frame().await;
    raw.send(&dialler[2]).await;
    raw.assert_closed().await;
    assert_eq!(echo.callers.lock().len(), 1);
}

#[tokio::test]
async fn a_dialler_refuses_a_replayed_reflected_or_invented_proof() {
    let Recording { listener, .. } = record(&*Echo::start(SECRET).await).await;
    let invented = vec![listener[0].clone(), frame(&Some([7u8; 32]))];
    // Where it has nothing to play, the impostor sends back what it got.
    for played in [listener, Vec::new(), invented] {
        let (answer, ()) = be_dialled(async |mut caller| {
            for turn in 0..2 {
                let received = caller.frame().await;
                caller.send(played.get(turn).unwrap_or(&received)).await;
            }
            caller.assert_closed().await;
        })
        .await;
        assert_eq!(answer.unwrap_err().kind(), ErrorKind::PermissionDenied);
    }
}

#[tokio::test]
async fn a_node_of_another_cluster_or_of_none_is_no_member() {
    let echo = Echo::start(SECRET).await;
    for stranger in [peers(SECRET, 2, 2), Peers::new(Arc::new(Tcp), SECRET)] {
        stranger.set_address(NodeId(1), &echo.address);
        let error = stranger.call_node(NodeId(1), PING, LIMIT).await.unwrap_err();
        assert!(error.to_string().contains("is not node 1 of this cluster"), "{error}");
        assert_eq!(stranger.call_address(&echo.address, PING, LIMIT).await.unwrap(), PING);
    }
    assert_eq!(*echo.callers.lock(), [None, None]);
}

#[tokio::test]
async fn another_member_at_a_nodes_address_is_not_called() {
    let (echo, caller) = (Echo::start(SECRET).await, peers(SECRET, 1, 2));
    caller.set_address(NodeId(3), &echo.address);
    assert!(caller.call_node(NodeId(3), PING, LIMIT).await.is_err());
    assert!(echo.callers.lock().is_empty());
}

#[tokio::test]
async fn an_oversized_frame_is_refused_by_its_length_alone() {
    let echo = Echo::start(SECRET).await;
    let mut stranger = echo.connect().await;
    stranger.frame().await;
    stranger.send(&257u32.to_le_bytes()).await;
    stranger.assert_closed().await;

    let Recording { mut trusted, .. } = record(&echo).await;
    trusted.send(&(wire::MAX_BYTES as u32 + 1).to_le_bytes()).await;
    trusted.assert_closed().await;
}

#[tokio::test]
async fn a_damaged_frame_ends_the_connection() {
    let echo = Echo::start(SECRET).await;
    let Recording { mut dialler, mut trusted, .. } = record(&echo).await;
    let request = &mut dialler[2];
    trusted.send(request).await;
    trusted.frame().await;

    let last_letter = request.len() - 5;
    request[last_letter] ^= 1;
    trusted.send(request).await;
    trusted.assert_closed().await;
    assert_eq!(echo.callers.lock().len(), 2);
}
