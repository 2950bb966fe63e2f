//! Finds the cluster through the addresses that the node was started with, or founds it.
//!
//! A cluster is founded by one node, the first by address, and only when every bootstrap node has
//! answered that it is empty. The others adopt it. So a wiped node cannot found a second one: its
//! peers either tell it of theirs, or do not answer.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use futures::future::join_all;
use quorate_replication::{NodeId, wire};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::{Instant, sleep, timeout};

use crate::message::{CATALOG_TIMEOUT, Candidacy, Description, Request};
use crate::node_file::Membership;
use crate::{Catalog, Member, Node, Seeds, StartError};

const POLL: Duration = Duration::from_millis(50);
const PROBE_TIMEOUT: Duration = Duration::from_millis(500);
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
/// How long a node without its data waits for peers that can give it back.
const RECOVERY_WAIT: Duration = Duration::from_secs(10);
const MAX_ADDRESS_BYTES: u64 = 512;

impl Node {
    /// Waits until this empty node is a member of a cluster.
    pub(crate) async fn find_cluster(&self, incarnation: u32) -> (NodeId, Catalog) {
        *self.candidacy.lock() = Some(Candidacy { incarnation, partners: BTreeSet::new() });
        let mut report_at = Instant::now() + REPORT_INTERVAL / 5;
        loop {
            let seeds = self.settings.seeds.addresses();
            let answers = self.describe_all(seeds).await;
            if Instant::now() >= report_at {
                report_at += REPORT_INTERVAL;
                report_wait(seeds, &answers);
            }
            let answers: Vec<_> = answers.into_iter().flatten().collect();
            let found = match answers.iter().find_map(|it| Some((it, it.catalog.as_deref()?))) {
                Some((member, catalog)) => self.enter(catalog, member, incarnation).await,
                None if answers.len() == seeds.len() => self.try_to_found(answers, incarnation),
                None => None,
            };
            if let Some(found) = found {
                return found;
            }
            sleep(POLL).await;
        }
    }

    async fn enter(
        &self,
        catalog: &Catalog,
        through: &Description,
        incarnation: u32,
    ) -> Option<(NodeId, Catalog)> {
        let member = self.settings.member();
        let founder =
            catalog.members.iter().find(|(_, member)| member.founder == Some(incarnation));
        if let Some(node) =
            founder.map(|(node, _)| *node).or(catalog.member_at(&member.addresses.client))
        {
            return Some((node, catalog.clone()));
        }
        let request = Request::Register { node: None, member, may_forward: true }.encode();
        let answer =
            self.peers.call_address(&through.member.addresses.peer, request, CATALOG_TIMEOUT).await;
        let catalog = wire::decode::<Option<Catalog>>(&answer.ok()?).ok()??;
        Some((catalog.member_at(&self.settings.addresses.client)?, catalog))
    }

    fn try_to_found(
        &self,
        mut answers: Vec<Description>,
        incarnation: u32,
    ) -> Option<(NodeId, Catalog)> {
        let founders = match &self.settings.seeds {
            Seeds::Join(_) => return None,
            Seeds::Alone => vec![Member { founder: Some(incarnation), ..self.settings.member() }],
            Seeds::Bootstrap(_) => {
                answers.sort_by(|a, b| a.member.addresses.client.cmp(&b.member.addresses.client));
                answers.dedup_by(|a, b| a.member == b.member);
                let candidacies: Vec<_> =
                    answers.iter().map(|it| it.candidacy.clone()).collect::<Option<_>>()?;
                let partners: BTreeSet<_> = candidacies.iter().map(|it| it.incarnation).collect();
                let all_agree = candidacies.iter().all(|it| it.partners == partners);
                *self.candidacy.lock() = Some(Candidacy { incarnation, partners });
                if !all_agree || candidacies.first()?.incarnation != incarnation {
                    return None;
                }
                let founder = |(answer, candidacy): (Description, Candidacy)| Member {
                    founder: Some(candidacy.incarnation),
                    ..answer.member
                };
                answers.into_iter().zip(candidacies).map(founder).collect()
            }
        };
        let catalog = Catalog::found(founders, &self.settings, &*self.platform.world);
        tracing::info!(cluster = %catalog.cluster, nodes = catalog.members.len(), "founding a cluster");
        Some((NodeId(1), catalog))
    }

    /// Refuses a directory that is not of the cluster that the node's addresses lead to.
    pub(crate) async fn check_same_cluster(
        &self,
        membership: &Membership,
    ) -> Result<(), StartError> {
        let (seeds, catalog) = (self.settings.seeds.addresses(), &membership.catalog);
        let answers = self.describe_all(seeds).await;
        let clusters = answers.iter().flatten().filter_map(|it| Some(it.catalog.as_ref()?.cluster));
        let (ours, others): (Vec<_>, Vec<_>) =
            clusters.partition(|cluster| *cluster == catalog.cluster);
        let is_familiar =
            |seed: &String| membership.seeds.contains(seed) || catalog.member_at(seed).is_some();
        let is_unrelated = !seeds.is_empty() && ours.is_empty() && !seeds.iter().any(is_familiar);
        if is_unrelated || others.len() > ours.len() {
            let nodes: Vec<_> =
                catalog.members.values().map(|it| it.addresses.client.as_str()).collect();
            return Err(StartError::OtherCluster {
                cluster: catalog.cluster,
                nodes: nodes.join(","),
            });
        }
        Ok(())
    }

    /// For a directory that does not say whose it is: the member at this node's address, if any.
    pub(crate) async fn find_self(&self) -> Option<(NodeId, Catalog)> {
        let answers = self.describe_all(self.settings.seeds.addresses()).await;
        answers.into_iter().flatten().find_map(|answer| {
            let catalog = answer.catalog?;
            Some((catalog.member_at(&self.settings.addresses.client)?, Catalog::clone(&catalog)))
        })
    }

    /// Waits a while for every group of `node` to be served without it, and gives whether they are.
    pub(crate) async fn others_have_the_data(&self, node: NodeId, catalog: &Catalog) -> bool {
        let others: Vec<_> = catalog.members.iter().filter(|(id, _)| **id != node).collect();
        let wait = async {
            loop {
                let answers =
                    join_all(others.iter().map(|(_, it)| self.describe_peer(&it.addresses.peer)))
                        .await;
                let is_ours = |it: &&Description| {
                    it.catalog.as_ref().is_some_and(|it| it.cluster == catalog.cluster)
                };
                let served: BTreeSet<_> =
                    answers.iter().flatten().filter(is_ours).flat_map(|it| &it.serving).collect();
                let mut groups = catalog.seats_of(node).map(|(group, _)| group);
                if groups.all(|group| served.contains(&group) || !catalog.depends_on(group)) {
                    return;
                }
                sleep(POLL).await;
            }
        };
        !others.is_empty() && timeout(RECOVERY_WAIT, wait).await.is_ok()
    }

    /// Finds members through this node's seeds, in case they and it have all moved at once.
    pub(crate) async fn look_for_members(&self, catalog: &Catalog) {
        for answer in self.describe_all(self.settings.seeds.addresses()).await.iter().flatten() {
            let is_ours = answer.catalog.as_ref().is_some_and(|it| it.cluster == catalog.cluster);
            if let Some(node) = answer.node.filter(|_| is_ours) {
                self.peers.set_address(node, &answer.member.addresses.peer);
            }
        }
    }

    async fn describe_all(&self, client_addresses: &[String]) -> Vec<io::Result<Description>> {
        let describe = async |address| {
            let peer = timeout(PROBE_TIMEOUT, self.peer_address_of(address)).await??;
            self.describe_peer(&peer).await
        };
        join_all(client_addresses.iter().map(String::as_str).map(describe)).await
    }

    async fn describe_peer(&self, address: &str) -> io::Result<Description> {
        wire::decode(
            &self.peers.call_address(address, Request::Describe.encode(), PROBE_TIMEOUT).await?,
        )
    }

    async fn peer_address_of(&self, client_address: &str) -> io::Result<String> {
        let mut socket = self.platform.network.connect(client_address).await?;
        socket.write_all(b"CLUSTER PEERADDR\r\n").await?;
        let mut line = String::new();
        BufReader::new(socket.take(MAX_ADDRESS_BYTES)).read_line(&mut line).await?;
        let address = line.strip_prefix('+').and_then(|line| line.strip_suffix("\r\n"));
        address.map(str::to_owned).ok_or_else(|| io::Error::other("it is not a Quorate node"))
    }
}

fn report_wait(seeds: &[String], answers: &[io::Result<Description>]) {
    for (address, answer) in seeds.iter().zip(answers) {
        if let Err(error) = answer {
            tracing::warn!(%address, %error, "waiting for a node");
        }
    }
    if answers.iter().all(Result::is_ok) {
        tracing::warn!("waiting for a cluster: all its founders need the same bootstrap list");
    }
}
