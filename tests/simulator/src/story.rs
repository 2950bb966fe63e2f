//! Scripted runs. A story is comments, steps, `---`, and then what the steps print.
//!
//! | Step | Meaning |
//! |---|---|
//! | `cluster nodes=3 groups=1 reads=quorum` | Comes first. With `formed=no`, it does not wait. |
//! | `n1 SET colour red` | Prints the reply. `;` separates the commands of a pipeline. |
//! | `any GET colour` | The same, at whichever node does not redirect. |
//! | `n1 GET colour &` | Sends it on a new connection, and goes on. |
//! | `pester n1 GET colour` | Sends it again and again, until the connection breaks. |
//! | `pending` | Prints how many of those have no reply yet. |
//! | `replies` | Waits for those replies, and prints them in the order of sending. |
//! | `isolate n1`, `slow-disk n2 400` | Begins a fault of [`fault::FAULTS`]. |
//! | `end isolate n1`, `heal` | Ends one fault, or ends all and waits for a whole cluster. |
//! | `elect n2` | Waits until that node serves group 1, after a hand-over if another wins. |
//! | `churn n1` | Writes through that node until it has purged all of the log that it had. |
//! | `wait 500` | Lets that many milliseconds pass. |
//! | `await n3 installs` | Waits for that process's first snapshot, install or rebuild. |
//! | `await n3 vote` | Waits until that node has voted in group 1. |
//! | `count n1 rebuilds`, `count elections` | Prints a process's count, or the run's. |
//! | `at-most 20 departing` | Fails if the run's count is higher. |
//! | `steady n3 20000` | Lets that time pass, in which the node may not gather sockets. |
//! | `complaint n1` | Waits for that node to give up, and prints why. `await n1 exit` does not. |
//! | `move {2}colour 2`, `rebalance` | Starts an operation. So does `remove n3`. |
//! | `join n4` | Starts one of the cluster's `spares=1`, and waits until it is a member. |
//! | `wave fenced` | Waits until a leader takes that one of [`STEPS`](crate::STEPS). |
//! | `cancel` | Cancels the operation. |
//! | `outcome` | Waits for the cluster to come to rest, and prints how the operation ended. |
//!
//! Waves are seen only in the slots of the tags `{1}`, `{2}` and `{3}`. `@source`, `@target` and
//! `@catalog` stand for those groups' leaders. `cache=1` sets the memory for sealed blocks.
//!
//! In a command, `x*5000` stands for that many of the letter. Node 1 leads group 1 at first.
//! Every story ends as a seeded run does, by healing and comparing the replicas.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Context, Result, bail, ensure};
use quorate_cluster::{Goal, Node, Weight};
use quorate_keyspace::Slot;
use quorate_replication::ReadMode;
use quorate_storage::GroupId;

use crate::client::{Connection, Frame};
use crate::cluster::{Cluster, Shape};
use crate::fault::{self, Fault};
use crate::host::HostId;
use crate::operator::Order;
use crate::process::Pending;

const GROUP: GroupId = GroupId(1);
/// Long enough for a request to arrive and run.
const SEND_MS: u64 = 10;
/// Long enough for the batch that claims a new group's slots, which would hold up a first write.
const FIRST_BATCH_MS: u64 = 200;
/// Sockets that may be open at one moment for calls and retries.
const PASSING_SOCKETS: usize = 4;

/// The connection is given back unless it broke.
type Exchange = (Vec<String>, Option<Connection>);

/// Fails unless the story prints what it says, with the timing that `seed` gives.
pub fn tell(story: &str, seed: u64) -> Result<()> {
    let (script, expected) = story.split_once("\n---\n").context("a story has a --- line")?;
    let printed = crate::isolated(seed, || {
        let mut steps = script.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let cluster = form(steps.next().unwrap_or_default())?;
        let (connections, background, printed) = Default::default();
        let mut stage = Stage { cluster, connections, background, printed };
        for step in steps {
            tracing::info!("{step}");
            let named = name_parties(&stage.cluster, step);
            named.and_then(|step| stage.perform(&step)).with_context(|| format!("at `{step}`"))?;
        }
        stage.cluster.heal()?;
        stage.cluster.check_replicas()?;
        Ok(stage.printed.join("\n"))
    })?;
    ensure!(printed == expected.trim_end(), "expected\n{expected}but got\n{printed}");
    Ok(())
}

fn form(step: &str) -> Result<Cluster> {
    let mut shape = Shape {
        nodes: 3,
        spares: 0,
        stream_cache_bytes: None,
        rebuild_after: None,
        groups: 1,
        replicas: 3,
        reads: ReadMode::Lease,
        fragment_bytes: 2 << 10,
        log_budget_bytes: 128 << 10,
    };
    let mut is_formed = true;
    let settings = step.strip_prefix("cluster").context("a story starts with `cluster`")?;
    for setting in settings.split_whitespace() {
        match setting.split_once('=') {
            Some(("nodes", count)) => shape.nodes = count.parse()?,
            Some(("spares", count)) => shape.spares = count.parse()?,
            Some(("cache", bytes)) => shape.stream_cache_bytes = Some(bytes.parse()?),
            Some(("groups", count)) => shape.groups = count.parse()?,
            Some(("reads", "quorum")) => shape.reads = ReadMode::Quorum,
            Some(("formed", "no")) => is_formed = false,
            _ => bail!("unknown setting `{setting}`"),
        }
    }
    let mut cluster = Cluster::new(shape);
    if is_formed {
        cluster.settle()?;
        elect(&mut cluster, HostId(1))?;
        cluster.run_for(FIRST_BATCH_MS)?;
    }
    Ok(cluster)
}

struct Stage {
    cluster: Cluster,
    connections: BTreeMap<HostId, Connection>,
    background: Vec<Pending<Exchange>>,
    printed: Vec<String>,
}

impl Stage {
    fn perform(&mut self, step: &str) -> Result<()> {
        let cluster = &mut self.cluster;
        match step.split_whitespace().collect::<Vec<_>>()[..] {
            [node, ref words @ .., "&"] => {
                let exchange = self.send(host(node)?, None, words);
                self.background.push(exchange);
                self.cluster.run_for(SEND_MS)?;
            }
            [node, ref words @ ..] if host(node).is_ok() => {
                let replies = self.ask(host(node)?, words)?;
                self.printed.extend(replies);
            }
            ["any", ref words @ ..] => self.ask_any(words)?,
            ["move", key, group] => {
                let (slot, to) = (Slot::of(key.as_bytes()), GroupId(group.parse()?));
                order(cluster, Order::move_slots(slot, 0, to))?;
            }
            ["rebalance"] => order(cluster, Order::Submit(Goal::Rebalance { by: Weight::Slots }))?,
            ["remove", node] => {
                let removal = Order::remove(cluster, host(node)?).context("it is no member")?;
                order(cluster, removal)?;
            }
            ["cancel"] => order(cluster, Order::Cancel)?,
            ["join", node] => {
                cluster.host_mut(host(node)?).join();
                cluster.settle()?;
            }
            ["wave", step] => cluster.run_until_step(step)?,
            ["outcome"] => self.printed.push(outcome(cluster)?),
            ["pester", node, ref words @ ..] => self.pester(host(node)?, words),
            ["steady", node, duration_ms] => steady(cluster, host(node)?, duration_ms.parse()?)?,
            ["pending"] => {
                let count = self.background.iter().filter(|it| !it.is_finished()).count();
                self.printed.push(format!("{count} pending"));
            }
            ["replies"] => {
                for exchange in self.background.drain(..) {
                    self.printed.extend(cluster.finish("a reply", exchange)?.0);
                }
            }
            ["heal"] => cluster.heal()?,
            ["elect", node] => elect(cluster, host(node)?)?,
            ["churn", node] => self.churn(host(node)?)?,
            ["wait", duration_ms] => cluster.run_for(duration_ms.parse()?)?,
            ["await", node, "vote"] => {
                let host = host(node)?;
                let has_voted = |node: &Node| node.replica(GROUP).is_some_and(|it| it.has_voted());
                cluster.run_until("a vote", |it| it.host(host).inspect(has_voted) == Some(true))?;
            }
            ["await", node, "exit"] => _ = await_exit(cluster, host(node)?)?,
            ["await", node, name] => {
                let host = host(node)?;
                cluster.run_until(name, |cluster| counter(cluster, host, name) > Some(0))?;
            }
            ["count", node, name] => {
                let count = counter(cluster, host(node)?, name).context("nothing counts that")?;
                self.printed.push(format!("{count} {name}"));
            }
            ["count", name] => self.printed.push(format!("{} {name}", cluster.tally.get(name))),
            ["at-most", limit, name] => {
                let count = cluster.tally.get(name);
                ensure!(count <= limit.parse()?, "there were {count}");
            }
            ["complaint", node] => self.printed.extend(await_exit(cluster, host(node)?)?),
            ["end", name, node] => (fault_named(name)?.end)(cluster, host(node)?),
            [name, node] => fault_named(name)?.inflict(cluster, host(node)?, 0),
            [name, node, amount] => {
                let amount = amount.trim_start_matches('n').parse()?;
                fault_named(name)?.inflict(cluster, host(node)?, amount);
            }
            _ => bail!("unknown step"),
        }
        Ok(())
    }

    fn ask(&mut self, host: HostId, words: &[&str]) -> Result<Vec<String>> {
        let connection = self.connections.remove(&host);
        let exchange = self.send(host, connection, words);
        let (replies, connection) = self.cluster.finish("a reply", exchange)?;
        self.connections.extend(connection.map(|connection| (host, connection)));
        Ok(replies)
    }

    fn ask_any(&mut self, words: &[&str]) -> Result<()> {
        for _ in 0..100 {
            let replies = self.ask(self.cluster.any_host(), words)?;
            if !["(error) MOVED", "(no connection)"].iter().any(|it| replies[0].starts_with(it)) {
                self.printed.extend(replies);
                return Ok(());
            }
        }
        bail!("every node redirects")
    }

    fn send(&mut self, to: HostId, open: Option<Connection>, words: &[&str]) -> Pending<Exchange> {
        let requests: Vec<Vec<_>> =
            words.split(|word| *word == ";").map(|it| it.iter().map(expand).collect()).collect();
        let network = self.cluster.wires.interface(HostId::CLIENTS);
        self.cluster.clients.spawn(async move {
            let mut replies = Vec::new();
            let talk = async {
                let mut connection = match open.and_then(Connection::unless_closed) {
                    Some(connection) => connection,
                    None => Connection::open(&network, to).await?,
                };
                connection.send(requests.iter().map(Vec::as_slice)).await?;
                for _ in &requests {
                    replies.push(show(&connection.receive().await?));
                }
                io::Result::Ok(connection)
            };
            let connection = talk.await.ok();
            replies.resize(requests.len(), "(no connection)".to_owned());
            (replies, connection)
        })
    }

    fn pester(&mut self, host: HostId, words: &[&str]) {
        let request: Vec<_> = words.iter().map(expand).collect();
        let network = self.cluster.wires.interface(HostId::CLIENTS);
        self.cluster.clients.spawn::<io::Result<()>>(async move {
            let mut connection = Connection::open(&network, host).await?;
            loop {
                connection.send([&request[..]].into_iter()).await?;
                connection.receive().await?;
            }
        });
    }

    fn churn(&mut self, host: HostId) -> Result<()> {
        let log = |cluster: &Cluster| {
            let range = |node: &Node| Some(node.environment()?.wal.range(GROUP));
            cluster.host(host).inspect(range).flatten().context("the node has no log")
        };
        let end = log(&self.cluster)?.end;
        while log(&self.cluster)?.start <= end {
            let replies = self.ask(host, &["SET", "{churn}", "x*8000"])?;
            ensure!(replies == ["OK"], "a write was answered with {replies:?}");
        }
        Ok(())
    }
}

fn host(name: &str) -> Result<HostId> {
    HostId::at(name).with_context(|| format!("`{name}` is not a node"))
}

fn name_parties(cluster: &Cluster, step: &str) -> Result<String> {
    let name = |word: &str| match word.strip_prefix('@') {
        Some(party) => Ok(cluster.party(party).context("nobody leads that")?.to_string()),
        None => Ok(word.to_owned()),
    };
    Ok(step.split_whitespace().map(name).collect::<Result<Vec<_>>>()?.join(" "))
}

/// Returns as soon as the catalog has changed, since a wave may begin before the answer comes.
fn order(cluster: &mut Cluster, order: Order) -> Result<()> {
    cluster.waves.get_or_insert_default();
    let running = |cluster: &Cluster| cluster.catalog()?.running().map(|it| it.id);
    let (before, leader) = (running(cluster), cluster.party("catalog"));
    let answer = leader.and_then(|leader| order.give(cluster, leader)).context("no catalog")?;
    while !answer.is_finished() {
        if running(cluster) != before {
            return Ok(());
        }
        cluster.run_for(1)?;
    }
    Ok(answer.result().context("its process ended")?.map(drop)?)
}

fn outcome(cluster: &mut Cluster) -> Result<String> {
    cluster.come_to_rest()?;
    let operations = cluster.members().find_map(|host| host.inspect(Node::operations));
    Ok(format!("{:?}", operations.unwrap_or_default().first().context("there is none")?.state))
}

fn fault_named(name: &str) -> Result<&'static Fault> {
    fault::named(name).context("unknown fault")
}

fn counter(cluster: &Cluster, host: HostId, name: &str) -> Option<u64> {
    let counters = cluster.host(host).counters();
    counters.into_iter().find(|(counted, _)| *counted == name).map(|(_, count)| count)
}

fn elect(cluster: &mut Cluster, wanted: HostId) -> Result<()> {
    for _ in 0..100 {
        let leaders = cluster.leaders(GROUP);
        if leaders.contains(&wanted) {
            return Ok(());
        }
        let is_in_step = |node: &Node| {
            let replica = node.replica(GROUP)?;
            let successor = replica.voters().into_iter().find(|id| id.node.0 as usize == wanted.0);
            Some(replica.is_in_step(successor?))
        };
        cluster.run_for(200)?;
        for leader in leaders {
            // A hand-over would tell a leader that is cut off to stop serving.
            let is_cut = cluster.wires.links().is_cut(leader, wanted);
            if !is_cut && cluster.host(leader).inspect(is_in_step) == Some(Some(true)) {
                fault::hand_over(cluster, leader, wanted.0 as i64);
                cluster.run_for(50)?;
            }
        }
    }
    bail!("{wanted} never came to lead")
}

fn await_exit(cluster: &mut Cluster, host: HostId) -> Result<Option<String>> {
    cluster.run_until("an exit", |it| it.host(host).last_complaint.is_some())?;
    Ok(cluster.host_mut(host).last_complaint.take())
}

fn steady(cluster: &mut Cluster, host: HostId, duration_ms: u64) -> Result<()> {
    let before = cluster.wires.links().open_sockets(host);
    cluster.run_for(duration_ms)?;
    let after = cluster.wires.links().open_sockets(host);
    ensure!(after <= before + PASSING_SOCKETS, "its sockets grew from {before} to {after}");
    Ok(())
}

fn expand(word: &&str) -> String {
    let repeated = word.split_once('*').and_then(|(unit, n)| Some(unit.repeat(n.parse().ok()?)));
    repeated.unwrap_or_else(|| word.to_string())
}

/// The reverse of `expand`, for long values.
fn show(frame: &Frame) -> String {
    match frame {
        Frame::Bulk(text) if text.len() > 40 && text.as_bytes().is_sorted_by(PartialEq::eq) => {
            format!("{}*{}", &text[..1], text.len())
        }
        _ => frame.to_string(),
    }
}
