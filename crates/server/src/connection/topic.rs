//! Runs `TOPIC` commands. They come between rounds, because the partitions' leaders settle them.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::pending;
use quorate_commands::{CommandError, Handler, TopicAction, TopicRequest, Unblocking, resolve};
use quorate_resp::{Reply, Request};
use tokio::time::{Instant, sleep_until};

use super::Connection;
use super::desk::Desk;
use super::round::MAX_REPLY_BYTES;
use crate::Server;
use crate::topics::{Addition, Messages, Reader};

/// A run of pipelined additions ends once it has this many bytes.
const MAX_RUN_BYTES: usize = 256 << 10;

/// Gives `None` for a request of another kind.
fn parse(request: Request<'_>) -> Option<Result<TopicRequest<'_>, CommandError>> {
    let Handler::Topic(handler) = resolve(request).ok()?.handler else { return None };
    Some(handler.parse(request))
}

impl Connection {
    /// Answers the first of `requests`, with any like it that follow. Gives how many that is.
    pub(super) async fn run_topic_command(&mut self, requests: Range<usize>) -> io::Result<usize> {
        let (server, first) = (self.server.clone(), requests.start);
        let since = self.desk.begin_observing(&server, false);
        let parsed = parse(self.desk.input.get(first)).expect("the round has left it");
        let command = resolve(self.desk.input.get(first)).expect("it has been parsed");
        self.entry.activity.lock().last_command = Some(command);
        let mut count = 1;
        let outcome = match parsed {
            Ok(TopicRequest { name, action: TopicAction::Read(read) }) => {
                let block = read.block;
                match Reader::new(&server, name, read).await {
                    Ok(reader) => self.read_topic(&reader, block).await?,
                    Err(error) => Err(error),
                }
            }
            Ok(TopicRequest { name, action: TopicAction::Add { .. } }) => {
                let mut bytes = 0;
                let run = requests.map(|index| self.desk.input.get(index)).map_while(|request| {
                    let parsed = parse(request).filter(|_| bytes < MAX_RUN_BYTES)?.ok()?;
                    let TopicAction::Add { routing_key, fields } = parsed.action else {
                        return None;
                    };
                    bytes += request.byte_len();
                    (parsed.name == name).then_some(Addition { routing_key, fields })
                });
                let (additions, reply) = (run.collect::<Vec<_>>(), &mut self.desk.reply);
                match server.topic(name).await {
                    Ok(topic) => {
                        count = additions.len();
                        server.while_busy(server.add_messages(&topic, &additions, reply)).await;
                        Ok(())
                    }
                    Err(error) => Err(error),
                }
            }
            Ok(request) => server.while_busy(run(&server, request, &mut self.desk.reply)).await,
            Err(error) => Err(error),
        };
        outcome.unwrap_or_else(|error| self.desk.reply.error(error));
        (first..first + count).for_each(|index| self.desk.observe(&server, command, index, since));
        Ok(count)
    }

    async fn read_topic(
        &mut self,
        reader: &Reader,
        block: Option<Duration>,
    ) -> io::Result<Result<(), CommandError>> {
        let taken = match block {
            Some(block) => {
                self.wait_for_messages(reader, (!block.is_zero()).then(|| Instant::now() + block))
                    .await?
            }
            None => self.server.while_busy(reader.sweep()).await,
        };
        match taken {
            Ok(Some(messages)) => {
                let is_large = messages.byte_len() > MAX_REPLY_BYTES;
                let write = move |desk: &mut Desk| messages.write(&mut desk.reply);
                self.desk.work(&self.server, is_large, write).await;
            }
            Ok(None) => self.desk.reply.null_array(),
            Err(error) => return Ok(Err(error)),
        }
        Ok(Ok(()))
    }

    async fn wait_for_messages(
        &mut self,
        reader: &Reader,
        deadline: Option<Instant>,
    ) -> io::Result<Result<Option<Messages>, CommandError>> {
        loop {
            let offer = async {
                let time_is_up = async {
                    if let Some(deadline) = deadline {
                        sleep_until(deadline).await
                    } else {
                        pending().await
                    }
                };
                tokio::select! {
                    biased;
                    () = time_is_up => None,
                    offer = reader.next_offer() => Some(offer),
                }
            };
            let taken = match self.wait_as_blocked(offer).await? {
                Some(Ok(Some(offer))) => self.server.while_busy(reader.accept(offer)).await,
                // A short wait can end before the lookouts have reported what was always there.
                Some(Ok(None)) => return Ok(self.server.while_busy(reader.sweep()).await),
                Some(Err(Unblocking::Error)) => Err(CommandError::Unblocked),
                Some(Err(Unblocking::Timeout)) | None => return Ok(Ok(None)),
            };
            if !matches!(taken, Ok(None)) {
                return Ok(taken);
            }
        }
    }
}

async fn run(
    server: &Server,
    TopicRequest { name, action }: TopicRequest<'_>,
    reply: &mut Reply,
) -> Result<(), CommandError> {
    match action {
        TopicAction::Create(topic) => server.create_topic(topic).await.map(|()| reply.ok())?,
        TopicAction::Drop => reply.count(server.drop_topic(name).await?.into()),
        TopicAction::Describe => server.describe_topic(&server.topic(name).await?, reply).await?,
        TopicAction::Acknowledge { group, ids } => {
            reply.integer(server.acknowledge(&server.topic(name).await?, group, &ids).await?);
        }
        TopicAction::DeleteGroup(group) => {
            reply.count(server.delete_group(&server.topic(name).await?, group).await?.into());
        }
        TopicAction::Add { .. } | TopicAction::Read(_) => unreachable!("they need the connection"),
    }
    Ok(())
}

impl Server {
    /// A node that is stopping waits for `work`.
    async fn while_busy<T>(&self, work: impl Future<Output = T>) -> T {
        self.busy_connections.fetch_add(1, Relaxed);
        let result = work.await;
        self.busy_connections.fetch_sub(1, Relaxed);
        result
    }
}
