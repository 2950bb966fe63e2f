//! Changes the catalog at its leader, and brings the result to the other nodes.

use futures::future::join_all;
use quorate_replication::{NodeId, Outcome, Turn, timing};
use serde::{Deserialize, Serialize};

use crate::catalog::CatalogMachine;
use crate::message::{CATALOG_TIMEOUT, Description, Request};
use crate::{CATALOG, Catalog, Entries, Member, Node};

/// What became of a request to replace the catalog's entries.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Replaced {
    Done,
    /// Nothing changed: the catalog has no leader, or has moved past that version.
    NotYet,
    Unknown,
}

impl Node {
    /// Replaces the entries if the catalog is still at `version`. Once it is done, every node that
    /// can be reached has the new ones.
    pub async fn replace_entries(&self, version: u64, entries: Entries) -> Replaced {
        match self.live_leader(CATALOG) {
            None => Replaced::NotYet,
            Some(leader) if Some(leader) == self.id() => {
                self.replace_entries_here(version, entries).await
            }
            Some(leader) => {
                let request = Request::ReplaceEntries { version, entries };
                let answer = self.ask(leader, &request, CATALOG_TIMEOUT + timing::HOLD).await;
                let replaced = answer.unwrap_or(Replaced::Unknown);
                if self.catalog.get().is_some_and(|known| known.version <= version) {
                    self.fetch_catalog(leader).await;
                }
                replaced
            }
        }
    }

    pub(crate) async fn replace_entries_here(&self, version: u64, entries: Entries) -> Replaced {
        let Some(turn) = self.catalog_turn().await else { return Replaced::NotYet };
        let replace = |catalog: &mut Catalog| {
            // A request can arrive twice.
            let is_repeat = catalog.version == version + 1 && catalog.entries == entries;
            (catalog.version == version || is_repeat).then(|| catalog.entries = entries).is_some()
        };
        match self.change_catalog(turn, replace).await {
            (true, Outcome::Committed) => {
                self.spread_catalog().await;
                Replaced::Done
            }
            (true, Outcome::Unknown) => Replaced::Unknown,
            _ => Replaced::NotYet,
        }
    }

    /// Adds a member, or changes its addresses or zone. Gives `None` if it may not have happened.
    pub(crate) async fn register(
        &self,
        node: Option<NodeId>,
        member: Member,
        may_forward: bool,
    ) -> Option<Catalog> {
        let Some(turn) = self.catalog_turn().await else {
            let leader = self.live_leader(CATALOG).filter(|_| may_forward)?;
            let request = Request::Register { node, member, may_forward: false };
            return self.ask(leader, &request, CATALOG_TIMEOUT).await.ok()?;
        };
        let (_, outcome) = self.change_catalog(turn, |it| it.register(node, member)).await;
        self.catalog.get().filter(|_| outcome == Outcome::Committed).as_deref().cloned()
    }

    /// Brings this node's copy of the catalog up to its leader's, and gives whether it could.
    pub async fn refresh_catalog(&self) -> bool {
        match self.live_leader(CATALOG) {
            Some(leader) => Some(leader) == self.id() || self.fetch_catalog(leader).await,
            None => false,
        }
    }

    /// Gives whether that node sent one.
    pub(crate) async fn fetch_catalog(&self, from: NodeId) -> bool {
        let description = self.ask::<Description>(from, &Request::Describe, CATALOG_TIMEOUT).await;
        let catalog = description.ok().and_then(|it| it.catalog);
        catalog.inspect(|catalog| self.catalog.offer(catalog)).is_some()
    }

    pub(crate) async fn catalog_turn(&self) -> Option<Turn> {
        self.replica(CATALOG)?.turn().await
    }

    /// Gives whether `change` made one, and what became of the catalog that it saw or made.
    pub(crate) async fn change_catalog(
        &self,
        mut turn: Turn,
        change: impl FnOnce(&mut Catalog) -> bool,
    ) -> (bool, Outcome) {
        let (is_changed, catalog) = turn.machine::<CatalogMachine>().change(change);
        let (leadership, batch) = (turn.leadership().clone(), turn.latest_batch());
        drop(turn);
        let outcome = leadership.settle(batch).await.outcome(batch);
        if outcome == Outcome::Committed {
            self.catalog.offer(&catalog);
        }
        (is_changed, outcome)
    }

    /// A node that misses this learns of the new version through gossip.
    pub(crate) async fn spread_catalog(&self) {
        let Some(catalog) = self.catalog.get() else { return };
        let offer = Request::Offer(catalog.clone());
        let live = catalog.members.keys().filter(|node| self.gossip.live(**node).is_some());
        join_all(live.map(|node| self.ask::<()>(*node, &offer, timing::HOLD / 2))).await;
    }
}
