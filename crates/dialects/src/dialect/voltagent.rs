//! VoltAgent, which has one model span for an agent's whole loop.
//!
//! ```text
//! support_agent                 the tokens of the whole loop, without those of sub-agents
//! ├─ llm:streamText             the input of the first model call, and the tokens of the last
//! ├─ tool.execution:get_order   runs while that span is open
//! └─ memory.write               saves the conversation
//! ```

use foldhash::HashMap;
use untaken_model::{Role, SpanId};

use crate::facts::{SpanFacts, Usage};
use crate::raw_values::new_list;
use crate::span_reader::SpanReader;

pub(super) fn read(span: &mut SpanReader<'_>) {
    // The scope's name can be configured, but every span of an agent has these two attributes.
    if !span.attributes.peek("entity.type").is("agent")
        || span.attributes.peek("operation.id").is_null()
    {
        return;
    }

    let span_type = span.attributes.peek("span.type");
    if span_type.is_null() && span.attributes.peek("agent.state").is_some() {
        read_agent(span);
    } else if span_type.is("llm") {
        read_model(span);
    } else if span_type.is("tool") && !span.facts.name.starts_with("tool.search.") {
        read_tool(span);
    } else if span_type.among(&["memory", "tool"]).is_some() {
        // These load and save the conversation, or are a stage of the tool that searches for tools.
        span.suggest_role(Role::Other);
        span.discard(&["input", "output", "conversationId", "userId"]);
    } else {
        return;
    }

    // A sub-agent's spans have its parent as their entity.
    let agent = span.take_any(&["subagent.name", "entity.name"]);
    span.facts.agent.fill(agent);
    let session = span.take("conversation.id");
    span.facts.session.fill(session);
    span.discard(&[
        "entity.id",
        "entity.type",
        "operation.id",
        "span.label",
        "span.type",
    ]);
}

fn read_agent(span: &mut SpanReader<'_>) {
    span.suggest_role(Role::Agent);
    span.facts.input = span.take("input");
    span.facts.reply = span.take("output");
    span.facts.model.name = span.take("ai.model.name");
    span.facts.model.usage = take_usage(span, "usage.");
    // The model's span has only the last ten messages.
    span.input_messages = span.take("agent.messages");
    span.discard(&[
        "agent.instructions",
        "agent.messages.ui",
        "agent.stateSnapshot",
    ]);
}

fn read_model(span: &mut SpanReader<'_>) {
    span.suggest_role(Role::Model);
    span.input_messages = span.take("llm.messages");
    span.facts.model.name = span.take("llm.model");
    span.facts.model.usage = take_usage(span, "llm.usage.");
    span.attributes.remove_prefixed("usage.prompt_context.");
    // A call on the side, such as one for a conversation's title, is not numbered as an attempt.
    span.facts.model.covers_loop = span.take("llm.attempt").is_some();

    // The reply is not sent, so only the reason for stopping can show that no tool was chosen.
    let tool_names = span.take("llm.tools");
    if span.attributes.peek("llm.finish_reason").is("stop") {
        span.tool_definitions = new_list(tool_names.split_at_commas(), span.arena);
    }
}

fn read_tool(span: &mut SpanReader<'_>) {
    span.suggest_role(Role::Tool);
    span.facts.tool.name = span.take("tool.name");
    span.facts.tool.call_id = span.take("tool.call.id").non_empty();
    span.facts.tool.arguments = span.take("input");
    span.facts.tool.result = span.take("output");
    span.take_tool_definition("tool.description", "tool.parameters");
    span.discard(&["error.stack"]);
}

fn take_usage(span: &mut SpanReader<'_>, prefix: &str) -> Usage {
    let mut take_count = |key: &str| span.take_token_count(&[&format!("{prefix}{key}")]);
    Usage {
        input: take_count("prompt_tokens"),
        output: take_count("completion_tokens"),
        cached: take_count("cached_tokens"),
        reasoning: take_count("reasoning_tokens"),
        total: take_count("total_tokens"),
        ..Usage::default()
    }
}

/// What the other spans of an agent say about its loop.
#[derive(Default)]
struct LoopEvidence {
    /// The agent's total, until the loop's last attempt takes it.
    total: Option<Usage>,
    /// The start of the earliest tool call after the span that is being looked at.
    next_tool_start: Option<u64>,
}

/// Gives each loop the tokens of all its model calls, and clears `covers_loop` where the loop made
/// just one call. The spans are in order of their start.
pub(super) fn complete_loops(spans: &mut [SpanFacts<'_>]) {
    if !spans.iter().any(|span| span.model.covers_loop) {
        return;
    }
    let mut evidence_by_agent: HashMap<Option<SpanId>, LoopEvidence> = HashMap::default();
    for span in spans.iter() {
        if span.role == Role::Agent && span.model.usage.has_tokens() {
            evidence_by_agent.entry(Some(span.id)).or_default().total = Some(span.model.usage);
        }
    }

    for span in spans.iter_mut().rev() {
        if span.role == Role::Tool {
            let evidence = evidence_by_agent.entry(span.parent).or_default();
            evidence.next_tool_start = Some(span.start);
        } else if span.model.covers_loop {
            complete_loop(span, evidence_by_agent.entry(span.parent).or_default());
        }
    }
}

fn complete_loop(span: &mut SpanFacts<'_>, evidence: &mut LoopEvidence) {
    let model = &mut span.model;
    let total = evidence.total.take();
    let ran_tool = evidence
        .next_tool_start
        .is_some_and(|start| start <= span.end);
    let made_earlier_calls = total.is_some_and(|total| total.input != model.usage.input);

    model.covers_loop = ran_tool || made_earlier_calls;
    if model.covers_loop {
        // Without the agent's total, the last call's tokens would pass for those of the loop.
        model.usage = total.unwrap_or_default();
        model.offered_tools = &[];
    }
}
