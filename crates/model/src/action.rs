use untaken_vocabulary::closed_set;

use crate::table::table;
use crate::*;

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

closed_set! {
    /// Whether a result fed a later step. Being in the prompt is not use.
    ResultUse {
        Used = "used",
        /// It fed no action, but the agent's reply quotes it.
        InReply = "in_reply",
        NoUseSeen = "no_use_seen",
        /// The content needed to tell was not captured.
        Unknown = "unknown",
    }
}

closed_set! {
    /// Where a value came from.
    Origin {
        Action = "action",
        Observation = "observation",
        User = "user",
        /// A result from another trace, found in this run's message history.
        History = "history",
    }
}

table! {
    /// One row for each attempted operation.
    #[derive(Default)]
    "actions" => Action {
        /// The action's span. One seen only in a model's messages has a stable, derived id.
        span_id: SpanId,
        /// The span above it.
        parent_span_id: Option<SpanId>,
        /// Its place in the run, from 1.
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
        /// The version of the policy that judged the call.
        policy_version: Option<Text>,
        /// `observe` where the verdict was recorded and not enforced.
        policy_mode: Option<PolicyMode>,
        /// The checks that fired, as a JSON array of `name`, `outcome`, `field`, `op`, `limit` and `actual`.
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
        /// The sender's line on the result, or else a summary of it as JSON.
        result_summary: Option<Text>,
        /// A keyed digest of the canonical result.
        result_digest: Option<Text>,
        /// `used`, `in_reply`, `no_use_seen` or `unknown`. Null where it failed or was skipped, and fed nothing.
        result_use: Option<ResultUse>,
        /// `transient`, `authorization`, `validation`, `conflict`, `policy` or `internal`.
        error_class: Option<ErrorClass>,
        /// The name of the error's type.
        error_type: Option<Text>,
        /// The id that the changed system gave to the write.
        mutation_id: Option<Text>,
        /// The failed action that this one retries or makes good.
        recovers_span_id: Option<SpanId>,
        /// Time spent choosing it. Calls chosen together each show the whole time.
        decision_ms: Option<f64>,
        /// Time spent waiting for the tool.
        upstream_ms: Option<f64>,
        /// The columns of this row whose values are inferred. The rest are recorded.
        inferred: Vec<Text>,
        /// What was sent for the columns that read `other`.
        other: Option<Text>,
    }
}

impl Action {
    pub fn is_inferred(&self, column: &str) -> bool {
        self.inferred.iter().any(|inferred| inferred == column)
    }

    /// Notes that a column's value was derived and not sent.
    pub fn infer(&mut self, column: &'static str) {
        self.inferred.push(Text::const_new(column));
    }
}

table! {
    /// One row for each piece of context that reached the agent without a tool call, such as a retrieval.
    "observations" => Observation {
        /// The observation's span.
        span_id: SpanId,
        /// How many actions came before it.
        after_position: i64,
        /// Where it came from.
        source: Text,
        /// The sender's key for this place in its code.
        site: Option<Text>,
        /// The records that it is about.
        entities: Vec<Text>,
        /// The sender's line on it, or else a summary as JSON.
        result_summary: Option<Text>,
        /// A keyed digest of its canonical value.
        result_digest: Option<Text>,
        /// `used`, `in_reply`, `no_use_seen` or `unknown`.
        result_use: ResultUse,
    }
}

table! {
    /// One row for each request for approval, with its latest answer.
    "approvals" => Approval {
        /// The span that last spoke of it.
        span_id: SpanId,
        /// How many actions came before it.
        after_position: i64,
        /// The sender's id for it.
        approval_ref: Option<Text>,
        /// `requested`, `granted`, `refused` or `expired`.
        status: ApprovalStatus,
        /// Who answered.
        approver: Option<Identity>,
        /// The name of the action that it covers.
        action: Option<Text>,
        /// A summary of the arguments that it covers.
        args: Option<Text>,
        /// The action's span, if the action was attempted.
        action_span_id: Option<SpanId>,
        /// When it was asked for.
        requested_at: Option<Time>,
        /// When it was answered.
        answered_at: Option<Time>,
        /// `inferred` for a framework's interrupt.
        evidence: Evidence,
    }
}

table! {
    /// One row for each use of a result or of the user's message.
    "influences" => Influence {
        /// The action or observation whose result was used. Null for the user and for another trace.
        from_span_id: Option<SpanId>,
        /// `action`, `observation`, `user`, or `history` for a result from another trace.
        source: Origin,
        /// For `history`, the call that gave the result.
        from_call_id: Option<Text>,
        /// For `history`, that call's tool.
        from_name: Option<Text>,
        /// The action or decision that used it; for a call that never ran, the model call that asked for it.
        to_span_id: SpanId,
        /// The argument that holds the value, such as `items[0].sku`. Null if only the use was recorded.
        argument: Option<Text>,
        /// Whether this is the earliest source of that argument.
        is_first: bool,
        /// `recorded` or `inferred`.
        evidence: Evidence,
    }
}

table! {
    /// One row for each way in which a step made the run costlier to undo.
    "commitments" => Commitment {
        /// The step that used a result, crossed an approval or wrote.
        span_id: SpanId,
        /// `consumed`, `approval` or `mutation`.
        kind: CommitmentKind,
        /// False for a write that may have taken effect: it timed out, or its result was not seen.
        certain: bool,
        /// `recorded` or `inferred`.
        evidence: Evidence,
    }
}
