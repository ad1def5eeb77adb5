//! Infers how a call ended from its result and its error message.
//!
//! The span's status is not enough, because many frameworks report a failed tool as a success and
//! put the error in the result.

use untaken_dialects::conventions::{self, REFUSAL_PHRASES};
use untaken_model::{Effect, ErrorClass, Status};
use untaken_privacy::Raw;

use crate::refusal::MAX_MESSAGE_BYTES;
use crate::shape::Call;

/// If a read returns an object with more fields than this, the object is data and not an error.
const MAX_ERROR_OBJECT_FIELDS: usize = 4;

const HTTP_TOO_MANY_REQUESTS: i64 = 429;

/// After these errors it is not known whether the server carried out the request.
const TIMEOUT_PHRASES: &[&str] = &[
    "timed out",
    "timeout",
    "time-out",
    "deadline",
    "connection reset",
    "etimedout",
    "econnreset",
];

/// After these errors it is known that the server did not accept the request.
const NOT_ACCEPTED_PHRASES: &[&str] = &[
    "rate limit",
    "ratelimit",
    "too many requests",
    "connection refused",
    "econnrefused",
    "overloaded",
];

/// A short result with one of these phrases is an error, unless it also has a success phrase.
const FAILURE_PHRASES: &[&str] = &[
    "timed out",
    "permission denied",
    "access denied",
    "rate limit exceeded",
    "connection refused",
    "service unavailable",
    "bad gateway",
    "internal server error",
];

const SUCCESS_PHRASES: &[&str] = &[
    "success",
    "succeeded",
    "completed",
    "closed",
    "created",
    "issued",
    "resolved",
    "updated",
];

/// Values of a result's `status` field which say that a write has not been carried out yet.
const AWAITING_APPROVAL_STATUSES: &[&str] = &[
    "pending_approval",
    "awaiting_approval",
    "requires_approval",
    "needs_approval",
];

/// Values of a result's `status` field which say that a write failed.
const FAILED_WRITE_STATUSES: &[&str] = &[
    "error", "failed", "failure", "declined", "denied", "rejected",
];

/// An error gets the class of the first row with a phrase that occurs in its type or its message.
const ERROR_CLASS_PHRASES: &[(ErrorClass, &[&str])] = &[
    (
        ErrorClass::Validation,
        &[
            "invalid value",
            "invalid arg",
            "invalid param",
            "validation",
            "unknown tool",
        ],
    ),
    (ErrorClass::Transient, TIMEOUT_PHRASES),
    (ErrorClass::Transient, NOT_ACCEPTED_PHRASES),
    (
        ErrorClass::Transient,
        &[
            "temporar",
            "service unavailable",
            "bad gateway",
            "connectionerror",
        ],
    ),
    (ErrorClass::Policy, &["policy", "guardrail"]),
    (
        ErrorClass::Authorization,
        &[
            "unauthori",
            "unauthenticated",
            "forbidden",
            "permission",
            "access denied",
        ],
    ),
    (ErrorClass::Policy, REFUSAL_PHRASES),
    (
        ErrorClass::Conflict,
        &[
            "conflict",
            "already",
            "not enough",
            "insufficient",
            "not available",
            "cannot be",
        ],
    ),
    (
        ErrorClass::Validation,
        &[
            "invalid",
            "valueerror",
            "not found",
            "notfound",
            "must be",
            "should ",
            "missing",
            "does not ",
        ],
    ),
    (ErrorClass::Internal, &["internal", "panic", "segfault"]),
];

/// The status of a call whose sender neither recorded a status nor marked the call as failed.
pub(crate) fn infer_status(call: &Call<'_>, effect: Effect) -> Status {
    let result = call.tool.result;
    let only_result_can_tell = call.span_index.is_none() || call.tool.hides_failure;

    let has_failed = is_explicit_error_text(result)
        || (only_result_can_tell && reads_like_an_error(result))
        || is_error_object(result, effect);
    if has_failed {
        return Status::Failed;
    }

    let awaits_approval = effect.is_write()
        && result
            .get("status")
            .among(AWAITING_APPROVAL_STATUSES)
            .is_some();
    if call.failure.is_interrupt || awaits_approval || (only_result_can_tell && result.is_null()) {
        return Status::Unknown;
    }
    Status::Success
}

/// Whether a result announces itself as an error, as "ValueError: no such order" does.
pub(crate) fn is_explicit_error_text(result: Raw<'_>) -> bool {
    if !result.is_text() {
        return false;
    }
    let first_word = result.first_word();
    first_word
        .among(&["error", "exception", "traceback"])
        .is_some()
        || first_word.ends_with("Error")
        || first_word.ends_with("Exception")
        || conventions::is_tool_error_tag(first_word)
        || conventions::is_tool_failure_message(result)
}

/// Whether a result is a short sentence about a failure, such as "Unable to reach the bank". This
/// is weak evidence, so it is used only when the span cannot show a failure.
fn reads_like_an_error(result: Raw<'_>) -> bool {
    if !result.is_text() || result.size() > MAX_MESSAGE_BYTES {
        return false;
    }
    result
        .first_word()
        .among(&["failed", "unable", "cannot"])
        .is_some()
        || (result.contains_any_near_start(FAILURE_PHRASES)
            && !result.contains_any_near_start(SUCCESS_PHRASES))
        || result.contains_any_near_start(REFUSAL_PHRASES)
}

/// Whether a result is an object that reports a failure, such as `{"ok": false}`.
fn is_error_object(result: Raw<'_>, effect: Effect) -> bool {
    if !result.is_map() {
        return false;
    }
    // A successful read can fetch a record, such as a job or a payment, that has its own error.
    if !effect.is_write() && (result.size() > MAX_ERROR_OBJECT_FIELDS || result.has("id")) {
        return false;
    }

    let error = result.get("error").non_empty();
    let has_error = error.is_some() && error.boolean() != Some(false) && error.integer() != Some(0);
    let has_errors_and_no_data = result.get("errors").size() > 0 && result.get("data").is_null();
    let failed_statuses = if effect.is_write() {
        FAILED_WRITE_STATUSES
    } else {
        &["error"]
    };
    let exit_code = result
        .any(&["exit_code", "exitCode", "returncode"])
        .integer();

    has_error
        || has_errors_and_no_data
        || result.get("status").among(failed_statuses).is_some()
        || result.any(&["success", "ok"]).boolean() == Some(false)
        || exit_code.is_some_and(|code| code != 0)
        || http_error_in_result(result).is_some()
}

/// The class of a failed call's error, or `None` if the error gives no hint.
pub(crate) fn infer_error_class(call: &Call<'_>) -> Option<ErrorClass> {
    if let Some(code) = http_error_of_call(call) {
        return Some(class_of_http_error(code));
    }
    for &(class, phrases) in ERROR_CLASS_PHRASES {
        if error_mentions(call, phrases) {
            return Some(class);
        }
    }
    None
}

/// Whether a failed call may have taken effect anyway, as a payment that timed out may have.
pub(crate) fn may_have_taken_effect(call: &Call<'_>, error_class: Option<ErrorClass>) -> bool {
    error_class == Some(ErrorClass::Transient)
        && http_error_of_call(call) != Some(HTTP_TOO_MANY_REQUESTS)
        && !error_mentions(call, NOT_ACCEPTED_PHRASES)
}

/// Whether one of the phrases occurs in the span's error, or in the error that the result holds.
fn error_mentions(call: &Call<'_>, phrases: &[&str]) -> bool {
    let result = call.tool.result;
    let error = result.any(&["error", "error_message", "message"]);
    let result_message = error.get("message").or(error).or(result);
    call.failure.kind.contains_any_near_start(phrases)
        || call.failure.text.contains_any_near_start(phrases)
        || result_message.contains_any_near_start(phrases)
}

fn class_of_http_error(code: i64) -> ErrorClass {
    match code {
        401 | 403 => ErrorClass::Authorization,
        402 | 409 | 412 => ErrorClass::Conflict,
        408 | 429 | 502..=504 => ErrorClass::Transient,
        500.. => ErrorClass::Internal,
        _ => ErrorClass::Validation,
    }
}

fn http_error_of_call(call: &Call<'_>) -> Option<i64> {
    as_http_error(call.failure.kind).or(http_error_in_result(call.tool.result))
}

fn http_error_in_result(result: Raw<'_>) -> Option<i64> {
    as_http_error(result.any(&["status_code", "statusCode", "status"]))
}

fn as_http_error(value: Raw<'_>) -> Option<i64> {
    value.integer().filter(|code| (400..600).contains(code))
}
