//! The SDK's side of a replay. `sdk/REPLAY.md` describes the protocol.
//!
//! Each boundary (a decision, model call, tool, observation, approval or draw) calls [`ask`] before
//! any of the app's code runs for it. Outside a replay the answer is always to run that code, and
//! the `tell_` functions do nothing.

mod client;
mod edits;
mod protocol;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use untaken_vocabulary::policy::Policy;
use untaken_vocabulary::{Effect, Status};

use self::client::{ReplayClient, Role};
pub(crate) use self::edits::EditableRequest;
pub(crate) use self::protocol::{Boundary, ReplayAnswer};
use crate::delivery::pipeline;
use crate::environment::{is_replaying, replay_address};
use crate::failure::Failure;
use crate::serialize::to_json_value;

/// The connection to the engine, which is made on first use.
static CLIENT: Mutex<Option<ReplayClient>> = Mutex::new(None);
/// How the outermost workflow of the current rollout ended.
static ROLLOUT_STATUS: Mutex<Option<Status>> = Mutex::new(None);

/// The panic payload with which a stopped rollout unwinds.
struct RolloutStopped;

/// Calls `handle` with a recorded workflow's input, once for each rollout, until the engine has no
/// more rollouts.
///
/// ```no_run
/// # fn handle(ticket: String) {}
/// if untaken_sdk::is_replaying() {
///     return untaken_sdk::serve_rollouts(handle);
/// }
/// ```
///
/// A rollout is stopped by unwinding. The SDK cannot prevent the side effects of code that runs
/// outside its tools.
pub fn serve_rollouts<I: DeserializeOwned, T>(mut handle: impl FnMut(I) -> T) {
    while let Some(input) = with_client(Role::Runner, ReplayClient::wait_for_rollout) {
        *ROLLOUT_STATUS.lock() = None;
        let result = catch_unwind(AssertUnwindSafe(|| {
            handle(deserialize_or_stop("input", input));
        }));
        let error = match result {
            Ok(()) => None,
            Err(panic) if panic.is::<RolloutStopped>() => None,
            Err(_) => Some("the agent panicked"),
        };
        export_rollout();
        let status = ROLLOUT_STATUS.lock().take();
        let message = json!({ "type": "end", "status": status, "error": error });
        with_client(Role::Runner, |client| client.send(&message));
    }
}

/// Asks the engine what to do at a boundary. `describe_boundary` is called only under replay.
///
/// This unwinds if the engine stops the rollout. It also unwinds if the connection has failed,
/// because a process that has lost its engine must not carry on by itself.
pub(crate) fn ask<'a>(
    site: &str,
    describe_boundary: impl FnOnce() -> Boundary<'a>,
) -> ReplayAnswer {
    if !is_replaying() {
        return ReplayAnswer::Live {
            model: None,
            instructions: None,
            edits: Vec::new(),
        };
    }
    let mut question = json!(describe_boundary());
    question["type"] = "ask".into();
    question["site"] = site.into();
    match with_client(Role::Participant, |client| client.ask(&question)) {
        None | Some(ReplayAnswer::Stop) => stop_rollout(),
        Some(answer) => answer,
    }
}

/// Reports the value that the app's code or a simulator produced at a boundary.
pub(crate) fn tell_value(site: &str, value: impl Serialize) {
    if is_replaying() {
        send(&json!({ "type": "tell", "site": site, "value": to_json_value(&value) }));
    }
}

/// Reports that the app's code or a simulator failed at a boundary.
pub(crate) fn tell_failure(site: &str, failure: &Failure) {
    if is_replaying() {
        send(&json!({ "type": "tell", "site": site, "error": failure }));
    }
}

/// Reports how a live model call ended. `outcome` has either `error`, or the reply as `value` and
/// as `messages`.
pub(crate) fn tell_model_outcome(site: &str, mut outcome: Value, edits_applied: usize) {
    outcome["type"] = "tell".into();
    outcome["site"] = site.into();
    outcome["edits_applied"] = edits_applied.into();
    send(&outcome);
}

/// Converts a value from a replay to the type that the app expects, or else stops the rollout.
pub(crate) fn deserialize_or_stop<T: DeserializeOwned>(site: &str, value: Value) -> T {
    match serde_json::from_value(value) {
        Ok(converted) => converted,
        Err(error) => {
            let type_name = std::any::type_name::<T>();
            stop_as_unsupported(site, &format!("the value is not a {type_name}: {error}"))
        }
    }
}

/// Stops the rollout if a tool that may write is about to run under replay. The engine never asks
/// for that, so this is a second line of defence.
pub(crate) fn stop_unless_read_only(site: &str, effect: Effect) {
    if is_replaying() && effect != Effect::Read {
        stop_as_unsupported(site, "the SDK runs no write under replay");
    }
}

/// Returns the policy that replaces every policy of the app in this rollout, if there is one.
pub(crate) fn policy_override() -> Option<Arc<Policy>> {
    if !is_replaying() {
        return None;
    }
    with_client(Role::Participant, |client| {
        Ok(client.policy_override.clone())
    })?
}

pub(crate) fn set_rollout_status(status: Status) {
    if is_replaying() {
        *ROLLOUT_STATUS.lock() = Some(status);
    }
}

/// Empties the export queue. The rollout's spans go to the engine if it asked for them, and never
/// anywhere else.
pub(crate) fn export_rollout() {
    with_client(Role::Participant, send_queued_batches);
    pipeline().discard_queued_items();
}

fn send_queued_batches(client: &mut ReplayClient) -> io::Result<()> {
    if !client.should_export {
        return Ok(());
    }
    while let Some(batch) = pipeline().take_encoded_batch() {
        client.export(&batch)?;
    }
    Ok(())
}

fn stop_as_unsupported(site: &str, reason: &str) -> ! {
    send(&json!({ "type": "unsupported", "site": site, "why": reason }));
    stop_rollout()
}

/// Unwinds without calling the panic hook, so that nothing is printed.
fn stop_rollout() -> ! {
    resume_unwind(Box::new(RolloutStopped))
}

/// Sends a message that has no answer. If the connection has failed, the next [`ask`] notices.
fn send(message: &Value) {
    with_client(Role::Participant, |client| client.send(message));
}

/// Runs `work` with the connection to the engine. `role` matters only if this call has to connect.
/// Returns `None` if the process is not under replay, or if connecting or `work` fails.
fn with_client<T>(role: Role, work: impl FnOnce(&mut ReplayClient) -> io::Result<T>) -> Option<T> {
    let mut client = CLIENT.lock();
    if client.is_none() {
        let address = replay_address()?;
        *client = ReplayClient::connect(address, role).ok();
    }
    work(client.as_mut()?).ok()
}
