//! Takes a tool's arguments and result out of the envelopes that frameworks put them in.

use bumpalo::Bump;
use untaken_privacy::Raw;

use crate::attributes::list;

/// No framework wraps a result more often than this.
const MAX_ENVELOPES: usize = 6;

/// Python decorators record `args` and `kwargs`, and OpenLLMetry's LangChain handler all that it was called with.
pub(super) fn call_arguments<'a>(recorded: Raw<'a>, arena: &'a Bump) -> Raw<'a> {
    let call = recorded.json(arena);
    if call.has("input_str") {
        call.get("inputs").or(call.get("input_str"))
    } else if call.get("args").is_list() && call.get("kwargs").is_map() {
        match call.get("args").items() {
            [] => call.get("kwargs"),
            &[only] if only.is_map() && call.get("kwargs").size() == 0 => only,
            positional => list(
                positional
                    .iter()
                    .copied()
                    .chain(call.get("kwargs").non_empty().some()),
                arena,
            ),
        }
    } else {
        call
    }
}

/// LangChain's `ToolMessage`, in any of the three ways that it is serialised; null for anything else.
pub(super) fn tool_message(value: Raw<'_>) -> Raw<'_> {
    let value = if value.has("kwargs") {
        value.get("output").or(value)
    } else {
        value
    };
    let forms = [value.get("data"), value.get("kwargs"), value];
    forms
        .into_iter()
        .find(|it| it.has("tool_call_id") && it.has("content"))
        .unwrap_or_default()
}

/// The value that the tool returned, and whether an envelope marks it as an error.
pub(super) fn unwrap<'a>(mut value: Raw<'a>, arena: &'a Bump) -> (Raw<'a>, bool) {
    let mut is_error = false;
    for _ in 0..MAX_ENVELOPES {
        value = value.json(arena);
        let Some((inner, is_marked)) = open(value) else {
            break;
        };
        // A tool that returned nothing did return.
        value = inner.or("".into());
        is_error |= is_marked;
    }
    (value, is_error)
}

fn open(value: Raw<'_>) -> Option<(Raw<'_>, bool)> {
    if let &[block] = value.items() {
        let block = block.get("message_content").or(block);
        let is_block = block.size() == 1
            || block
                .get("type")
                .among(&["text", "input_text", "output_text"])
                .is_some();
        return is_block
            .then(|| block.any(&["text", "json", "content"]))
            .and_then(Raw::some)
            .map(|it| (it, false));
    }
    if !value.is_map() {
        return None;
    }
    let kind = value
        .get("type")
        .among(&["text", "json", "content", "error-text", "error-json"]);
    if let Some(message) = tool_message(value).some() {
        Some((message.get("content"), message.get("status").is("error")))
    } else if value.has("output") && value.has("kwargs") {
        Some((value.get("output"), false))
    } else if let Some(kind) = kind.filter(|_| value.has("value") && value.size() == 2) {
        Some((value.get("value"), kind.starts_with("error")))
    } else if value.get("content").is_list()
        && value.size() <= 4
        && (value.has("isError") || value.size() == 1)
    {
        Some((
            value.get("structuredContent").or(value.get("content")),
            value.get("isError").boolean() == Some(true),
        ))
    } else {
        // ADK wraps whatever is not an object.
        (value.size() == 1 && value.has("result")).then(|| (value.get("result"), false))
    }
}
