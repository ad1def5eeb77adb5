//! Actions: the tool calls, handoffs and sub-agent calls that a run attempted.

use untaken_vocabulary::{
    ApprovalStatus, Author, Effect, ErrorClass, PolicyMode, PolicyOutcome, Status, closed_set,
};

use crate::Text;
use crate::id::SpanId;
use crate::identity::Identity;
use crate::table::{closed_set_cell, table};
use crate::time::Time;

closed_set! {
    /// What an action calls.
    #[derive(Default)]
    ActionKind {
        #[default]
        Tool = "tool",
        /// Another agent takes over the conversation.
        Handoff = "handoff",
        /// Another agent does a job and returns.
        SubAgent = "subagent",
    }
}
closed_set_cell!(ActionKind);

closed_set! {
    /// What gave the verdict on a call.
    PolicySource {
        /// A rule or a mode in the agent's settings.
        Rule = "rule",
        /// A program that the agent runs before each call.
        Hook = "hook",
        User = "user",
        /// The limits on what the agent's tools can reach.
        Sandbox = "sandbox",
        /// A model that judges calls in the user's place.
        Reviewer = "reviewer",
    }
}
closed_set_cell!(PolicySource);

closed_set! {
    /// Whether a later step used a result. Merely appearing in a prompt does not count.
    ResultUse {
        Used = "used",
        /// No action used the result, but the agent's reply quotes it.
        InReply = "in_reply",
        /// Its retrieved documents went to a model and lent no value. They may still have decided
        /// the run.
        InPrompt = "in_prompt",
        NoUseSeen = "no_use_seen",
        /// The content needed to tell was not captured.
        Unknown = "unknown",
    }
}
closed_set_cell!(ResultUse);

table! {
    /// One row for each attempted operation.
    #[derive(Default)]
    "actions" => Action {
        /// The action's span. An action that was seen only in a model's messages has a stable,
        /// derived id.
        span_id: SpanId,
        /// The parent of that span.
        parent_span_id: Option<SpanId>,
        /// Its position among the run's actions, counting from 1.
        position: i64,
        /// The id that the model gave the call.
        call_id: Option<Text>,
        /// The tool's name.
        name: Text,
        /// `tool`, `handoff` or `subagent`.
        kind: ActionKind,
        /// The agent that made the call.
        agent: Option<Text>,
        /// The sender's key for this place in its code.
        site: Option<Text>,
        /// When it began.
        started_at: Option<Time>,
        /// Its place in the plan, such as `4/7`, or `unplanned`.
        plan_position: Option<Text>,
        /// A summary of the arguments, as JSON.
        args: Option<Text>,
        /// A keyed digest of the canonical arguments: equal calls have equal digests.
        args_digest: Option<Text>,
        /// A summary of the arguments that were proposed, where a policy transformed them.
        proposed_args: Option<Text>,
        /// The records that it touched, each as `kind:id`.
        entities: Vec<Text>,
        /// The decision that led to it.
        decision_id: Option<SpanId>,
        /// Why it was chosen, in the deciding component's words.
        rationale: Option<Text>,
        /// `model` where the rationale is the model's own report.
        rationale_author: Option<Author>,
        /// What the agent knew beforehand.
        state_summary: Option<Text>,
        /// `read`, `reversible`, `irreversible` or `unknown`.
        effect: Effect,
        /// `allow`, `approve`, `transform` or `deny`.
        policy_outcome: Option<PolicyOutcome>,
        /// What gave that outcome to a coding agent's call: `rule`, `hook`, `user`, `sandbox` or
        /// `reviewer`.
        policy_source: Option<PolicySource>,
        /// The version of the policy that judged the call.
        policy_version: Option<Text>,
        /// `observe` where the verdict was recorded and not enforced.
        policy_mode: Option<PolicyMode>,
        /// The checks that fired, as a JSON array of `name`, `outcome`, `field`, `op`, `limit` and
        /// `actual`.
        policy_checks: Option<Text>,
        /// The policy engine's own id for its verdict.
        policy_record: Option<Text>,
        /// The approval that covers it.
        approval_ref: Option<Text>,
        /// `requested`, `granted`, `refused` or `expired`.
        approval_status: Option<ApprovalStatus>,
        /// Who answered the request for approval.
        approver: Option<Identity>,
        /// `success`, `partial`, `failed`, `skipped` or `unknown`.
        status: Status,
        /// The sender's one-line description of the result, or else a summary of the result as
        /// JSON.
        result_summary: Option<Text>,
        /// A keyed digest of the canonical result.
        result_digest: Option<Text>,
        /// `used`, `in_reply`, `in_prompt`, `no_use_seen` or `unknown`. Null if the action failed or was
        /// skipped, and no step used its result.
        result_use: Option<ResultUse>,
        /// `transient`, `authorization`, `validation`, `conflict`, `policy` or `internal`.
        error_class: Option<ErrorClass>,
        /// The name of the error's type.
        error_type: Option<Text>,
        /// The id that the changed system gave to the write.
        mutation_id: Option<Text>,
        /// The failed action that this one retries or recovers from.
        recovers_span_id: Option<SpanId>,
        /// Time spent choosing it. Calls chosen together each show the whole time.
        decision_ms: Option<f64>,
        /// Time spent waiting for the tool.
        upstream_ms: Option<f64>,
        /// The columns of this row whose values are inferred. The rest are recorded.
        inferred: Vec<Text>,
        /// The values that were sent for the columns whose value is `other`.
        other: Option<Text>,
        /// The wording of the error, with a placeholder such as `<number>` for each value. Equal
        /// faults have equal text.
        error_message: Option<Text>,
        /// For a write, the first argument that holds a record's id which nothing had given to the
        /// agent. Null if there is none, or if the record cannot tell.
        unsourced_argument: Option<Text>,
        /// The digest of the arguments without those that a caller makes up for each call, such as
        /// an idempotency key or a nonce. Null if there are none.
        stable_args_digest: Option<Text>,
        /// The digest of the result without the fields that differ on every call, such as a
        /// request's id or a timestamp. Null if there are none, or the run makes the call only once.
        stable_result_digest: Option<Text>,
        /// A keyed digest of the idempotency key among the arguments.
        idempotency_digest: Option<Text>,
    }
}

impl Action {
    /// True if the value of `column` was inferred, and not sent.
    pub fn is_inferred(&self, column: &str) -> bool {
        self.inferred.iter().any(|inferred| inferred == column)
    }

    /// Records that the value of `column` was inferred, and not sent.
    pub fn infer(&mut self, column: &'static str) {
        self.inferred.push(Text::const_new(column));
    }
}
