//! The Model Context Protocol. One call leaves a span in each layer of the client and the server.

use untaken_model::Role;

use crate::reading::Reading;

pub(super) fn read(span: &mut Reading<'_>) {
    let method = span.take("mcp.method.name");
    if method.is("tools/call") {
        span.suggest(Role::Tool);
        let name = span
            .step
            .name
            .strip_prefix("MCP send ")
            .or(span.step.name)
            .strip_prefix("tools/call ");
        span.step.tool.name.fill(name);
        span.step.tool.is_mcp = true;
    }
}
