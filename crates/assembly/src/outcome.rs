//! How a call ended, where its span does not say. Many dialects report a failed tool as a success.

use untaken_model::{ErrorClass, Status};
use untaken_privacy::Raw;

use crate::shape::Call;

/// A longer text that mentions a timeout is a document about one.
const MAX_MESSAGE: usize = 300;

const TIMEOUTS: &[&str] = &[
    "timed out",
    "timeout",
    "time-out",
    "deadline",
    "connection reset",
    "etimedout",
    "econnreset",
];
const TURNED_AWAY: &[&str] = &[
    "rate limit",
    "ratelimit",
    "too many requests",
    "connection refused",
    "econnrefused",
    "overloaded",
];
const REFUSALS: &[&str] = &[
    "call was denied",
    "call denied",
    "denied by",
    "rejected the tool",
    "call was rejected",
    "not approved",
    "blocked by policy",
    "execution denied",
    "call was refused",
    "user declined",
    "user denied",
    "user rejected",
    "not permitted by",
];
const FAULTS: &[&str] = &[
    "timed out",
    "permission denied",
    "access denied",
    "rate limit exceeded",
    "connection refused",
    "service unavailable",
    "bad gateway",
    "internal server error",
];
const SUCCESSES: &[&str] = &[
    "success",
    "succeeded",
    "completed",
    "closed",
    "created",
    "issued",
    "resolved",
    "updated",
];

/// By the first row that has a phrase in the error's type or text.
const CLASSES: &[(ErrorClass, &[&str])] = &[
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
    (ErrorClass::Transient, TIMEOUTS),
    (ErrorClass::Transient, TURNED_AWAY),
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
    (ErrorClass::Policy, REFUSALS),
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

pub(crate) fn status(call: &Call<'_>, is_write: bool) -> Status {
    let (result, span_cannot_tell) = (
        call.tool.result,
        call.step.is_none() || call.tool.hides_failure,
    );
    let is_held = result.get("status").among(&[
        "pending_approval",
        "awaiting_approval",
        "requires_approval",
        "needs_approval",
    ]);
    if call.fault.is_marked
        || text_is_error(result, span_cannot_tell)
        || object_is_error(result, is_write)
    {
        Status::Failed
    } else if call.fault.is_interrupt
        || is_write && is_held.is_some()
        || result.is_null() && span_cannot_tell
    {
        Status::Unknown
    } else {
        Status::Success
    }
}

fn text_is_error(result: Raw<'_>, is_only_sign: bool) -> bool {
    if !result.is_text() {
        return false;
    }
    let first = result.first_word();
    let is_marked = first.among(&["error", "exception", "traceback", "tool_use_error"]).is_some()
        || first.ends_with("Error")
        || first.ends_with("Exception")
        // How the OpenAI Agents SDK and Pydantic AI tell a model of a failure.
        || result.starts_with("An error occurred")
        || result.starts_with("Unknown tool name")
        || result.ends_with("Fix the errors and try again.");
    let reads_so = || {
        first.among(&["failed", "unable", "cannot"]).is_some()
            || result.mentions(FAULTS) && !result.mentions(SUCCESSES)
            || result.mentions(REFUSALS)
    };
    is_marked || is_only_sign && result.size() <= MAX_MESSAGE && reads_so()
}

fn object_is_error(result: Raw<'_>, is_write: bool) -> bool {
    // A read may fetch a record, such as a job or a payment, that holds an error of its own.
    if !result.is_map() || !is_write && (result.size() > 4 || result.has("id")) {
        return false;
    }
    let error = result.get("error").non_empty();
    let statuses: &[_] = if is_write {
        &[
            "error", "failed", "failure", "declined", "denied", "rejected",
        ]
    } else {
        &["error"]
    };
    error.is_some() && error.boolean() != Some(false) && error.integer() != Some(0)
        || result.get("errors").size() > 0 && result.get("data").is_null()
        || result.get("status").among(statuses).is_some()
        || result.any(&["success", "ok"]).boolean() == Some(false)
        || result
            .any(&["exit_code", "exitCode", "returncode"])
            .integer()
            .is_some_and(|code| code != 0)
        || http_error(result.any(&["status_code", "statusCode", "status"])).is_some()
}

fn http_error(code: Raw<'_>) -> Option<i64> {
    code.integer().filter(|code| (400..600).contains(code))
}

/// Whether a result says that the call was not allowed to run.
pub(crate) fn is_refusal(result: Raw<'_>) -> bool {
    let text = result.any(&["error", "reason", "message"]).or(result);
    result.get("type").is("execution-denied")
        || text.size() <= MAX_MESSAGE && text.mentions(REFUSALS)
}

fn error_mentions(call: &Call<'_>, phrases: &[&str]) -> bool {
    let result = call.tool.result;
    let error = result.any(&["error", "error_message", "message"]);
    [
        call.fault.kind,
        call.fault.text,
        error.get("message").or(error).or(result),
    ]
    .iter()
    .any(|it| it.mentions(phrases))
}

fn error_code(call: &Call<'_>) -> Option<i64> {
    http_error(call.fault.kind).or(http_error(call.tool.result.any(&[
        "status_code",
        "statusCode",
        "status",
    ])))
}

/// `None` where the error gives no hint.
pub(crate) fn error_class(call: &Call<'_>) -> Option<ErrorClass> {
    let by_code = error_code(call).map(|code| match code {
        401 | 403 => ErrorClass::Authorization,
        402 | 409 | 412 => ErrorClass::Conflict,
        408 | 429 | 502..=504 => ErrorClass::Transient,
        500.. => ErrorClass::Internal,
        _ => ErrorClass::Validation,
    });
    by_code.or_else(|| {
        CLASSES
            .iter()
            .find(|(_, phrases)| error_mentions(call, phrases))
            .map(|&(class, _)| class)
    })
}

/// Whether a call that failed with this class may have taken effect all the same.
pub(crate) fn may_have_landed(call: &Call<'_>, class: Option<ErrorClass>) -> bool {
    class == Some(ErrorClass::Transient)
        && error_code(call) != Some(429)
        && !error_mentions(call, TURNED_AWAY)
}
