//! Tools, and what is declared about them.

mod action;
mod gate;

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use untaken_vocabulary::SpanKind;

use self::action::{Action, Begun};
pub use self::gate::Verdict;
use crate::scope::{self, within, within_async};
use crate::{Effect, Error, ErrorClass, Failure, Policy, Status};

type Classifier = Arc<dyn Fn(&dyn Any) -> Option<ErrorClass> + Send + Sync>;
type Simulator = Arc<dyn Fn(&Value) -> Result<Value, Failure> + Send + Sync>;

/// An operation that an agent can attempt.
#[derive(Clone)]
#[must_use]
pub struct Tool {
    name: String,
    effect: Effect,
    safe: Vec<String>,
    entities: Vec<(String, String)>,
    mutation_id: Option<String>,
    policy: Option<Arc<Policy>>,
    verdict: Option<Verdict>,
    classifier: Option<Classifier>,
    simulator: Option<Simulator>,
}

impl Tool {
    /// Only a tool declared [`Effect::Read`] can ever run under replay.
    pub fn new(name: impl Into<String>, effect: Effect) -> Self {
        let (safe, entities, mutation_id, policy, verdict, classifier, simulator) =
            Default::default();
        Self {
            name: name.into(),
            effect,
            safe,
            entities,
            mutation_id,
            policy,
            verdict,
            classifier,
            simulator,
        }
    }

    /// The fields whose values any backend may see, and the tables may keep.
    pub fn safe(self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            safe: fields.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Says that a field of the arguments, or else of the result, is the id of a record in `system`.
    pub fn entity(mut self, field: impl Into<String>, system: impl Into<String>) -> Self {
        self.entities.push((field.into(), system.into()));
        self
    }

    /// The field of the result that holds the id which the changed system gave to the write.
    pub fn mutation_id(self, field: impl Into<String>) -> Self {
        Self {
            mutation_id: Some(field.into()),
            ..self
        }
    }

    /// A policy in place of the workflow's.
    pub fn policy(self, policy: impl Into<Arc<Policy>>) -> Self {
        Self {
            policy: Some(policy.into()),
            ..self
        }
    }

    /// This tool, for a call that the app's own policy engine has judged. The graver verdict stands.
    pub fn judged(&self, verdict: Verdict) -> Self {
        Self {
            verdict: Some(verdict),
            ..self.clone()
        }
    }

    /// Gives the class of its errors. [`Failure`] and `io::Error` need none.
    pub fn errors<E: 'static>(
        self,
        class: impl Fn(&E) -> ErrorClass + Send + Sync + 'static,
    ) -> Self {
        Self {
            classifier: Some(Arc::new(move |error| error.downcast_ref().map(&class))),
            ..self
        }
    }

    /// What a replay may run in its place, on the arguments as JSON. It must change nothing real.
    pub fn simulator(
        self,
        simulate: impl Fn(&Value) -> Result<Value, Failure> + Send + Sync + 'static,
    ) -> Self {
        Self {
            simulator: Some(Arc::new(simulate)),
            ..self
        }
    }

    /// Checks the call, and records it. `run` gets the arguments as the policy left them.
    pub fn call<A, T, E>(
        &self,
        arguments: A,
        run: impl FnOnce(A) -> Result<T, E>,
    ) -> Result<T, Error<E>>
    where
        A: Serialize + DeserializeOwned,
        T: Serialize + DeserializeOwned,
        E: Display + 'static,
    {
        match Action::begin(self, arguments) {
            Begun::Answered(result) => result,
            Begun::Live(action, upstream, arguments) => {
                let result = within(&upstream.context, || run(arguments));
                action.end_live(upstream, result)
            }
        }
    }

    /// As [`Tool::call`]. A call that is dropped before it ends is recorded with an unknown outcome.
    pub async fn call_async<A, T, E>(
        &self,
        arguments: A,
        run: impl AsyncFnOnce(A) -> Result<T, E>,
    ) -> Result<T, Error<E>>
    where
        A: Serialize + DeserializeOwned,
        T: Serialize + DeserializeOwned,
        E: Display + 'static,
    {
        match Action::begin(self, arguments) {
            Begun::Answered(result) => result,
            Begun::Live(action, upstream, arguments) => {
                let result = within_async(&upstream.context, async || run(arguments).await).await;
                action.end_live(upstream, result)
            }
        }
    }
}

/// What only a tool's own code knows of its call.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Note {
    /// One line on the result.
    pub summary: Option<String>,
    /// How it ended, where returning is not success.
    pub status: Option<Status>,
    /// The kind of fault.
    pub error_class: Option<ErrorClass>,
    /// More records that it touched, each as `system:id`.
    pub entities: Vec<String>,
    /// The id that the changed system gave to the write.
    pub mutation_id: Option<String>,
}

/// Adds to the record of the tool call that the calling code is in, if it is in one.
pub fn annotate(change: impl FnOnce(&mut Note)) {
    if let Some(scope) = scope::current().filter(|scope| scope.frame.kind == SpanKind::Action) {
        // Not under the lock, since `change` may call back into the SDK.
        let mut note = scope.frame.note.lock().clone();
        change(&mut note);
        *scope.frame.note.lock() = note;
    }
}
