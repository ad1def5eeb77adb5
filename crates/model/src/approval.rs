//! Approvals: requests for permission to take an action, and their answers.

use untaken_vocabulary::{ApprovalStatus, Evidence};

use crate::Text;
use crate::id::SpanId;
use crate::identity::Identity;
use crate::table::table;
use crate::time::Time;

table! {
    /// One row for each request for approval, with its latest answer.
    "approvals" => Approval {
        /// The last span that mentioned it.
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
        /// What the agent knew when it asked, if the action was not attempted. Always inferred.
        state_summary: Option<Text>,
    }
}
