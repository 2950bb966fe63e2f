//! The node's clock and role.

use super::prelude::*;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Server.of([
    Command::connection("time", Exactly(1), time).flags(&[Loading, Stale, Fast]).tips(&[Unstable])
        .doc("", "Reads this node's clock."),
    Command::connection("role", Exactly(1), role).flags(&[NoScript, Loading, Stale, Fast])
        .category(Category::Admin).category(Category::Dangerous)
        .doc("", "Says that this node is a master, as every node is."),
]);

fn time(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    let now = host.now();
    reply.array(2);
    reply.bulk(now.as_secs().to_string());
    reply.bulk(now.subsec_micros().to_string());
    Ok(())
}

fn role(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.array(3);
    reply.bulk("master");
    reply.integer(0);
    reply.array(0);
    Ok(())
}
