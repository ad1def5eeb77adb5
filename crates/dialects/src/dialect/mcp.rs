//! The Model Context Protocol. One tool call leaves a span in each layer of the client and of the
//! server.
//!
//! This is the shortest dialect, so it is the one to copy. `lib.rs` says how to add the copy.

use untaken_model::Role;

use crate::span_reader::SpanReader;

pub(super) fn read(span: &mut SpanReader<'_>) {
    // Every dialect is called for every span, so first recognise the span or return. Taking an
    // attribute also marks it as understood.
    let method = span.take("mcp.method.name");
    if method.is_null() {
        return;
    }
    if method.is("resources/read") {
        span.suggest_role(Role::Observation);
        span.facts.tool.name.fill(method);
        span.facts.tool.is_mcp = true;
    }
    if !method.is("tools/call") {
        span.suggest_role(Role::Other);
        return;
    }

    // Say what kind of span this is. A role that an earlier dialect suggested is kept.
    span.suggest_role(Role::Tool);

    // Record the facts. An absent value is null, and `fill` sets only a fact that is still null.
    let span_name = span.facts.name;
    let request_name = span_name.strip_prefix("MCP send ").or(span_name);
    let tool_name = request_name.strip_prefix("tools/call ");
    span.facts.tool.name.fill(tool_name);
    span.facts.tool.is_mcp = true;
}
