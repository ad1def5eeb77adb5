//! How a call ended, where its span does not say. Many dialects report a failed tool as a success.

use untaken_model::{ErrorClass, Status};
use untaken_privacy::Raw;

use crate::shape::Call;

/// A longer text that mentions a timeout is a document about one.
const MAX_MESSAGE: usize = 300;

const TIMEOUTS: &[&str] = &["timed out", "timeout", "deadline", "connection reset", "etimedout", "econnreset"];
const TURNED_AWAY: &[&str] =
    &["rate limit", "ratelimit", "too many requests", "connection refused", "econnrefused", "overloaded"];
const REFUSALS: &[&str] = &[
    "call was denied",
    "call denied",
    "denied by",
    "rejected the tool",
    "was rejected",
    "not approved",
    "blocked by",
    "execution denied",
    "was refused",
    "user declined",
    "user denied",
    "user rejected",
    "not permitted by",
];

/// By the first row that has a phrase in the error's type or text.
const CLASSES: &[(ErrorClass, &[&str])] = &[
    (ErrorClass::Transient, TIMEOUTS),
    (ErrorClass::Transient, TURNED_AWAY),
    (ErrorClass::Transient, &["temporar", "service unavailable", "bad gateway", "connectionerror"]),
    (ErrorClass::Policy, &["policy", "guardrail"]),
    (ErrorClass::Authorization, &["unauthori", "unauthenticated", "forbidden", "permission", "access denied"]),
    (ErrorClass::Policy, REFUSALS),
    (ErrorClass::Conflict, &["conflict", "already", "not enough", "insufficient", "not available", "cannot be"]),
    (
        ErrorClass::Validation,
        &["invalid", "validation", "not found", "notfound", "must be", "should ", "missing", "does not "],
    ),
    (ErrorClass::Internal, &["internal", "panic", "segfault"]),
];

pub(crate) fn status(call: &Call<'_>, is_write: bool) -> Status {
    let tool = &call.tool;
    if call.fault.is_marked || reads_as_error(tool.result, is_write, call.step.is_none() || tool.hides_failure) {
        Status::Failed
    } else if call.fault.is_interrupt || !call.is_answered && (call.step.is_none() || tool.hides_failure) {
        Status::Unknown
    } else if tool.result.is_null() && call.step.is_none() {
        // The history shows that there was a result, and not what it was.
        Status::Unknown
    } else {
        Status::Success
    }
}

fn reads_as_error(result: Raw<'_>, is_write: bool, is_only_sign: bool) -> bool {
    if result.is_text() {
        let is_message = is_only_sign && result.size() <= MAX_MESSAGE;
        return result.opens_with(&["error", "exception", "traceback"])
            || result.starts_with("An error occurred")
            || is_message && result.opens_with(&["failed", "unable", "cannot"])
            || is_message
                && result.mentions(&["timed out", "permission denied", "access denied", "rate limit exceeded"]);
    }
    let has_error = |key| {
        result
            .get(key)
            .non_empty()
            .some()
            .is_some_and(|error| error.boolean() != Some(false) && error.integer() != Some(0))
    };
    let status = result.get("status").among(&["error", "failed", "failure"]);
    // A read may fetch a record, such as a job or a payment, that holds an error of its own.
    let is_about_call = is_write || result.size() <= 4 && !result.has("id");
    is_about_call
        && (has_error("error") || status == Some("error") || result.any(&["success", "ok"]).boolean() == Some(false))
        || is_write && status.is_some()
}

/// Whether a result says that the call was not allowed to run.
pub(crate) fn is_refusal(result: Raw<'_>) -> bool {
    let text = result.any(&["error", "reason", "message"]).or(result);
    result.get("type").is("execution-denied") || text.size() <= MAX_MESSAGE && text.mentions(REFUSALS)
}

fn error_mentions(call: &Call<'_>, phrases: &[&str]) -> bool {
    let result = call.tool.result;
    let error = result.any(&["error", "error_message", "message"]);
    [call.fault.kind, call.fault.text, error.get("message").or(error).or(result)].iter().any(|it| it.mentions(phrases))
}

/// `None` where the error gives no hint.
pub(crate) fn error_class(call: &Call<'_>) -> Option<ErrorClass> {
    CLASSES.iter().find(|(_, phrases)| error_mentions(call, phrases)).map(|&(class, _)| class)
}

/// Whether a call that failed with this class may have taken effect all the same.
pub(crate) fn may_have_landed(call: &Call<'_>, class: Option<ErrorClass>) -> bool {
    class == Some(ErrorClass::Transient) && !error_mentions(call, TURNED_AWAY)
}
