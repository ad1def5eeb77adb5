//! The token with which a later process resumes a run that paused for an approval.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId, TraceState};
use serde::{Deserialize, Serialize};

use crate::pending_approval::PendingApproval;
use crate::progress::{Progress, span_id_to_number};
use crate::run_context::AgentState;

/// Names the SDK's language and the version of the format. The rest of a token is JSON in base64.
const TOKEN_PREFIX: &str = "untaken-rs1.";

/// The text is not a token from this SDK, or has been truncated or changed.
#[derive(Debug, thiserror::Error)]
#[error("the text is not a whole token from the Rust SDK's `Request`")]
pub struct BadToken(());

/// The state of a paused agent. Apps store tokens, so never remove or rename a field.
#[derive(Serialize, Deserialize)]
pub(crate) struct ResumeToken {
    /// The trace id and the span id of the run's span.
    run: (u128, u64),
    pub(crate) workflow: String,
    /// The site of the agent that asked for the approval, which may be a sub-agent.
    pub(crate) site: String,
    /// How many sites of each name that agent had used.
    pub(crate) counts: BTreeMap<String, u32>,
    pub(crate) progress: Progress,
    #[serde(flatten)]
    pub(crate) approval: PendingApproval,
}

impl ResumeToken {
    /// Takes a snapshot of an agent that is about to wait for `approval`.
    pub(crate) fn new(agent: &AgentState, approval: PendingApproval) -> Self {
        let trace_id = agent.root_frame.span_context.trace_id();
        let counts = agent.root_frame.site_counts.lock().clone();
        let progress = agent.progress.lock().clone();
        Self {
            run: (
                u128::from_be_bytes(trace_id.to_bytes()),
                span_id_to_number(agent.run_span),
            ),
            workflow: agent.workflow.clone(),
            site: agent.root_frame.site.clone(),
            counts,
            progress,
            approval,
        }
    }

    pub(crate) fn encode(&self) -> String {
        let json = serde_json::to_vec(self).unwrap_or_default();
        format!("{TOKEN_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(json))
    }

    pub(crate) fn decode(text: &str) -> Result<Self, BadToken> {
        let encoded = text.trim().strip_prefix(TOKEN_PREFIX).ok_or(BadToken(()))?;
        let json = BASE64_URL_SAFE_NO_PAD
            .decode(encoded)
            .map_err(|_| BadToken(()))?;
        serde_json::from_slice(&json).map_err(|_| BadToken(()))
    }

    /// Returns the span of the paused run, which becomes the parent of the resumed part.
    pub(crate) fn run_span_context(&self) -> SpanContext {
        let (trace_id, span_id) = self.run;
        let is_remote = true;
        SpanContext::new(
            TraceId::from(trace_id),
            SpanId::from(span_id),
            TraceFlags::SAMPLED,
            is_remote,
            TraceState::NONE,
        )
    }
}
