//! Records how a workflow ends.

use std::fmt::Display;

use opentelemetry::Context;
use serde::Serialize;
use untaken_vocabulary::{Status, attribute, payload};

use crate::failure::short_type_name;
use crate::run_context::RunContext;
use crate::span::SpanRecorder;
use crate::{propagation, replay};

/// A workflow from its start or resumption until it returns. A run that pauses for approvals has
/// several parts. Dropping a part records its status and ends its span.
pub(crate) struct RunPart {
    span: SpanRecorder,
    /// The context in which the workflow's code runs.
    pub(crate) context: Context,
    pub(crate) run: RunContext,
    pub(crate) has_failed: bool,
}

impl RunPart {
    pub(super) fn new(span: SpanRecorder, run: RunContext) -> Self {
        let context = propagation::with_run_id(&span.context).with_value(run.clone());
        Self {
            span,
            context,
            run,
            has_failed: false,
        }
    }

    /// Records what the workflow's code returned, and passes it on.
    pub(super) fn finish<T: Serialize, E: Display>(mut self, result: Result<T, E>) -> Result<T, E> {
        let is_paused = self.run.progress().is_paused;
        match &result {
            Ok(output) => self.span.set_payload_json(payload::OUTPUT, output),
            // A paused run returns its request for approval as an error, which is not a failure.
            Err(_) if is_paused => {}
            Err(error) => {
                self.span
                    .set_error(short_type_name::<E>(), &error.to_string());
                self.has_failed = true;
            }
        }
        result
    }

    /// Returns `None` for a workflow that ended normally without setting an outcome.
    fn final_status(&self) -> Option<Status> {
        let progress = self.run.progress();
        if progress.outcome.is_some() {
            progress.outcome
        } else if progress.is_paused {
            Some(Status::AwaitingApproval)
        } else if self.has_failed || std::thread::panicking() {
            Some(Status::Failed)
        } else {
            None
        }
    }
}

impl Drop for RunPart {
    fn drop(&mut self) {
        let status = self.final_status();
        if let Some(status) = status {
            self.span.set_enum(attribute::RESULT_STATUS, status);
        }
        let is_outermost = self.run.agent.caller.is_none();
        if is_outermost {
            replay::set_rollout_status(status.unwrap_or(Status::Success));
        }
    }
}
