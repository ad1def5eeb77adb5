//! The Vercel AI SDK up to version 6. Version 7 uses the GenAI conventions.

use untaken_model::Role;
use untaken_privacy::Raw;

use crate::Usage;
use crate::attributes::object;
use crate::reading::Reading;

pub(super) fn read(span: &mut Reading<'_>) {
    let operation = span.take("ai.operationId");
    if operation.is_null() {
        return;
    }
    let arena = span.arena;
    span.suggest(if operation.is("ai.toolCall") {
        Role::Tool
    } else if operation.ends_with(".doGenerate") || operation.ends_with(".doStream") {
        Role::Model
    } else if operation.starts_with("ai.generate") || operation.starts_with("ai.stream") {
        Role::Agent
    } else {
        Role::Other
    });
    // The app chooses these names.
    const SESSIONS: [&str; 6] = [
        "sessionId",
        "session_id",
        "conversationId",
        "conversation_id",
        "threadId",
        "chatId",
    ];
    let mut metadata = |names: &[&str]| {
        names.iter().fold(Raw::NULL, |found, name| {
            found.or(span.take(&format!("ai.telemetry.metadata.{name}")))
        })
    };
    let (session, user) = (metadata(&SESSIONS), metadata(&["userId", "user_id"]));
    (span.step.session, span.step.user) = (session, user);
    span.step.agent = span.take("ai.telemetry.functionId");
    span.step.input = span.take("ai.prompt");

    span.step.tool.name = span.take("ai.toolCall.name");
    span.step.tool.call_id = span.take("ai.toolCall.id");
    span.step.tool.arguments = span.take_any(&["ai.toolCall.args", "ai.toolCall.input"]);
    span.step.tool.result = span
        .take("ai.toolCall.result")
        .or(span.take("ai.toolCall.output"));

    span.step.model.name = span.take("ai.model.id");
    span.step.model.usage = Usage {
        input: span.count(&["ai.usage.inputTokens", "ai.usage.promptTokens"]),
        output: span.count(&["ai.usage.outputTokens", "ai.usage.completionTokens"]),
        cached: span.count(&[
            "ai.usage.inputTokenDetails.cacheReadTokens",
            "ai.usage.cachedInputTokens",
        ]),
        reasoning: span.count(&[
            "ai.usage.outputTokenDetails.reasoningTokens",
            "ai.usage.reasoningTokens",
        ]),
        cost: None,
    };
    span.input = span.take("ai.prompt.messages");
    span.offers = span.take("ai.prompt.tools");
    let (text, calls) = (
        span.take("ai.response.text"),
        span.take("ai.response.toolCalls").json(arena),
    );
    if text.or(calls).is_some() {
        span.output = object([("content", text), ("tool_calls", calls)], arena);
    }
}
