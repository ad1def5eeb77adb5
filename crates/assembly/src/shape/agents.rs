//! Marks the calls that are hand-offs or sub-agents, which frameworks report as ordinary tools.
//!
//! A hand-off passes the conversation to another agent. A sub-agent runs inside the call, and its
//! answer is the call's result.

use std::cell::LazyCell;

use foldhash::HashSet;
use untaken_dialects::{SpanFacts, conventions};
use untaken_model::{ActionKind, Role};

use super::calls::Call;
use super::tree::Tree;
use super::turns::ModelTurn;

pub(super) fn mark_handoffs_and_sub_agents<'a>(
    calls: &mut [Call<'a>],
    spans: &[SpanFacts<'a>],
    tree: &Tree<'a>,
    turns: &[ModelTurn<'a>],
) {
    let agent_hosts = tool_spans_that_run_an_agent(spans, tree, turns);
    // Few runs need this set, so it is built on first use.
    let agent_names: LazyCell<HashSet<_>, _> =
        LazyCell::new(|| tree.nodes.iter().map(|node| node.agent).collect());

    for call in calls {
        // The name alone is not enough: `transfer_to_savings` is an ordinary tool.
        let target = conventions::handoff_target(call.tool.name);
        let transfers_to_agent = target.is_some()
            && (conventions::is_generic_handoff_tool(call.tool.name)
                || conventions::is_handoff_result(call.tool.result)
                || agent_names.contains(&target));

        if call.tool.is_handoff || transfers_to_agent {
            call.kind = ActionKind::Handoff;
        } else if call.tool.is_sub_agent
            || call.span_indexes().any(|span| agent_hosts.contains(&span))
        {
            call.kind = ActionKind::SubAgent;
        }
    }
}

/// The tool spans that contain an agent's span, or a model call that is offered tools.
fn tool_spans_that_run_an_agent(
    spans: &[SpanFacts<'_>],
    tree: &Tree<'_>,
    turns: &[ModelTurn<'_>],
) -> HashSet<usize> {
    let mut tool_spans = HashSet::default();
    for (span, node) in spans.iter().zip(&tree.nodes) {
        if span.role == Role::Agent
            && let Some(tool_span) = node.enclosing_tool
        {
            tool_spans.insert(tool_span);
        }
    }
    for turn in turns {
        if !turn.model.offered_tools.is_empty()
            && let Some(tool_span) = tree.nodes[turn.span_index].enclosing_tool
        {
            tool_spans.insert(tool_span);
        }
    }
    tool_spans
}
