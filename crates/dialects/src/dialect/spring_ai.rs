//! The one quirk of Spring AI that `spring_ai.toml` cannot describe.

use foldhash::HashMap;
use untaken_model::{Role, SpanId};

use crate::facts::{SpanFacts, Usage};

/// The latest model call of one loop of model calls and tools.
#[derive(Clone, Copy)]
struct LatestCall {
    reported: Usage,
    own_input: Option<i64>,
    is_followed_by_tool: bool,
}

/// In version 1, a model runs its tools itself, and each call after a tool reports the tokens of
/// the whole loop so far. This leaves each call with its own.
pub(super) fn subtract_earlier_tokens(spans: &mut [SpanFacts<'_>]) {
    if !spans.iter().any(is_version_1_tool) {
        return;
    }
    let mut latest_by_parent: HashMap<Option<SpanId>, LatestCall> = HashMap::default();
    for span in spans {
        let latest = latest_by_parent.get_mut(&span.parent);
        if span.role == Role::Model {
            let reported = span.model.usage;
            if let Some(own) = latest.and_then(|latest| own_usage(reported, latest)) {
                span.model.usage = own;
            }
            let call = LatestCall {
                reported,
                own_input: span.model.usage.input,
                is_followed_by_tool: false,
            };
            latest_by_parent.insert(span.parent, call);
        } else if let Some(latest) = latest {
            latest.is_followed_by_tool |= is_version_1_tool(span);
        }
    }
}

fn is_version_1_tool(span: &SpanFacts<'_>) -> bool {
    span.role == Role::Tool
        && span.name.starts_with("tool_call ")
        && span.scope.starts_with("org.springframework")
}

/// Returns `None` unless the counts can be running totals: each call writes something, and is given
/// more than the call before it.
fn own_usage(reported: Usage, latest: &LatestCall) -> Option<Usage> {
    let input = reported.input? - latest.reported.input?;
    let output = reported.output? - latest.reported.output?;
    if !latest.is_followed_by_tool || output <= 0 || input <= latest.own_input? {
        return None;
    }
    Some(Usage {
        input: Some(input),
        output: Some(output),
        total: None,
        ..reported
    })
}
