//! Approvals: asked on the spot, or waited for while the process ends.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId, TraceState};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_vocabulary::{ApprovalStatus, SpanKind, attribute, payload};

use crate::delivery::Priority;
use crate::progress::Progress;
use crate::replay::{self, Boundary};
use crate::scope::Here;
use crate::span::{Span, named, texts};
use crate::value::masked_arguments;

const TOKEN_PREFIX: &str = "untaken-rs1.";

pub(crate) type Asker = Arc<dyn Fn(&Request) -> Answer + Send + Sync>;

/// A call that needs an approval.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The tool's name.
    pub tool: String,
    /// The arguments that an approval would cover.
    pub arguments: Value,
    /// The approval's id in the record.
    pub reference: String,
    /// What [`Workflow::resume`](crate::Workflow::resume) takes. It holds no raw value.
    pub token: String,
}

/// The answer to a [`Request`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub(crate) status: ApprovalStatus,
    approver: Option<String>,
}

impl Answer {
    /// The call may run, once, with these arguments.
    pub fn granted(approver: impl Into<String>) -> Self {
        Self {
            status: ApprovalStatus::Granted,
            approver: Some(approver.into()),
        }
    }

    /// It may not.
    pub fn refused(approver: impl Into<String>) -> Self {
        Self {
            status: ApprovalStatus::Refused,
            approver: Some(approver.into()),
        }
    }

    /// Nobody answered in time.
    pub fn expired() -> Self {
        Self {
            status: ApprovalStatus::Expired,
            approver: None,
        }
    }
}

/// The text is not a token of this SDK's, or has been cut or changed.
#[derive(Debug, thiserror::Error)]
#[error("the text is not a whole token from the Rust SDK's `Request`")]
pub struct BadToken(());

/// An answer, and the call that it is for.
#[derive(Clone)]
pub(crate) struct Grant {
    pub(crate) reference: String,
    pub(crate) status: ApprovalStatus,
    digest: String,
}

/// Salted by the reference, so that equal calls in two tokens cannot be told to be equal.
fn digest(reference: &str, tool: &str, arguments: &Value) -> String {
    let mut call = serde_json::json!([reference, tool, arguments]);
    call.sort_all_objects();
    blake3::hash(call.to_string().as_bytes()).to_string()
}

/// A paused run. Apps store it, so a field is never removed or renamed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Token {
    run: (u128, u64),
    pub(crate) workflow: String,
    pub(crate) site: String,
    counts: BTreeMap<String, u32>,
    pub(crate) progress: Progress,
    decision: Option<u64>,
    approval_site: String,
    reference: String,
    tool: String,
    digest: String,
}

impl FromStr for Token {
    type Err = BadToken;

    fn from_str(text: &str) -> Result<Self, BadToken> {
        let json = text
            .trim()
            .strip_prefix(TOKEN_PREFIX)
            .and_then(|it| BASE64_URL_SAFE_NO_PAD.decode(it).ok());
        json.and_then(|json| serde_json::from_slice(&json).ok())
            .ok_or(BadToken(()))
    }
}

impl Token {
    pub(crate) fn run_span(&self) -> SpanContext {
        let (trace, span) = (TraceId::from(self.run.0), SpanId::from(self.run.1));
        SpanContext::new(trace, span, TraceFlags::SAMPLED, true, TraceState::NONE)
    }

    /// Records the answer in the run's new part, and keeps it for the call.
    pub(crate) fn answer(self, here: &Here, answer: Answer) {
        *here.scope.frame.counts.lock() = self.counts.clone();
        let grant = self.record(here, answer);
        let mut progress = here.scope.agent.progress.lock();
        self.decision
            .into_iter()
            .for_each(|id| progress.decided(id.into(), [(&*self.tool, true)].into_iter()));
        progress.grant = Some(grant);
    }

    fn span(&self, here: &Here, status: ApprovalStatus) -> Span {
        let mut span = here.start(
            SpanKind::Approval,
            named(format!("approve {}", self.tool)),
            &self.approval_site,
        );
        span.priority = Priority::Consequential(self.decision.map(SpanId::from));
        span.set_text(attribute::APPROVAL_REF, &self.reference);
        span.set_member(attribute::APPROVAL_STATUS, status);
        span.set_text("gen_ai.tool.name", &self.tool);
        span
    }

    fn record(&self, here: &Here, Answer { status, approver }: Answer) -> Grant {
        self.span(here, status).confide_line(
            attribute::APPROVAL_APPROVER,
            Some(approver.as_deref().unwrap_or_default()),
        );
        Grant {
            reference: self.reference.clone(),
            status,
            digest: self.digest.clone(),
        }
    }
}

/// The answer that covers this call, or the request that the run now waits on.
pub(crate) fn obtain(
    here: &Here,
    (tool, safe): (&str, &[String]),
    arguments: &Value,
    decision: Option<SpanId>,
) -> Result<Grant, Box<Request>> {
    let agent = &here.scope.agent;
    let covers = |grant: &mut Grant| grant.digest == digest(&grant.reference, tool, arguments);
    // Taken, so that two calls at once cannot both use it. A call that fails gives it back.
    if let Some(grant) = agent.progress.lock().grant.take_if(covers) {
        return Ok(grant);
    }
    let (site, reference) = (
        here.scope.frame.next_site(&format!("{tool}.approval")),
        fresh_reference(),
    );
    let token = Token {
        run: (
            u128::from_be_bytes(agent.top.span.trace_id().to_bytes()),
            u64::from_be_bytes(agent.run_span.to_bytes()),
        ),
        workflow: agent.workflow.clone(),
        site: agent.top.site.clone(),
        counts: agent.top.counts.lock().clone(),
        progress: agent.progress.lock().clone(),
        decision: decision.map(|id| u64::from_be_bytes(id.to_bytes())),
        approval_site: site,
        digest: digest(&reference, tool, arguments),
        reference,
        tool: tool.into(),
    };
    let mut asked = token.span(here, ApprovalStatus::Requested);
    asked.set(
        payload::ARGUMENTS,
        Some(masked_arguments(arguments, safe).to_string()),
    );
    asked.set(attribute::SAFE, texts(safe));
    asked.confide_json(payload::ARGUMENTS, arguments);
    drop(asked);

    let request = Request {
        tool: tool.into(),
        arguments: arguments.clone(),
        reference: token.reference.clone(),
        token: TOKEN_PREFIX.to_owned()
            + &BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&token).unwrap_or_default()),
    };
    let answer = match replay::ask(&token.approval_site, || Boundary::Approval {
        tool,
        arguments,
    }) {
        replay::Answer::Live { .. } if !replay::is_replaying() => {
            agent.asker.as_ref().map(|ask| ask(&request))
        }
        replay::Answer::Use { value } => Some(replay::rebuild(&token.approval_site, value)),
        _ => None,
    };
    answer
        .map(|answer| token.record(here, answer))
        .ok_or_else(|| {
            std::iter::successors(Some(agent), |it| it.caller.as_ref())
                .for_each(|it| it.progress.lock().is_paused = true);
            request.into()
        })
}

fn fresh_reference() -> String {
    format!("apr_{:016x}", rand::random::<u64>())
}
