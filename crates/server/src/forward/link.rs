//! This node's end of its client connections to the cluster's nodes.

use std::collections::BTreeMap;
use std::io;

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use parking_lot::Mutex;
use quorate_cluster::Node;
use quorate_replication::{NodeId, Socket};
use quorate_resp::{Frame, FrameScanner};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::coop::unconstrained;

use super::Errand;

/// For each node.
const MAX_IDLE_LINKS: usize = 128;
const READ_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct Links(Mutex<BTreeMap<NodeId, Vec<Link>>>);

pub(super) struct Link(Box<dyn Socket>);

impl Links {
    pub(super) async fn take(&self, own: &Node, node: NodeId) -> io::Result<Link> {
        let idle = || self.0.lock().get_mut(&node)?.pop();
        match std::iter::from_fn(idle).find_map(Link::if_open) {
            Some(link) => Ok(link),
            None => own.open_tunnel(node).await.map(Link),
        }
    }

    pub(super) fn keep(&self, node: NodeId, link: Link) {
        let mut links = self.0.lock();
        let idle = links.entry(node).or_default();
        if idle.len() < MAX_IDLE_LINKS {
            idle.push(link);
        }
    }

    /// Whatever broke one link to a node probably broke the others.
    pub(super) fn forget(&self, node: NodeId) {
        self.0.lock().remove(&node);
    }
}

impl Link {
    /// An idle link has nothing to read, unless its far end has closed it.
    fn if_open(mut self) -> Option<Self> {
        unconstrained(self.0.read(&mut [0])).now_or_never().is_none().then_some(self)
    }

    /// Adds each errand's reply to `replies` as it comes. After a failure the link is of no use.
    pub async fn exchange(
        &mut self,
        errands: &[&Errand],
        replies: &mut Vec<Bytes>,
    ) -> io::Result<()> {
        let (mut reader, mut writer) = tokio::io::split(&mut self.0);
        let mut requests = Vec::new();
        errands.iter().for_each(|errand| errand.encode(&mut requests));
        let receive = async {
            let (mut input, mut scanner) = (BytesMut::new(), FrameScanner::default());
            let not_a_reply = |_| io::Error::from(io::ErrorKind::InvalidData);
            for errand in errands {
                let (mut kept, mut missing) = (Bytes::new(), errand.reply_count());
                while missing > 0 {
                    if let Some(length) = scanner.scan(&input).map_err(not_a_reply)? {
                        let reply = input.split_to(length).freeze();
                        if Frame(&kept).error().is_none() {
                            kept = reply;
                        }
                        missing -= 1;
                        continue;
                    }
                    input.reserve(READ_BYTES);
                    if reader.read_buf(&mut input).await? == 0 {
                        return Err(io::ErrorKind::UnexpectedEof.into());
                    }
                }
                replies.push(kept);
            }
            Ok(())
        };
        tokio::try_join!(biased; writer.write_all(&requests), receive).map(drop)
    }
}
