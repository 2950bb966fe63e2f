//! The commands that inspect and change a running cluster, through its admin API.

mod client;
mod failure;
mod follow;
mod show;

use std::io::Write;
use std::process::ExitCode;

use clap::{Args, Subcommand, ValueEnum};
use quorate_server::api::{
    Cluster, Goal, Health, MoveSlots, Operation, Plan, Ranges, Rebalance, State, Weight,
};
use serde::Serialize;
use ureq::http::Method;

use self::client::{Call, Client, Target};
use self::failure::{Failure, Status};

#[derive(Subcommand)]
pub enum Command {
    /// Show a cluster's nodes and groups
    Status(Flags),
    /// Even out slots and replicas over the nodes
    Rebalance {
        /// What to even out
        #[arg(long, value_enum, default_value = "slots")]
        by: By,
        #[command(flatten)]
        flags: ChangeFlags,
    },
    /// Move slots to a group
    MoveSlots {
        /// Slots and ranges of them, such as 0-999,5000
        #[arg(required = true, value_delimiter = ',', value_parser = parse_range)]
        slots: Vec<(u64, u64)>,
        /// The group that takes them
        #[arg(long, value_name = "GROUP")]
        to_group: u32,
        #[command(flatten)]
        flags: ChangeFlags,
    },
    /// Drain and remove a node, or replace a dead one's replicas
    RemoveNode {
        /// Its id, as `quorate status` shows it
        node: u32,
        /// Go ahead even if fewer nodes than copies would be left
        #[arg(long)]
        allow_fewer_copies: bool,
        #[command(flatten)]
        flags: ChangeFlags,
    },
    /// List the latest operations
    Operations(Flags),
    /// Follow an operation until it ends
    Wait(OperationFlags),
    /// Cancel an operation; what has already moved stays where it is
    Cancel(OperationFlags),
}

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    target: Target,
    /// Print the API's JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct ChangeFlags {
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Return once the operation has started
    #[arg(long, conflicts_with = "dry_run")]
    no_wait: bool,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Args)]
pub struct OperationFlags {
    /// The operation's id
    id: u64,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum By {
    Slots,
    Memory,
    /// Requests a second
    Load,
}

type Ending = Result<Status, Failure>;

pub fn run(command: Command) -> ExitCode {
    let status = dispatch(command).unwrap_or_else(|failure| {
        _ = writeln!(std::io::stderr(), "quorate: {failure}");
        failure.status()
    });
    ExitCode::from(status as u8)
}

fn dispatch(command: Command) -> Ending {
    match command {
        Command::Status(flags) => status(&flags),
        Command::Rebalance { by, flags } => {
            let by = match by {
                By::Slots => Weight::Slots,
                By::Memory => Weight::Memory,
                By::Load => Weight::Load,
            };
            let call = Call::post("/v1/rebalance", &Rebalance { by, dry_run: flags.dry_run });
            change(&flags, &call, &Goal::Rebalance { by })
        }
        Command::MoveSlots { slots, to_group, flags } => {
            let body = MoveSlots { slots: Ranges(slots), to_group, dry_run: flags.dry_run };
            let call = Call::post("/v1/slots/move", &body);
            change(&flags, &call, &Goal::MoveSlots { slots: body.slots, to_group })
        }
        Command::RemoveNode { node, allow_fewer_copies, flags } => {
            let query =
                format!("allow_fewer_copies={allow_fewer_copies}&dry_run={}", flags.dry_run);
            let call = Call::new(Method::DELETE, format!("/v1/nodes/{node}?{query}"));
            change(&flags, &call, &Goal::RemoveNode { node, allow_fewer_copies })
        }
        Command::Operations(flags) => {
            let operations: Vec<Operation> =
                Client::connect(&flags.target)?.0.get("/v1/operations")?;
            flags.print(&operations[..], show::operations);
            Ok(Status::Success)
        }
        Command::Wait(OperationFlags { id, flags }) => {
            let (mut client, _) = Client::connect(&flags.target)?;
            let operation = client.get(&format!("/v1/operations/{id}"))?;
            wait(&flags, &mut client, operation)
        }
        Command::Cancel(OperationFlags { id, flags }) => {
            let (mut client, _) = Client::connect(&flags.target)?;
            flags.print(&follow::cancel(&mut client, id)?, show::outcome);
            Ok(Status::Success)
        }
    }
}

fn status(flags: &Flags) -> Ending {
    let (mut client, cluster): (_, Cluster) = Client::connect(&flags.target)?;
    flags.print(&cluster, show::cluster);
    if !flags.json
        && let Ok(operations) = client.get::<Vec<Operation>>("/v1/operations")
        && let Some(running) = operations.iter().find(|it| it.state == State::Running)
    {
        flags.print(running, show::outcome);
    }
    Ok(match cluster.health {
        Health::Healthy => Status::Success,
        Health::Degraded => Status::Degraded,
        Health::Unavailable => Status::Unavailable,
    })
}

fn change(
    ChangeFlags { dry_run, no_wait, flags }: &ChangeFlags,
    call: &Call,
    goal: &Goal,
) -> Ending {
    let (mut client, _) = Client::connect(&flags.target)?;
    if *dry_run {
        flags.print(&client.read::<Plan>(call)?, show::plan);
        return Ok(Status::Success);
    }
    let operation = follow::start(&mut client, call, goal)?;
    if !flags.json {
        flags.print(&operation.plan, show::plan);
    }
    if *no_wait {
        flags.print(&operation, show::outcome);
        return Ok(Status::Success);
    }
    wait(flags, &mut client, operation)
}

fn wait(flags: &Flags, client: &mut Client, operation: Operation) -> Ending {
    let operation = follow::until_ended(client, operation)?;
    flags.print(&operation, show::outcome);
    Ok(if operation.state == State::Done { Status::Success } else { Status::NotDone })
}

impl Flags {
    fn print<T: Serialize + ?Sized>(&self, value: &T, in_words: fn(&T) -> String) {
        let text = match self.json {
            true => serde_json::to_string_pretty(value).expect("the API's types are JSON"),
            false => in_words(value),
        };
        // The reader may have had enough, as `head` does.
        _ = writeln!(std::io::stdout(), "{text}");
    }
}

fn parse_range(text: &str) -> Result<(u64, u64), &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    first.parse().ok().zip(last.parse().ok()).ok_or("give a slot or a range, such as 0-999")
}
