//! Adding messages. A pipeline's messages for one partition go as one transaction, so that no
//! change of leader can put them out of order.

use std::collections::BTreeMap;

use quorate_commands::{CommandError, Topic};
use quorate_resp::{Frame, Reply, Request};

use super::{check, reply_id, succeeded};
use crate::Server;
use crate::forward::{Answer, Errand};

pub(crate) struct Addition<'a> {
    pub routing_key: Option<&'a [u8]>,
    pub fields: Request<'a>,
}

impl Server {
    /// Adds one reply for each addition.
    pub(crate) async fn add_messages(
        &self,
        topic: &Topic,
        additions: &[Addition<'_>],
        reply: &mut Reply,
    ) {
        let places: Vec<_> = additions.iter().map(|it| self.place(topic, it.routing_key)).collect();
        let messages = || places.iter().copied().zip(additions);
        let mut answers = self.append(topic, messages()).await;

        let lacks_stream = |answer: &Answer| {
            answer.as_ref().is_ok_and(|it| results(Frame(it)).all(|id| id.0 == b"$-1\r\n"))
        };
        if answers.values().any(lacks_stream) {
            match self.repair_topic(topic).await {
                Ok(()) => {
                    let again = messages().filter(|(place, _)| lacks_stream(&answers[place]));
                    let again: Vec<_> = again.collect();
                    answers.extend(self.append(topic, again.into_iter()).await);
                }
                Err(error) => {
                    let refused = answers.values_mut().filter(|answer| lacks_stream(answer));
                    refused.for_each(|answer| *answer = Err(error.clone()));
                }
            }
        }

        let ids =
            answers.iter().map(|(place, it)| (*place, it.as_ref().map(|it| results(Frame(it)))));
        let mut ids: BTreeMap<_, _> = ids.collect();
        for place in places {
            let id = match ids.get_mut(&place).expect("every partition is answered") {
                Ok(ids) => ids.next().ok_or(CommandError::Uncertain).and_then(entry_id),
                Err(error) => Err(error.clone()),
            };
            match id {
                Ok(id) => reply_id(place, id, reply),
                Err(error) => reply.error(error),
            }
        }
    }

    fn place(&self, topic: &Topic, routing_key: Option<&[u8]>) -> usize {
        routing_key.map(|key| topic.partition_for(key)).unwrap_or_else(|| {
            let mut turns = self.topics.turns.lock();
            let turn = turns.entry(topic.incarnation).or_default();
            std::mem::replace(turn, (*turn + 1) % topic.partition_count)
        })
    }

    /// Gives the answer of each partition that gets a message.
    async fn append<'a>(
        &self,
        topic: &Topic,
        messages: impl Iterator<Item = (usize, &'a Addition<'a>)>,
    ) -> BTreeMap<usize, Answer> {
        let mut shares = BTreeMap::new();
        for (place, addition) in messages {
            let (key, errand) = shares.entry(place).or_insert_with(|| {
                let partition = topic.partition(place);
                (partition.key, Errand::on(partition.slot))
            });
            errand.push(&[b"XADD", key, b"NOMKSTREAM", b"*"], addition.fields.iter());
        }
        let (places, errands): (Vec<_>, Vec<_>) =
            shares.into_iter().map(|(place, (_, errand))| (place, errand)).unzip();
        places.into_iter().zip(self.forward(&errands).await.into_iter().map(succeeded)).collect()
    }
}

/// The replies of a transaction's commands, or of a lone one.
fn results(reply: Frame<'_>) -> impl Iterator<Item = Frame<'_>> {
    reply.items().chain((reply.items().len() == 0).then_some(reply))
}

fn entry_id(reply: Frame<'_>) -> Result<&[u8], CommandError> {
    check(reply)?;
    reply.bulk().ok_or(CommandError::TryAgain)
}
