//! Requests for approval, and their answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use untaken_vocabulary::ApprovalStatus;

/// The app's function that answers a request without pausing the run.
pub(crate) type ApprovalCallback = Arc<dyn Fn(&Request) -> Answer + Send + Sync>;

/// A tool call that needs an approval.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The tool's name.
    pub tool: String,
    /// The arguments that an approval would cover.
    pub arguments: Value,
    /// The id under which the approval is recorded.
    pub reference: String,
    /// The token to pass to [`Workflow::resume`](crate::Workflow::resume). It holds no raw value.
    pub token: String,
}

/// The answer to a [`Request`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub(crate) status: ApprovalStatus,
    pub(crate) approver: Option<String>,
}

impl Answer {
    /// The call may run once, with the arguments in the request.
    pub fn granted(approver: impl Into<String>) -> Self {
        Self {
            status: ApprovalStatus::Granted,
            approver: Some(approver.into()),
        }
    }

    /// The call may not run.
    pub fn refused(approver: impl Into<String>) -> Self {
        Self {
            status: ApprovalStatus::Refused,
            approver: Some(approver.into()),
        }
    }

    /// Nobody answered in time, so the call may not run.
    pub fn expired() -> Self {
        Self {
            status: ApprovalStatus::Expired,
            approver: None,
        }
    }
}

/// An approval that was granted, refused or left to expire, tied to the call that it is about.
#[derive(Clone)]
pub(crate) struct AnsweredApproval {
    pub(crate) reference: String,
    pub(crate) status: ApprovalStatus,
    /// The [`call_digest`] of the call that was asked about.
    pub(crate) digest: String,
}

impl AnsweredApproval {
    /// Returns true if the answer is about this tool with exactly these arguments.
    pub(crate) fn covers(&self, tool: &str, arguments: &Value) -> bool {
        self.digest == call_digest(&self.reference, tool, arguments)
    }
}

/// Hashes a call, so that a resume token can identify the call without holding its arguments.
///
/// The approval's reference is the salt, so two tokens do not reveal that their calls are equal.
pub(crate) fn call_digest(reference: &str, tool: &str, arguments: &Value) -> String {
    let mut call = json!([reference, tool, arguments]);
    call.sort_all_objects();
    blake3::hash(call.to_string().as_bytes()).to_string()
}
