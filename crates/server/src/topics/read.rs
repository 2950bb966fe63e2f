//! Reading and acknowledging for a group.
//!
//! A read takes from one partition. Each partition's group is `ORDERED`, so that partition is then
//! the consumer's until it acknowledges or its time is up, and the others are free for others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use quorate_commands::{CommandError, Partition, Topic, TopicError, TopicRead};
use quorate_resp::{Frame, Reply};

use super::line::{Line, Offer};
use super::{check, has_code, is_passing, reply_id, succeeded};
use crate::Server;
use crate::forward::{Answer, Errand};

/// One `TOPIC READ`.
pub(crate) struct Reader {
    server: Arc<Server>,
    topic: Topic,
    read: TopicRead,
    line: Arc<Line>,
}

/// What one partition answered to `XREADGROUP`.
pub(crate) struct Messages {
    partition: usize,
    reply: Bytes,
}

impl Messages {
    pub fn byte_len(&self) -> usize {
        self.reply.len()
    }

    pub fn write(&self, reply: &mut Reply) {
        let stream = Frame(&self.reply).items().next().and_then(|it| it.items().nth(1));
        let entries = stream.unwrap_or(Frame(b"")).items();
        reply.array(entries.len());
        for mut parts in entries.map(Frame::items) {
            reply.array(2);
            reply_id(self.partition, parts.next().and_then(Frame::bulk).unwrap_or_default(), reply);
            reply.bytes_mut().extend_from_slice(parts.next().map_or(b"*0\r\n", |fields| fields.0));
        }
    }
}

type Taken = Result<Option<Messages>, CommandError>;

impl Reader {
    pub async fn new(
        server: &Arc<Server>,
        name: &str,
        read: TopicRead,
    ) -> Result<Self, CommandError> {
        let topic = server.topic(name).await?;
        let line = server.line(&topic, &read.group)?;
        Ok(Self { server: server.clone(), topic, read, line })
    }

    /// Waits for a partition that is worth reading. Dropping the future takes and loses nothing.
    pub async fn next_offer(&self) -> Offer {
        self.line.next_offer().await
    }

    /// A partition that is not being served keeps nobody from waiting for the others.
    pub async fn accept(&self, offer: Offer) -> Taken {
        let taken = self.take(self.topic.partition(offer.partition)).await;
        taken.or_else(|error| if is_passing(&error) { Ok(None) } else { Err(error) })
    }

    /// Reads the next partition in turn that has something. Fails if none has and one cannot tell.
    pub async fn sweep(&self) -> Taken {
        let mut partitions: Vec<_> = self.topic.partitions().collect();
        partitions.rotate_left(self.line.next.load(Relaxed));
        let ask = |it: &Partition| {
            Errand::read(it.slot, &[b"TOPIC", b"READY", &it.key, &self.read.group])
        };
        let answers = self.server.forward(&partitions.iter().map(ask).collect::<Vec<_>>()).await;
        let mut outcome = Ok(None);
        for (partition, answer) in partitions.into_iter().zip(answers) {
            let taken = match succeeded(answer) {
                Ok(ready) if Frame(&ready).integer() == Some(0) => continue,
                Ok(_) => {
                    self.line
                        .next
                        .store((partition.number + 1) % self.topic.partition_count, Relaxed);
                    self.take(partition).await
                }
                Err(error) => Err(error),
            };
            match taken {
                Ok(None) => {}
                Err(error) if is_passing(&error) => outcome = Err(error),
                taken => return taken,
            }
        }
        outcome
    }

    async fn take(&self, partition: Partition) -> Taken {
        let mut answer = self.read_group(&partition).await;
        if answer.as_ref().is_err_and(|error| has_code(error, &["NOGROUP"])) {
            self.server.repair_topic(&self.topic).await?;
            self.make_group().await?;
            answer = self.read_group(&partition).await;
        }
        let messages = Messages { partition: partition.number, reply: answer? };
        let is_empty = Frame(&messages.reply).items().len() == 0;
        Ok((!is_empty).then_some(messages))
    }

    async fn read_group(&self, Partition { key, slot, .. }: &Partition) -> Answer {
        let TopicRead { group, consumer, count, .. } = &self.read;
        let count = count.to_string().into_bytes();
        let words: [&[u8]; _] =
            [b"XREADGROUP", b"GROUP", group, consumer, b"COUNT", &count, b"STREAMS", key, b">"];
        succeeded(self.server.forward_one(Errand::write(*slot, &words)).await)
    }

    /// A group gets its policy in the transaction that makes it, so nobody reads without one.
    async fn make_group(&self) -> Result<(), CommandError> {
        let (group, Topic { ack_wait_ms, max_deliveries, .. }) = (&self.read.group, &self.topic);
        let [wait, most] = [ack_wait_ms, max_deliveries].map(|it| it.to_string().into_bytes());
        let make = |partition: Partition| {
            let (key, dead) = (&partition.key, &partition.dead_letter_key());
            let policy: [&[u8]; _] =
                [b"XGROUP", b"POLICY", key, group, b"ACKWAIT", &wait, b"ORDERED"];
            let limit: [&[u8]; _] = [b"MAXDELIVERIES", &most, b"DEADLETTER", dead];
            // The whole policy is refused if the dead-letter key has another type. Order must hold then too.
            Errand::write(partition.slot, &[b"XGROUP", b"CREATE", key, group, b"0"])
                .then(&policy)
                .then(&[&policy[..], &limit].concat())
        };
        let replies = self.server.forward_all(self.topic.partitions().map(make)).await?;
        replies.iter().try_for_each(|reply| Frame(reply).items().skip(1).try_for_each(check))
    }
}

impl Server {
    /// Gives how many of the messages were pending.
    pub(crate) async fn acknowledge(
        &self,
        topic: &Topic,
        group: &[u8],
        ids: &[(usize, &[u8])],
    ) -> Result<i64, CommandError> {
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for &(partition, id) in ids {
            if partition >= topic.partition_count {
                return Err(TopicError::InvalidId.into());
            }
            shares.entry(partition).or_default().push(id);
        }
        let errands = shares.into_iter().map(|(number, ids)| {
            let partition = topic.partition(number);
            let mut errand = Errand::on(partition.slot);
            errand.push(&[b"XACK", &partition.key, group], ids.into_iter());
            errand
        });
        self.sum_of_writes(errands.collect()).await
    }

    /// Gives whether any partition had the group.
    pub(crate) async fn delete_group(
        &self,
        topic: &Topic,
        group: &[u8],
    ) -> Result<bool, CommandError> {
        self.repair_topic(topic).await?;
        let destroy =
            |it: Partition| Errand::write(it.slot, &[b"XGROUP", b"DESTROY", &it.key, group]);
        Ok(self.sum_of_writes(topic.partitions().map(destroy).collect()).await? > 0)
    }

    /// An error that says "not applied" would be wrong once some partition has done its share.
    async fn sum_of_writes(&self, errands: Vec<Errand>) -> Result<i64, CommandError> {
        let answers: Vec<_> = self.forward(&errands).await.into_iter().map(succeeded).collect();
        let sum = answers.iter().flatten().filter_map(|reply| Frame(reply).integer()).sum();
        let errors: Vec<_> = answers.into_iter().filter_map(Result::err).collect();
        match errors.first() {
            None => Ok(sum),
            Some(error) if sum == 0 && !errors.iter().any(|it| has_code(it, &["UNCERTAIN"])) => {
                Err(error.clone())
            }
            Some(_) => Err(CommandError::Uncertain),
        }
    }
}
