//! `TOPIC DESCRIBE`.

use bytes::Bytes;
use quorate_commands::{CommandError, Partition, Topic};
use quorate_resp::{Frame, Reply};

use crate::Server;
use crate::forward::Errand;

impl Server {
    pub(crate) async fn describe_topic(
        &self,
        topic: &Topic,
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        let ask = |partition: Partition| {
            Errand::read(partition.slot, &[b"XLEN", &partition.key])
                .then(&[b"XLEN", &partition.dead_letter_key()])
                .then(&[b"XINFO", b"GROUPS", &partition.key])
        };
        let facts = self.forward_all(topic.partitions().map(ask)).await?;

        reply.map(5);
        named("name", reply).bulk(&topic.name);
        named("ack-wait", reply).unsigned(topic.ack_wait_ms);
        named("max-deliveries", reply).unsigned(topic.max_deliveries);
        reply_optional(topic.max_age_ms.map(u64::cast_signed), named("max-age", reply));
        named("partitions", reply).array(topic.partition_count);
        topic.partitions().zip(facts).for_each(|(it, facts)| reply_partition(&it, &facts, reply));
        Ok(())
    }
}

fn reply_partition(partition: &Partition, facts: &Bytes, reply: &mut Reply) {
    let mut facts = Frame(facts).items();
    reply.map(6);
    named("partition", reply).count(partition.number);
    named("key", reply).bulk(&partition.key);
    reply_optional(facts.next().and_then(Frame::integer), named("length", reply));
    named("dead-letter-key", reply).bulk(partition.dead_letter_key());
    reply_optional(facts.next().and_then(Frame::integer), named("dead-letters", reply));

    let groups = facts.next().unwrap_or(Frame(b"")).items();
    named("groups", reply).array(groups.len());
    for group in groups {
        reply.map(3);
        named("name", reply).bulk(group.field("name").and_then(Frame::bulk).unwrap_or_default());
        for name in ["pending", "lag"] {
            reply_optional(group.field(name).and_then(Frame::integer), named(name, reply));
        }
    }
}

/// Writes a name, and gives the reply to write its value to.
fn named<'r>(name: &str, reply: &'r mut Reply) -> &'r mut Reply {
    reply.bulk(name);
    reply
}

fn reply_optional(number: Option<i64>, reply: &mut Reply) {
    match number {
        Some(number) => reply.integer(number),
        None => reply.null(),
    }
}
