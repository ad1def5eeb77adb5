//! What LangChain and LangGraph leave in a span, whichever of the three instrumentations made it.

use untaken_model::Role;
use untaken_privacy::Raw;

use crate::reading::Reading;

pub(super) fn read(span: &mut Reading<'_>) {
    if span.step.scope.contains("langchain") {
        // A tool that handles its own error ends as if all were well.
        span.step.tool.hides_failure = true;
        let metadata = span.take("metadata").json(span.arena);
        span.step.user.fill(metadata.get("user_id"));
        span.step
            .session
            .fill(metadata.any(&["session_id", "thread_id"]));
        read_metadata(span, metadata, span.is(Role::Tool));

        if span.is(Role::Tool) && span.step.tool.call_id.is_null() {
            span.step.tool.call_id =
                crate::results::tool_message(span.step.tool.result.json(span.arena))
                    .get("tool_call_id");
        }
    }
    // LangGraph pauses, and hands over to another graph, by raising exceptions.
    let fault = &mut span.step.fault;
    let (kind, text) = (fault.kind, fault.text);
    let raised = |name: &str| kind.ends_with(name) || text.starts_with(name);
    fault.is_interrupt |=
        raised("GraphInterrupt") || raised("NodeInterrupt") || text.starts_with("(Interrupt(");
    fault.is_marked &= !fault.is_interrupt && !raised("ParentCommand");
}

/// The work inside a tool inherits the tool's call id, so it counts on the tool's own span only.
pub(super) fn read_metadata<'a>(span: &mut Reading<'a>, metadata: Raw<'a>, is_tool: bool) {
    let step = &mut span.step;
    step.thread = metadata.get("thread_id").or(step.thread);
    step.agent = metadata.get("lc_agent_name").or(step.agent);
    if is_tool {
        step.tool.call_id.fill(metadata.get("lc_tool_call_id"));
    }
}
