//! The Vercel AI SDK up to version 6. Version 7 follows the GenAI conventions.

use untaken_model::Role;
use untaken_privacy::Raw;

use crate::facts::Usage;
use crate::raw_values::new_map;
use crate::span_reader::SpanReader;

// Each app chooses the names of its metadata. These are the common names.
const SESSION_KEYS: &[&str] = &[
    "ai.telemetry.metadata.sessionId",
    "ai.telemetry.metadata.session_id",
    "ai.telemetry.metadata.conversationId",
    "ai.telemetry.metadata.conversation_id",
    "ai.telemetry.metadata.threadId",
    "ai.telemetry.metadata.chatId",
];
const USER_KEYS: &[&str] = &[
    "ai.telemetry.metadata.userId",
    "ai.telemetry.metadata.user_id",
];

pub(super) fn read(span: &mut SpanReader<'_>) {
    let operation = span.take("ai.operationId");
    if operation.is_null() {
        return;
    }
    span.suggest_role(role_of_operation(operation));
    span.facts.session = take_first_non_null(span, SESSION_KEYS);
    span.facts.user = take_first_non_null(span, USER_KEYS);
    span.facts.agent = span.take("ai.telemetry.functionId");
    span.facts.input = span.take("ai.prompt");
    read_tool_call(span);
    read_model_call(span);
}

fn role_of_operation(operation: Raw<'_>) -> Role {
    if operation.is("ai.toolCall") {
        Role::Tool
    } else if operation.ends_with(".doGenerate") || operation.ends_with(".doStream") {
        Role::Model
    } else if operation.starts_with("ai.generate") || operation.starts_with("ai.stream") {
        Role::Agent
    } else {
        Role::Other
    }
}

fn read_tool_call(span: &mut SpanReader<'_>) {
    span.facts.tool.name = span.take("ai.toolCall.name");
    span.facts.tool.call_id = span.take("ai.toolCall.id");
    span.facts.tool.arguments = span.take_any(&["ai.toolCall.args", "ai.toolCall.input"]);
    span.facts.tool.result =
        take_first_non_null(span, &["ai.toolCall.result", "ai.toolCall.output"]);
}

fn read_model_call(span: &mut SpanReader<'_>) {
    span.facts.model.name = span.take("ai.model.id");
    span.facts.model.usage = Usage {
        input: span.take_token_count(&["ai.usage.inputTokens", "ai.usage.promptTokens"]),
        output: span.take_token_count(&["ai.usage.outputTokens", "ai.usage.completionTokens"]),
        cached: span.take_token_count(&[
            "ai.usage.inputTokenDetails.cacheReadTokens",
            "ai.usage.cachedInputTokens",
        ]),
        reasoning: span.take_token_count(&[
            "ai.usage.outputTokenDetails.reasoningTokens",
            "ai.usage.reasoningTokens",
        ]),
        cost: None,
    };
    span.input_messages = span.take("ai.prompt.messages");
    span.tool_definitions = span.take("ai.prompt.tools");

    let text = span.take("ai.response.text");
    let tool_calls = span.take("ai.response.toolCalls").json(span.arena);
    if text.is_some() || tool_calls.is_some() {
        span.output_messages = new_map([("content", text), ("tool_calls", tool_calls)], span.arena);
    }
}

/// Like [`SpanReader::take_any`], except that an empty value counts as a value.
fn take_first_non_null<'a>(span: &mut SpanReader<'a>, keys: &[&str]) -> Raw<'a> {
    let mut first_value = Raw::NULL;
    for key in keys {
        first_value.fill(span.take(key));
    }
    first_value
}
