//! How two nodes prove the cluster secret to each other without sending it.
//!
//! Each sends a random challenge, and then an HMAC of its role and both greetings. The dialler
//! proves first, so a stranger who connects gets nothing to guess the secret from.

use std::io;

use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::link::Link;
use crate::{Identity, wire};

/// The version of all messages between nodes.
const PROTOCOL_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    version: u32,
    challenge: [u8; 16],
    /// `None` until the node belongs to a cluster.
    identity: Option<Identity>,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Dialler,
    Listener,
}

/// Gives the other side's identity.
pub(super) async fn shake(
    link: &mut Link,
    role: Role,
    secret: &[u8],
    identity: Option<Identity>,
) -> io::Result<Option<Identity>> {
    let mut ours = Greeting { version: PROTOCOL_VERSION, challenge: [0; 16], identity };
    getrandom::fill(&mut ours.challenge).map_err(|error| io::Error::other(error.to_string()))?;
    let theirs: Greeting = link.call(&ours).await?;
    if theirs.version != PROTOCOL_VERSION {
        let message = format!("the peer speaks unknown protocol version {}", theirs.version);
        return Err(io::Error::new(io::ErrorKind::Unsupported, message));
    }

    let greetings = match role {
        Role::Dialler => wire::encode(&(&ours, &theirs)),
        Role::Listener => wire::encode(&(&theirs, &ours)),
    };
    let mac = |role: Role| {
        let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes a key of any size");
        mac.chain_update([role as u8]).chain_update(&greetings)
    };
    let proof: [u8; 32] = mac(role).finalize().into_bytes().into();
    let is_proved = |proof: Option<[u8; 32]>, role| {
        proof.is_some_and(|proof| mac(role).verify_slice(&proof).is_ok())
    };
    let is_trusted = match role {
        Role::Dialler => is_proved(link.call(&Some(proof)).await?, Role::Listener),
        Role::Listener => {
            let is_trusted = is_proved(link.reader.receive().await?, Role::Dialler);
            link.writer.send(&is_trusted.then_some(proof)).await?;
            is_trusted
        }
    };
    if !is_trusted {
        let message = "the peer has a different cluster secret";
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    link.trust();
    Ok(theirs.identity)
}
