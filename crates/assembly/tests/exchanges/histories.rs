//! Prompts that no single span holds.

use serde_json::{Value, json};
use untaken_conversation::MissingContent;
use untaken_testkit::import::Import;
use untaken_testkit::spans::{Span, chat, span, tool};

use crate::{exchanges, lines};

fn response(number: u64, previous: Option<&str>, input: Value, output: Value) -> Value {
    let instructions = json!({ "role": "system", "content": format!("Rules {number}") });
    chat(
        number,
        json!({
            "gen_ai.response.id": format!("resp_{number}"),
            "gen_ai.request.previous_response_id": previous.unwrap_or_default(),
            "gen_ai.input.messages": [instructions, input],
            "gen_ai.output.messages": [output],
        }),
    )
}

fn says(role: &str, text: &str) -> Value {
    json!({ "role": role, "content": text })
}

#[test]
fn a_request_that_names_an_earlier_response_has_its_history() {
    let call =
        json!({ "type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}" });
    let result = json!({ "type": "function_call_output", "call_id": "c1", "output": "found" });
    let all = exchanges(&[
        response(2, None, says("user", "Look"), call),
        // This span does not say which response it follows, but its result does.
        response(3, None, result, says("assistant", "Found.")),
        response(
            4,
            Some("resp_3"),
            says("user", "Thanks"),
            says("assistant", "Bye."),
        ),
        response(
            5,
            Some("resp_of_another_run"),
            says("user", "And?"),
            says("assistant", "No."),
        ),
    ]);
    let expected = [
        "System: Rules 4",
        "User: Look",
        "Assistant: call c1 look {}",
        "Tool: result c1 \"found\"",
        "Assistant: Found.",
        "User: Thanks",
    ];
    assert_eq!(lines(&all[2].prompt.messages), expected);
    assert_eq!(all[2].missing, []);
    assert_eq!(all[3].missing, [MissingContent::History]);
}

#[test]
fn each_reply_of_a_transcript_saw_all_before_it() {
    let call = json!({ "id": "c1", "function": { "name": "look", "arguments": "{}" } });
    let transcript = json!({
        "model": "small",
        "system": "Be brief.",
        "tools": [{ "type": "function", "function": { "name": "look", "description": "Looks." } }],
        "messages": [
            says("user", "Look"),
            { "role": "assistant", "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "c1", "content": "{\"result\":  1}" },
            says("assistant", "Found."),
            says("user", "Thanks"),
            says("assistant", "Bye."),
        ],
    });
    let all = Import::new()
        .add_content(transcript.to_string())
        .exchanges();
    let expected = [
        "System: Be brief.",
        "User: Look",
        "Assistant: call c1 look {}",
        r#"Tool: result c1 "{\"result\":  1}""#,
        "Assistant: Found.",
        "User: Thanks",
    ];
    for (exchange, count) in all.iter().zip([2, 4, 6]) {
        assert_eq!(lines(&exchange.prompt.messages), expected[..count]);
        assert_eq!(exchange.missing, []);
    }
    assert_eq!(all[2].reply.as_ref().unwrap().text(), "Bye.");
    assert_eq!(
        all[2].prompt.tools.as_ref().unwrap()[0]
            .description
            .as_deref(),
        Some("Looks.")
    );
}

#[test]
fn a_result_that_the_next_one_overwrote_comes_from_its_tools_span() {
    let mut attributes = json!({
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "assistant",
        "llm.input_messages.1.message.role": "user",
        "llm.input_messages.1.message.tool_call_id": "c1",
        "llm.input_messages.1.message.content": "second",
    });
    for index in 0..2 {
        let message = "llm.input_messages.0.message";
        attributes[format!("{message}.contents.{index}.message_content.type")] = "tool_use".into();
        attributes[format!("{message}.tool_calls.{index}.tool_call.id")] =
            format!("c{index}").into();
        attributes[format!("{message}.tool_calls.{index}.tool_call.function.name")] = "look".into();
    }
    let model_call = span(3, 1, "messages.create", attributes);
    assert_eq!(
        exchanges(std::slice::from_ref(&model_call))[0].missing,
        [MissingContent::Messages]
    );

    let first =
        tool(2, "look", json!({}), json!("first")).with(json!({ "gen_ai.tool.call.id": "c0" }));
    let exchange = exchanges(&[first, model_call]).remove(0);
    let expected = [
        "Assistant: call c0 look null | call c1 look null",
        "Tool: result c0 \"first\"",
        "Tool: result c1 \"second\"",
    ];
    assert_eq!(lines(&exchange.prompt.messages), expected);
    assert_eq!(exchange.missing, []);
}

#[test]
fn two_reports_of_one_call_give_one_exchange_with_the_fullest_of_each() {
    let outer = chat(
        2,
        json!({
            "gen_ai.input.messages": [says("system", "Be brief."), says("user", "Look")],
            "gen_ai.tool.definitions": ["look"],
            "gen_ai.request.temperature": "0.5",
        }),
    );
    let inner = span(
        3,
        2,
        "chat",
        json!({
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": [says("user", "Look")],
            "gen_ai.tool.definitions": [{ "name": "look", "parameters": { "type": "object" } }],
            "gen_ai.request.seed": 7,
        }),
    );
    let all = exchanges(&[outer.during(20, 50), inner]);
    assert_eq!(all.len(), 1);
    let prompt = &all[0].prompt;
    assert_eq!(lines(&prompt.messages), ["System: Be brief.", "User: Look"]);
    assert_eq!(
        prompt.tools.as_ref().unwrap()[0].parameters,
        json!({ "type": "object" })
    );
    assert_eq!(
        json!(prompt.parameters),
        json!({ "seed": 7, "temperature": 0.5 })
    );
}

#[test]
fn an_agents_instructions_are_not_those_of_a_call_that_has_its_own() {
    let agent = span(
        2,
        1,
        "agent",
        json!({ "gen_ai.operation.name": "invoke_agent", "gen_ai.system_instructions": "Be brief." }),
    );
    let under_agent = |number, messages: Value| {
        chat(number, json!({ "gen_ai.input.messages": messages }))
            .set("parentSpanId", untaken_testkit::spans::id(2))
    };
    let all = exchanges(&[
        agent.during(20, 90),
        under_agent(3, json!([says("user", "Look")])),
        under_agent(
            4,
            json!([says("system", "Write a title."), says("user", "Look")]),
        ),
    ]);
    assert_eq!(
        lines(&all[0].prompt.messages),
        ["System: Be brief.", "User: Look"]
    );
    assert_eq!(
        lines(&all[1].prompt.messages),
        ["System: Write a title.", "User: Look"]
    );
}

#[test]
fn a_prompt_lists_the_documents_that_are_pasted_into_it() {
    let pasted = "Returns are accepted for 90 days\nafter the parcel has arrived.";
    let documents = json!([
        { "id": "shipping.md", "content": "Parcels leave the warehouse within three working days." },
        { "id": "faq-2019.md", "content": pasted },
    ]);
    let search =
        json!({ "gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": documents });
    let prompt =
        json!({ "gen_ai.input.messages": [says("system", &format!("Context:\n{pasted}"))] });
    let all = exchanges(&[span(2, 1, "search", search), chat(3, prompt)]);
    assert_eq!(
        json!(all[0].documents),
        json!([{ "name": "faq-2019.md", "rank": 2, "text": pasted }])
    );
}
