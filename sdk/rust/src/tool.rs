//! Declares tools and calls them.

mod action;
mod authorization;
mod policy_result;
mod verdict;

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use untaken_vocabulary::policy::Policy;
use untaken_vocabulary::{Effect, ErrorClass};

use self::action::{CallStart, start_call};
pub use self::verdict::Verdict;
use crate::context::{run_in, run_in_async};
use crate::error::Error;
use crate::failure::Failure;

/// Gives the class of an error, or `None` if the error is not of the type that it was declared for.
type ErrorClassifier = Arc<dyn Fn(&dyn Any) -> Option<ErrorClass> + Send + Sync>;
type Simulator = Arc<dyn Fn(&Value) -> Result<Value, Failure> + Send + Sync>;

/// An operation that an agent can attempt.
#[derive(Clone)]
#[must_use]
pub struct Tool {
    name: String,
    effect: Effect,
    safe_fields: Vec<String>,
    entity_fields: Vec<EntityField>,
    mutation_id_field: Option<String>,
    policy: Option<Arc<Policy>>,
    app_verdict: Option<Verdict>,
    error_classifier: Option<ErrorClassifier>,
    simulator: Option<Simulator>,
}

/// A field of the arguments or the result that holds the id of a record in `system`.
#[derive(Clone)]
struct EntityField {
    path: String,
    system: String,
}

impl Tool {
    /// Declares a tool. Only a tool whose effect is [`Effect::Read`] can ever run under replay.
    pub fn new(name: impl Into<String>, effect: Effect) -> Self {
        Self {
            name: name.into(),
            effect,
            safe_fields: Vec::new(),
            entity_fields: Vec::new(),
            mutation_id_field: None,
            policy: None,
            app_verdict: None,
            error_classifier: None,
            simulator: None,
        }
    }

    /// Sets the fields whose values any backend may see and Untaken's tables may keep.
    pub fn safe(self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            safe_fields: fields.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Declares that `field` holds the id of a record in `system`. The field is looked up in the
    /// arguments first, and then in the result.
    pub fn entity(mut self, field: impl Into<String>, system: impl Into<String>) -> Self {
        self.entity_fields.push(EntityField {
            path: field.into(),
            system: system.into(),
        });
        self
    }

    /// Sets the field of the result that holds the id which the changed system gave to the write.
    pub fn mutation_id(self, field: impl Into<String>) -> Self {
        Self {
            mutation_id_field: Some(field.into()),
            ..self
        }
    }

    /// Sets a policy to use instead of the workflow's.
    pub fn policy(self, policy: impl Into<Arc<Policy>>) -> Self {
        Self {
            policy: Some(policy.into()),
            ..self
        }
    }

    /// Returns a copy of this tool for one call that the app's own policy engine has checked. The
    /// SDK's policy is applied too, and the stricter of the two outcomes counts.
    pub fn judged(&self, verdict: Verdict) -> Self {
        Self {
            app_verdict: Some(verdict),
            ..self.clone()
        }
    }

    /// Sets a function that gives the class of the tool's errors. [`Failure`] and `io::Error` are
    /// classified without one.
    pub fn errors<E: 'static>(
        self,
        class: impl Fn(&E) -> ErrorClass + Send + Sync + 'static,
    ) -> Self {
        let classifier = move |error: &dyn Any| error.downcast_ref::<E>().map(&class);
        Self {
            error_classifier: Some(Arc::new(classifier)),
            ..self
        }
    }

    /// Sets a function that a replay may run instead of the tool. It gets the arguments as JSON,
    /// and must not change anything real.
    pub fn simulator(
        self,
        simulate: impl Fn(&Value) -> Result<Value, Failure> + Send + Sync + 'static,
    ) -> Self {
        Self {
            simulator: Some(Arc::new(simulate)),
            ..self
        }
    }

    /// Checks the call against the policy, runs it if it is allowed, and records it. `run` gets the
    /// arguments after any transform by the policy.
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
        match start_call(self, arguments) {
            CallStart::Finished(result) => result,
            CallStart::Live { call, arguments } => {
                let result = run_in(call.context(), || run(arguments));
                call.finish(result)
            }
        }
    }

    /// The async form of [`Tool::call`]. If the future is dropped before it completes, the call is
    /// recorded with an unknown status.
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
        match start_call(self, arguments) {
            CallStart::Finished(result) => result,
            CallStart::Live { call, arguments } => {
                let result = run_in_async(call.context(), async || run(arguments).await).await;
                call.finish(result)
            }
        }
    }
}
