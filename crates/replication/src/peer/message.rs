//! What nodes say to each other after the handshake.

use bytes::{Bytes, BytesMut};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, TransferLeaderRequest,
    VoteRequest,
};
use quorate_storage::GroupId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::handshake::Greeting;
use super::link::take_frame;
use crate::raft_types::{LogId, Types, Vote};
use crate::{ReplicaId, wire};

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// For the node's [`super::PeerService`], which answers with bytes.
    Node(Bytes),
    /// Answered with `None` if that very replica is not there.
    Replica(GroupId, ReplicaId, Box<ReplicaRequest>),
    /// Answered with nothing. From then on the link carries plain bytes.
    Tunnel,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ReplicaRequest {
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Heartbeat(AppendEntriesRequest<Types>),
    TransferLeader(TransferLeaderRequest<Types>),
    /// From here on the link carries only appends and their answers.
    Appends,
    /// From here on the link carries one snapshot, in [`Part`]s.
    Snapshot(Vote),
}

/// A piece of a snapshot's manifest or of one of its chunks, which follow in the manifest's order.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub bytes: Bytes,
    pub is_last: bool,
}

/// openraft's [`AppendResult`], which has no encoding of its own.
#[derive(Serialize, Deserialize)]
pub(crate) enum Appended {
    Matched(Option<LogId>),
    Conflict(LogId, Option<Vec<LogId>>),
    HigherVote(Vote),
}

impl From<AppendResult<Types>> for Appended {
    fn from(result: AppendResult<Types>) -> Self {
        match result {
            Ok(matched) => Self::Matched(matched),
            Err(AppendError::Conflict { log_id, hint }) => {
                Self::Conflict(log_id, hint.map(|hint| hint.log_ids))
            }
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote),
        }
    }
}

impl Appended {
    pub fn into_result(self) -> AppendResult<Types> {
        match self {
            Self::Matched(matched) => Ok(matched),
            Self::Conflict(log_id, hint) => {
                Err(AppendError::Conflict { log_id, hint: hint.map(ConflictHint::new) })
            }
            Self::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        }
    }
}

/// Reads `bytes` as frames of each kind that a node listens for, and counts those that decode.
/// It is the fuzzer's way in.
pub fn decode_frames(bytes: &[u8]) -> usize {
    fn count<T: DeserializeOwned>(bytes: &[u8]) -> usize {
        let mut buffer = BytesMut::from(bytes);
        std::iter::from_fn(|| take_frame::<T>(&mut buffer, wire::MAX_BYTES).ok()?.ok()).count()
    }
    count::<Greeting>(bytes)
        + count::<Request>(bytes)
        + count::<AppendEntriesRequest<Types>>(bytes)
        + count::<Option<Appended>>(bytes)
        + count::<Vec<Part>>(bytes)
}
