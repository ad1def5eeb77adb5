//! Decides whether a tool call may run: first the checks, and then an approval if they ask for one.

use opentelemetry::trace::SpanId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use untaken_vocabulary::{ApprovalStatus, PolicyOutcome};

use super::Tool;
use super::policy_result::PolicyResult;
use crate::approval::{Answer, AnsweredApproval, Request};
use crate::environment::is_replaying;
use crate::pending_approval::PendingApproval;
use crate::replay::{self, Boundary, ReplayAnswer};
use crate::resume_token::ResumeToken;
use crate::run_context::RunContext;
use crate::step_parent::StepParent;

/// What the checks said of one call, together with any approval.
pub(super) struct Authorization {
    pub(super) policy_result: PolicyResult,
    pub(super) approval: Option<AnsweredApproval>,
    /// The span of the decision that led to the call.
    pub(super) decision: Option<SpanId>,
}

impl Authorization {
    /// Says why the call may not run. Returns `None` if it may.
    pub(super) fn denial_reason(&self) -> Option<String> {
        if let Some(reason) = self.policy_result.denial_reason() {
            return Some(reason);
        }
        match self.approval.as_ref()?.status {
            ApprovalStatus::Granted => None,
            status => Some(format!("its approval was {status}")),
        }
    }
}

/// Checks a call, and replaces `arguments` if the call is transformed.
///
/// If the call needs an approval that nobody can answer now, this pauses the run and returns the
/// request as the error. A denial is not an error here: see [`Authorization::denial_reason`].
pub(super) fn authorize<A: Serialize + DeserializeOwned>(
    tool: &Tool,
    parent: &StepParent,
    arguments: &mut A,
) -> Result<Authorization, Box<Request>> {
    let policy = parent.policy(tool.policy.as_ref());
    let app_verdict = tool.app_verdict.clone();
    let policy_result =
        PolicyResult::evaluate(app_verdict, policy.as_deref(), &tool.name, arguments);

    let selecting_decision = parent.run.progress().decision_for(&tool.name);
    let decision = selecting_decision.or(parent.run.active_choice);

    let mut approval = None;
    if policy_result.outcome == Some(PolicyOutcome::Approve) {
        approval = Some(obtain_approval(
            tool,
            parent,
            &policy_result.arguments,
            decision,
        )?);
    }
    Ok(Authorization {
        policy_result,
        approval,
        decision,
    })
}

/// Returns the answer for this call, or else pauses the run and returns the open request.
fn obtain_approval(
    tool: &Tool,
    parent: &StepParent,
    arguments: &Value,
    decision: Option<SpanId>,
) -> Result<AnsweredApproval, Box<Request>> {
    let run = &parent.run;
    if let Some(approval) = take_unused_approval(run, &tool.name, arguments) {
        return Ok(approval);
    }

    let pending = PendingApproval::new(run, &tool.name, arguments, decision);
    let token = ResumeToken::new(&run.agent, pending);
    let request = Request {
        tool: tool.name.clone(),
        arguments: arguments.clone(),
        reference: token.approval.reference.clone(),
        token: token.encode(),
    };
    let pending = token.approval;
    pending.record_request(run, &parent.context, arguments, &tool.safe_fields);

    if let Some(answer) = ask_for_answer(run, &pending.approval_site, &request) {
        return Ok(pending.record_answer(run, &parent.context, answer));
    }
    for agent in run.agent.self_and_callers() {
        agent.progress.lock().is_paused = true;
    }
    Err(Box::new(request))
}

/// Takes the answer that the agent already holds, if it covers this call.
///
/// The answer is removed so that two concurrent calls cannot both use it. A call that fails puts
/// it back.
fn take_unused_approval(
    run: &RunContext,
    tool_name: &str,
    arguments: &Value,
) -> Option<AnsweredApproval> {
    run.progress()
        .unused_approval
        .take_if(|approval| approval.covers(tool_name, arguments))
}

/// Asks the app's callback, or under replay the engine alone. Returns `None` if there is no answer.
fn ask_for_answer(run: &RunContext, site: &str, request: &Request) -> Option<Answer> {
    if !is_replaying() {
        let callback = run.agent.options.approval_callback.as_ref()?;
        return Some(callback(request));
    }
    let replay_answer = replay::ask(site, || Boundary::Approval {
        tool: &request.tool,
        arguments: &request.arguments,
    });
    match replay_answer {
        ReplayAnswer::Use { value } => Some(replay::deserialize_or_stop(site, value)),
        _ => None,
    }
}
