//! Creating and dropping topics.
//!
//! The change to the registry is what counts, and it leaves a note that the streams must follow.
//! Any node may then do that work, any number of times, and remove the note.
//!
//! Nothing else creates a partition's stream. A node that has yet to hear of a drop thus finds the
//! stream gone, instead of acknowledging a message that nobody will read.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use quorate_cluster::Replaced;
use quorate_commands::{CommandError, MAX_REGISTRY_BYTES, Partition, Registry, Topic, TopicError};
use quorate_keyspace::Slot;
use quorate_replication::timing;
use quorate_resp::Frame;
use tokio::time::{Instant, sleep, timeout_at};

use super::{check, is_passing};
use crate::Server;
use crate::forward::Errand;

/// How often a node looks for work that another began.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

impl Server {
    pub(crate) async fn create_topic(&self, topic: Topic) -> Result<(), CommandError> {
        let create = |registry: &mut Registry| {
            if Topic::find(registry, &topic.name).is_some() {
                return Err(TopicError::Exists.into());
            }
            let topic = Topic { incarnation: registry.version + 1, ..topic.clone() };
            topic.begin_work(registry, true);
            match registry.byte_len() {
                ..=MAX_REGISTRY_BYTES => Ok(topic),
                _ => Err(CommandError::RegistryTooLarge),
            }
        };
        self.refresh_registry().await?;
        let topic = self.edit_registry(create).await?;
        _ = self.finish_work(&topic).await;
        Ok(())
    }

    /// Gives whether there was such a topic.
    pub(crate) async fn drop_topic(&self, name: &str) -> Result<bool, CommandError> {
        let remove = |registry: &mut Registry| {
            Ok(Topic::find(registry, name).inspect(|topic| topic.begin_work(registry, false)))
        };
        let Some(topic) = self.edit_registry(remove).await? else { return Ok(false) };
        _ = self.finish_work(&topic).await;
        Ok(true)
    }

    /// Makes the streams that a topic lacks, as after `FLUSHALL`. Fails if it has been dropped.
    pub(super) async fn repair_topic(&self, topic: &Topic) -> Result<(), CommandError> {
        let _only_one = self.topics.repair.lock().await;
        let exists = |it: Partition| Errand::read(it.slot, &[b"EXISTS", &it.key]);
        let found = self.forward_all(topic.partitions().map(exists)).await?;
        if found.iter().all(|reply| Frame(reply).integer() == Some(1)) {
            return Ok(());
        }
        let note = |registry: &mut Registry| {
            let exists = topic.is_in(registry).then(|| topic.begin_work(registry, true));
            Ok(exists.ok_or(TopicError::Missing)?)
        };
        let repaired = async {
            self.edit_registry(note).await?;
            self.finish_work(topic).await
        };
        // Whatever became of the repair, the client's own request has not been applied.
        repaired.await.map_err(|error| match is_passing(&error) {
            true => CommandError::TryAgain,
            false => error,
        })
    }

    /// Finishes half-done creates and drops, each on the node that leads the slot of its name.
    pub(crate) async fn tend_topics(self: Arc<Self>) {
        let mut version = 0;
        loop {
            sleep(SWEEP_INTERVAL).await;
            let registry = self.latest_registry();
            for topic in Topic::unfinished(&registry) {
                if self.node.leader_of(Slot::of(topic.name.as_bytes())) == self.node.id()
                    && let Err(error) = self.finish_work(&topic).await
                {
                    tracing::debug!(topic.name, %error, "a topic's streams are not settled yet");
                }
            }
            // The turns of dropped topics would pile up.
            if std::mem::replace(&mut version, registry.version) != registry.version {
                let live: BTreeSet<_> =
                    Topic::all(&registry).map(|topic| topic.incarnation).collect();
                self.topics.turns.lock().retain(|incarnation, _| live.contains(incarnation));
            }
        }
    }

    async fn finish_work(&self, topic: &Topic) -> Result<(), CommandError> {
        loop {
            let exists = topic.is_in(&self.latest_registry());
            let errand = |it| if exists { make_stream(topic, &it) } else { delete_streams(&it) };
            for reply in self.forward_all(topic.partitions().map(errand)).await? {
                Frame(&reply).items().try_for_each(check)?;
            }
            // A drop may have come meanwhile.
            let end = |registry: &mut Registry| {
                Ok((topic.is_in(registry) == exists).then(|| topic.end_work(registry)))
            };
            if self.edit_registry(end).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// Runs `edit` until its result replaces the very version that it was given.
    async fn edit_registry<T>(
        &self,
        edit: impl Fn(&mut Registry) -> Result<T, CommandError>,
    ) -> Result<T, CommandError> {
        let (deadline, mut news) = (Instant::now() + timing::HOLD, self.node.news());
        loop {
            let mut registry = Registry::clone(&self.latest_registry());
            let result = edit(&mut registry)?;
            match self.node.replace_entries(registry.version, registry.entries).await {
                Replaced::Done => return Ok(result),
                Replaced::Unknown => return Err(CommandError::Uncertain),
                Replaced::NotYet => {
                    _ = timeout_at(deadline, news.changed())
                        .await
                        .or(Err(CommandError::ClusterDown))?
                }
            }
        }
    }
}

/// Making a group is the one way to an empty stream that leaves an existing one as it is. No group
/// of a topic has the empty name.
fn make_stream(topic: &Topic, Partition { key, slot, .. }: &Partition) -> Errand {
    let errand = Errand::write(*slot, &[b"XGROUP", b"CREATE", key, b"", b"0", b"MKSTREAM"])
        .then(&[b"XGROUP", b"DESTROY", key, b""]);
    match topic.max_age_ms {
        Some(ms) => errand.then(&[b"XCFGSET", key, b"MAXAGE", ms.to_string().as_bytes()]),
        None => errand,
    }
}

fn delete_streams(partition: &Partition) -> Errand {
    Errand::write(partition.slot, &[b"UNLINK", &partition.key, &partition.dead_letter_key()])
}
