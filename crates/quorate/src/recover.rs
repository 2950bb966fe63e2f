//! `quorate recover`: a cluster again, from the directories that survive the loss of a majority.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use quorate_cluster::{GroupOutlook, RealWorld, Recovery};
use quorate_keyspace::SlotSet;
use quorate_storage::{Disk, LocalDisk, ThreadPool};

#[derive(clap::Args)]
pub struct Flags {
    /// The data directories of all surviving nodes, which must be stopped
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Rewrite the directories. Without this, only say what would be lost
    #[arg(long)]
    accept_data_loss: bool,
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let lock = |dir: &PathBuf| {
        let name = dir.display().to_string();
        ensure!(dir.is_dir(), "{name} is not a directory");
        let disk =
            LocalDisk::lock(dir).with_context(|| format!("cannot use the directory {name}"))?;
        Ok((name, Arc::new(disk) as Arc<dyn Disk>))
    };
    let disks = flags.dirs.iter().map(lock).collect::<anyhow::Result<_>>()?;
    let workers = Arc::new(ThreadPool(tokio::runtime::Handle::current()));
    let recovery = Recovery::read(disks, workers).await?;
    ensure!(
        recovery.lost_nodes().next().is_some(),
        "these are the directories of all members; start them instead"
    );
    report(&recovery);
    if flags.accept_data_loss {
        recovery.apply(&RealWorld).await.context("the recovery was cut short; run it again")?;
        println!("Recovered. Start these nodes, join new ones, and rebalance.");
    } else {
        println!("Nothing was changed. To go ahead, add --accept-data-loss.");
    }
    Ok(())
}

fn report(recovery: &Recovery) {
    for (node, address) in recovery.lost_nodes() {
        println!("Node {node} ({address}) is given up, and must never run on its old data again.");
    }
    for GroupOutlook { group, node, keys, slots, is_complete } in recovery.groups() {
        let outlook = match is_complete {
            true => "A majority survives, so no acknowledged write is lost.",
            false => "MAY LOSE the acknowledged writes that had not reached that node.",
        };
        let slots = ranges(&slots);
        println!("Group {group} (slots {slots}) keeps the {keys} keys of node {node}. {outlook}");
    }
    let lost = recovery.lost_slots();
    if !lost.is_empty() {
        println!("Slots {} LOSE ALL THEIR KEYS: no survivor has them.", ranges(&lost));
    }
    println!("The latest changes to settings, users and functions may be lost.");
}

fn ranges(slots: &SlotSet) -> String {
    let ranges: Vec<_> =
        slots.ranges().iter().map(|(first, last)| format!("{first}-{last}")).collect();
    if ranges.is_empty() { "none".into() } else { ranges.join(",") }
}
