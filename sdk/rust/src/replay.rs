//! The one place where each boundary asks what to do. Outside a replay the answer is always to run live.

mod link;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use untaken_vocabulary::Picker;

use self::link::Link;
use crate::delivery::pipeline;
use crate::settings::variable;
use crate::{Effect, Failure, Model, Policy, PolicyOutcome, Status};

/// Set by `untaken replay`, and inherited by child processes.
static ADDRESS: LazyLock<Option<String>> = LazyLock::new(|| variable("UNTAKEN_REPLAY"));
static LINK: Mutex<Option<Link>> = Mutex::new(None);
static STATUS: Mutex<Option<Status>> = Mutex::new(None);

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Boundary<'b> {
    Decision {
        picker: Picker,
        candidates: Vec<Value>,
    },
    Model(&'b Model),
    Tool {
        arguments: &'b Value,
        effect: Effect,
        outcome: Option<PolicyOutcome>,
        denied: bool,
        simulated: bool,
    },
    Context {
        simulated: bool,
    },
    Approval {
        tool: &'b str,
        arguments: &'b Value,
    },
    Clock,
    Random,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub(crate) enum Answer {
    Live {
        model: Option<String>,
        instructions: Option<String>,
    },
    Use {
        #[serde(default)]
        value: Value,
    },
    Fail {
        error: Failure,
    },
    Simulate,
    Pause,
    Stop,
}

/// What a stopped rollout unwinds with.
struct Stopped;

/// Whether `untaken replay` or `untaken blame` started this process, or one of its ancestors.
pub fn is_replaying() -> bool {
    ADDRESS.is_some()
}

/// Runs `work` on the link, which is made on first use. A process that has lost its engine must not go on by itself.
fn with_link<T>(is_runner: bool, work: impl FnOnce(&mut Link) -> std::io::Result<T>) -> Option<T> {
    let mut link = LINK.lock();
    if link.is_none() {
        *link = Some(Link::connect(ADDRESS.as_deref()?, is_runner).ok()?);
    }
    work(link.as_mut()?).ok()
}

fn stop() -> ! {
    resume_unwind(Box::new(Stopped))
}

fn unsupported(site: &str, why: &str) -> ! {
    with_link(false, |link| {
        link.send(&json!({ "type": "unsupported", "site": site, "why": why }))
    });
    stop()
}

pub(crate) fn ask<'b>(site: &str, boundary: impl FnOnce() -> Boundary<'b>) -> Answer {
    if !is_replaying() {
        return Answer::Live {
            model: None,
            instructions: None,
        };
    }
    let mut message = json!(boundary());
    (message["type"], message["site"]) = ("ask".into(), site.into());
    match with_link(false, |link| {
        link.send(&message).and_then(|()| link.receive())
    }) {
        None | Some(Answer::Stop) => stop(),
        Some(answer) => answer,
    }
}

/// Reports how a boundary ended that the engine did not answer with a value.
pub(crate) fn tell<T: Serialize>(site: &str, outcome: impl FnOnce() -> Result<T, Failure>) {
    if is_replaying() {
        let message = match outcome() {
            Ok(value) => {
                json!({ "type": "tell", "site": site, "value": crate::value::to_value(&value) })
            }
            Err(error) => json!({ "type": "tell", "site": site, "error": error }),
        };
        with_link(false, |link| link.send(&message));
    }
}

/// Reports a model's reply, and the messages that it amounts to.
pub(crate) fn tell_reply(site: &str, reply: impl FnOnce() -> (Value, Value)) {
    if is_replaying() {
        let (value, message) = reply();
        with_link(false, |link| {
            link.send(
                &json!({ "type": "tell", "site": site, "value": value, "messages": [message] }),
            )
        });
    }
}

pub(crate) fn told<T: Serialize>(site: &str, value: T) -> T {
    tell(site, || Ok(&value));
    value
}

pub(crate) fn rebuild<T: DeserializeOwned>(site: &str, value: Value) -> T {
    serde_json::from_value(value).unwrap_or_else(|error| {
        unsupported(
            site,
            &format!("the value is not a {}: {error}", std::any::type_name::<T>()),
        )
    })
}

/// The engine never lets a write run. This holds even if it did.
pub(crate) fn refuse_write(site: &str, effect: Effect) {
    if is_replaying() && effect != Effect::Read {
        unsupported(site, "the SDK runs no write under replay");
    }
}

/// The policy that this rollout swaps in.
pub(crate) fn policy() -> Option<Arc<Policy>> {
    is_replaying()
        .then(|| with_link(false, |link| Ok(link.policy.clone())))
        .flatten()
        .flatten()
}

pub(crate) fn run_ended(status: Status) {
    if is_replaying() {
        *STATUS.lock() = Some(status);
    }
}

/// Gives the engine this rollout's spans, if it wants them. They go nowhere else.
pub(crate) fn export() {
    with_link(false, |link| match link.wants_spans {
        true => pipeline().drain().try_for_each(|bodies| {
            let [logs, traces] = bodies.map(|body| BASE64_STANDARD.encode(body));
            link.send(&json!({ "type": "export", "logs": logs, "traces": traces }))
        }),
        false => Ok(()),
    });
    pipeline().discard();
}

/// Calls `handle` with a recorded workflow's input, once for each rollout, until the engine has no more.
///
/// ```no_run
/// # fn handle(ticket: String) {}
/// if untaken_sdk::is_replaying() {
///     return untaken_sdk::serve_rollouts(handle);
/// }
/// ```
///
/// A rollout is stopped by unwinding. Side effects of code outside the SDK's tools cannot be stopped.
pub fn serve_rollouts<I: DeserializeOwned, T>(mut handle: impl FnMut(I) -> T) {
    while let Some(input) = with_link(true, Link::next_start) {
        *STATUS.lock() = None;
        let outcome = catch_unwind(AssertUnwindSafe(|| drop(handle(rebuild("input", input)))));
        let error = outcome
            .err()
            .filter(|panic| !panic.is::<Stopped>())
            .map(|_| "the agent panicked");
        export();
        let status = STATUS.lock().take();
        with_link(true, |link| {
            link.send(&json!({ "type": "end", "status": status, "error": error }))
        });
    }
}
