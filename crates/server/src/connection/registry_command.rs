//! Runs a command, such as `CONFIG SET`, that changes what all nodes share.

use quorate_cluster::Replaced;
use quorate_commands::{
    Command, CommandError, Cost, Host, MAX_REGISTRY_BYTES, Registry, RegistryHandler,
};
use tokio::time::timeout_at;

use super::desk::Desk;
use super::pass::Pass;
use super::seat::is_large;

impl Pass<'_> {
    /// Leaves no reply behind if it fails.
    pub async fn change_registry(
        &mut self,
        command: &'static Command,
        handler: RegistryHandler,
        index: usize,
    ) -> Result<(), CommandError> {
        let (node, start) = (&self.server.node, self.desk.reply.len());
        let is_slow = command.cost == Cost::Unbounded || is_large(self.desk.input.get(index));
        let since = self.desk.begin_observing(self.server, false);
        let mut news = node.news();
        loop {
            let server = self.server.clone();
            let run = move |desk: &mut Desk| {
                let mut registry = Registry::clone(&server.registry());
                handler.run(&mut registry, &*server, desk.input.get(index), &mut desk.reply);
                registry
            };
            let registry = self.desk.work(self.server, is_slow, run).await;
            let replaced = if self.desk.reply.bytes()[start..].starts_with(b"-") {
                Ok(Replaced::Done)
            } else if registry.byte_len() > MAX_REGISTRY_BYTES {
                Err(CommandError::RegistryTooLarge)
            } else if node.is_disk_full() {
                Err(CommandError::DiskFull)
            } else {
                Ok(node.replace_entries(registry.version, registry.entries).await)
            };
            if replaced == Ok(Replaced::Done) {
                self.server.apply_settings();
                self.desk.observe(self.server, command, index, since);
                return Ok(());
            }
            self.desk.reply.bytes_mut().truncate(start);
            if replaced? == Replaced::Unknown {
                return Err(CommandError::Uncertain);
            }
            _ = timeout_at(self.deadline, news.changed())
                .await
                .or(Err(CommandError::ClusterDown))?;
        }
    }
}
