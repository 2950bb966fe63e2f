//! The `quorate` command.

mod admin;
mod allocator;
mod config;
mod dev;
mod recover;
mod scheduler;
mod serve;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// openraft reports every unanswered message, and the node already says when a peer is down.
const DEFAULT_LOG: &str = "info,openraft=off";

#[derive(Parser)]
#[command(name = "quorate", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run one node
    Serve(config::Flags),
    /// Run a local cluster of real processes, until Ctrl-C
    Dev(dev::Flags),
    #[command(flatten)]
    Admin(admin::Command),
    /// Make a cluster again from the data directories that survive the loss of a majority
    Recover(recover::Flags),
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_LOG.into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    // Reporting that standard error is full or closed would panic.
    let logs = logs.log_internal_errors(false);
    logs.with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal()).init();

    // tokio would let the other tasks go on, and a node with a broken invariant must not.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));

    let result = match command {
        Command::Serve(flags) => run(serve::run(flags)),
        Command::Dev(flags) => run(dev::run(flags)),
        Command::Recover(flags) => run(recover::run(flags)),
        Command::Admin(command) => return admin::run(command),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("quorate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    allocator::configure()?;
    scheduler::prefer_batches();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_stack_size(quorate_server::SCRIPT_STACK_BYTES)
        .enable_all()
        .build()?;
    let result = runtime.block_on(command);
    // Whatever workers still do is safe to cut short, and freeing the data would only take time.
    std::mem::forget(runtime);
    result
}

/// Starts listening for Ctrl-C and SIGTERM, and gives a future that ends at the first.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
