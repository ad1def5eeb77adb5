//! Judges an endpoint's error: whether to try again, to give up on the call, or to give up on all.

use serde_json::Value;
use ureq::http::{Response, StatusCode};

use crate::error::{CallError, ProviderMessage};

/// Some providers report these with 400 or 429, which otherwise concern one call alone.
const FATAL_CODES: &[&str] = &[
    "billing_hard_limit_reached",
    "insufficient_quota",
    "invalid_api_key",
    "model_not_found",
];

/// The same, for the providers that give no code.
const FATAL_PHRASES: &[&str] = &[
    "api key not valid",
    "credit balance",
    "incorrect api key",
    "invalid api key",
    "invalid model",
    "model does not exist",
    "model not found",
    "not a valid model",
    "unknown model",
    "valid api key",
];

/// Returns `None` unless the response is an error. `body` is null if it is not JSON.
pub(super) fn find_error(
    response: &Response<Vec<u8>>,
    body: &Value,
    key: Option<&str>,
) -> Option<CallError> {
    // Google wraps its errors in a list.
    let body = body.get(0).unwrap_or(body);
    let error = &body["error"];
    let mut status = response.status();
    if status.is_success() {
        if !error.is_object() && !error.is_string() {
            return None;
        }
        // A gateway that has begun its answer reports the provider's status in the body.
        status = status_in_body(error).unwrap_or(StatusCode::BAD_GATEWAY);
    }

    let text = message_text(response, body)
        .or(status.canonical_reason())
        .unwrap_or_default();
    let message = ProviderMessage::new(text, key);
    let status = status.as_u16();
    let has_fatal_code = ["code", "type"]
        .iter()
        .any(|field| FATAL_CODES.iter().any(|code| error[field] == *code));
    let lower_case = text.to_lowercase();
    let has_fatal_phrase = status == 400
        && FATAL_PHRASES
            .iter()
            .any(|phrase| lower_case.contains(phrase));
    let forbids_retry = response
        .headers()
        .get("x-should-retry")
        .is_some_and(|value| value == "false");

    Some(match status {
        300..=399 => CallError::Redirected { status },
        401..=405 | 407 | 410 | 501 => CallError::Denied { status, message },
        _ if has_fatal_code || has_fatal_phrase => CallError::Denied { status, message },
        408 | 409 | 429 | 500.. if !forbids_retry => CallError::Unavailable { status, message },
        _ => CallError::Rejected { status, message },
    })
}

fn status_in_body(error: &Value) -> Option<StatusCode> {
    let code = u16::try_from(error["code"].as_u64()?).ok()?;
    StatusCode::from_u16(code)
        .ok()
        .filter(|status| status.as_u16() >= 400)
}

/// A page of HTML, such as a proxy's, is left out.
fn message_text<'r>(response: &'r Response<Vec<u8>>, body: &'r Value) -> Option<&'r str> {
    let candidates = [
        &body["error"]["message"],
        &body["error"],
        &body["message"],
        &body["detail"],
    ];
    if let Some(message) = candidates.into_iter().find_map(Value::as_str) {
        return Some(message);
    }
    let text = str::from_utf8(response.body()).ok()?.trim();
    (!text.is_empty() && !text.starts_with('<')).then_some(text)
}
