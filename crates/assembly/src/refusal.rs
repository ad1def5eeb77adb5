//! Recognises a tool result that says that the call was not allowed to run.

use untaken_dialects::conventions;
use untaken_privacy::Raw;

/// The longest text, in bytes, that is taken for a message about the call itself. A longer text
/// that mentions a refusal or a timeout is probably a document that the tool returned.
pub(crate) const MAX_MESSAGE_BYTES: usize = 300;

pub(crate) fn is_refusal(result: Raw<'_>) -> bool {
    if conventions::is_execution_denied(result) {
        return true;
    }
    let message = result.any(&["error", "reason", "message"]).or(result);
    message.size() <= MAX_MESSAGE_BYTES
        && message.contains_any_near_start(conventions::REFUSAL_PHRASES)
}
