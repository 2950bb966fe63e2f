//! Starts, follows and cancels an operation, through the loss of any node that is asked.

use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use quorate_server::api::{Goal, Operation, State};
use ureq::http::{Method, StatusCode};

use super::client::{Call, Client};
use super::failure::Failure;
use super::show;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A node that is cut off would show an operation as running for ever.
const POLLS_OF_ONE_NODE: usize = 20;
/// How long a call whose answer was lost is given to show its effect.
const EFFECT_TIMEOUT: Duration = Duration::from_secs(5);
const BAR_STEPS: u64 = 1000;

/// If the answer is lost, it looks for the operation rather than ask for a second one.
pub fn start(client: &mut Client, call: &Call, goal: &Goal) -> Result<Operation, Failure> {
    let earlier: Vec<Operation> = client.get("/v1/operations")?;
    let latest = earlier.first().map(|operation| operation.id);
    write_or_find(client, call, |it| Some(it.id) > latest && it.goal == *goal)
}

pub fn cancel(client: &mut Client, id: u64) -> Result<Operation, Failure> {
    let call = Call::new(Method::DELETE, format!("/v1/operations/{id}"));
    write_or_find(client, &call, |it| it.id == id && it.state == State::Cancelled)
}

fn write_or_find(
    client: &mut Client,
    call: &Call,
    is_effect: impl Fn(&Operation) -> bool,
) -> Result<Operation, Failure> {
    let cause = match client.write(call) {
        Err(Failure::Unanswered(cause)) => cause,
        answer => return answer,
    };
    let deadline = Instant::now() + EFFECT_TIMEOUT.min(client.patience);
    while let Ok(operations) = client.get::<Vec<Operation>>("/v1/operations") {
        if let Some(operation) = operations.into_iter().find(&is_effect) {
            return Ok(operation);
        }
        if Instant::now() >= deadline {
            break;
        }
        client.turn_to_next_node();
        sleep(POLL_INTERVAL);
    }
    Err(Failure::Unanswered(format!(
        "{cause}; it may yet take effect, so see `quorate operations`"
    )))
}

/// Shows progress on standard error: as a bar on a terminal, and otherwise only what holds it up.
pub fn until_ended(client: &mut Client, mut operation: Operation) -> Result<Operation, Failure> {
    let (id, mut last_seen) = (operation.id, Instant::now());
    let style =
        ProgressStyle::with_template("operation {prefix} {bar:30} {percent:>3}% {wide_msg}");
    let bar = ProgressBar::new(BAR_STEPS).with_style(style.expect("the template is valid"));
    bar.set_prefix(id.to_string());
    let mut told = None;
    for poll in 1.. {
        if operation.state != State::Running {
            break;
        }
        bar.set_position((operation.progress.fraction * BAR_STEPS as f64) as u64);
        bar.set_message(show::progress(&operation));
        if let Some(cause) = operation.cause.as_ref().filter(|it| told.as_ref() != Some(*it)) {
            bar.suspend(|| _ = writeln!(std::io::stderr(), "operation {id} waits: {cause}"));
            told = Some(cause.clone());
        }
        sleep(POLL_INTERVAL);
        if poll % POLLS_OF_ONE_NODE == 0 {
            client.turn_to_next_node();
        }
        match client.get(&format!("/v1/operations/{id}")) {
            Ok(newer) => (operation, last_seen) = (newer, Instant::now()),
            // That node has not heard of it yet.
            Err(Failure::Refused { status: StatusCode::NOT_FOUND, .. })
                if last_seen.elapsed() < client.patience => {}
            Err(failure) => {
                let advice =
                    format!("{failure}; operation {id} goes on, so try `quorate wait {id}`");
                return Err(Failure::Unanswered(advice));
            }
        }
    }
    bar.finish_and_clear();
    Ok(operation)
}
