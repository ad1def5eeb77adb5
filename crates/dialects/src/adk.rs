//! Google's Agent Development Kit: its legacy attributes, and the quirks that it keeps under the GenAI ones.

use untaken_model::Role;
use untaken_privacy::Raw;

use crate::reading::Reading;

pub(super) fn read<'a>(span: &mut Reading<'a>) {
    if !span.attributes.has_prefix("gcp.vertex.agent.") {
        return;
    }
    let arena = span.arena;
    let adk = span.attributes.take_tree("gcp.vertex.agent.", arena);
    // With content switched off, each of these is an empty object.
    let content = |key| -> Raw<'a> { adk.get(key).json(arena).non_empty() };
    span.step.session.fill(adk.get("session_id"));

    if span.is(Role::Tool) {
        let tool = &mut span.step.tool;
        if tool.name.is("(merged tools)") {
            // It stands for several parallel calls, each of which has a span of its own.
            span.role = Some(Role::Other);
            return;
        }
        tool.hides_failure = true;
        tool.result.fill(content("tool_response"));
        tool.arguments.fill(if tool.result.is_some() {
            adk.get("tool_call_args")
        } else {
            content("tool_call_args")
        });
    } else if adk.has("llm_request") {
        span.suggest(Role::Model);
        let request = content("llm_request");
        span.input.fill(request.get("contents"));
        span.offers.fill(request.get("config").get("tools"));
        span.output.fill(content("llm_response").get("content"));
    }
}
