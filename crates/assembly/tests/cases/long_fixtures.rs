//! A fixture grows in step with its conversation, and loses nothing by it.

use serde_json::{Value, json};
use untaken_assembly::fixture::{Disclosure, Fixture, StepRequest, restore_repeats};
use untaken_testkit::import::{Import, repository};
use untaken_testkit::spans::{Span, agent, chat, event, own_run, span};

fn says(role: &str, text: &str) -> Value {
    json!({ "role": role, "parts": [{ "type": "text", "content": text }] })
}

fn question(turn: u64) -> String {
    let padding = "and where is it now? ".repeat(50);
    format!("this is ann{turn}@example.com, {padding}")
}

/// The history up to and including the user's message of this turn.
fn history(turn: u64) -> Vec<Value> {
    let mut messages = Vec::new();
    for earlier in 0..=turn {
        messages.push(says("user", &question(earlier)));
        messages.push(says("assistant", "on its way"));
    }
    messages.pop();
    messages
}

fn stock_conversation(turns: u64, disclosure: Disclosure) -> Fixture {
    let mut import = Import::new();
    for turn in 0..turns {
        let call = json!({
            "gen_ai.input.messages": history(turn),
            "gen_ai.output.messages": [says("assistant", "on its way")],
        });
        import.add_spans(&[agent().in_run(turn + 1), chat(2, call).in_run(turn + 1)]);
    }
    import.fixture(disclosure)
}

fn sdk_conversation(turns: u64, disclosure: Disclosure) -> Fixture {
    let mut import = Import::new();
    for turn in 0..turns {
        let start = json!({
            "untaken.input": json!(question(turn)).to_string(),
            "untaken.state": { "chat/log": history(turn) },
        });
        let prompt = json!({ "gen_ai.input.messages": history(turn) });
        let run = own_run(json!({})).set("events", event("untaken.payload", start));
        let call = chat(2, json!({ "untaken.site": "shop/chat#1" }));
        let call = call.set("events", event("untaken.payload", prompt));
        let spans = [run.in_run(turn + 1), call.in_run(turn + 1)];
        let scope = json!({ "scope": { "name": "untaken" }, "spans": spans });
        import.add_content(json!({ "resourceSpans": [{ "scopeSpans": [scope] }] }).to_string());
    }
    import.fixture(disclosure)
}

#[test]
fn a_conversation_that_repeats_its_history_has_a_fixture_of_linear_size() {
    for conversation in [stock_conversation, sdk_conversation] {
        let size = |turns| {
            let fixture = conversation(turns, Disclosure::Disguised);
            serde_json::to_string(&fixture).unwrap().len()
        };
        let [short, medium, long] = [12, 24, 36].map(size);
        assert!(
            long - medium < (medium - short) * 102 / 100,
            "{short} {medium} {long}"
        );
    }
}

#[test]
fn a_short_conversation_keeps_the_first_format() {
    assert_eq!(stock_conversation(4, Disclosure::AsSent).untaken_fixture, 1);
    assert_eq!(
        stock_conversation(12, Disclosure::AsSent).untaken_fixture,
        2
    );
}

#[test]
fn each_turn_gets_back_what_it_left_out() {
    let questions: Vec<String> = (0..12).map(question).collect();

    let mut stock = stock_conversation(12, Disclosure::AsSent);
    restore_repeats(&mut stock.turns).unwrap();
    let messages = questions.iter().map(|text| says("user", text));
    assert_eq!(stock.turns[11].messages, Vec::from_iter(messages));

    let mut recorded = sdk_conversation(12, Disclosure::AsSent);
    assert_eq!(
        json!(recorded.turns[11].shares),
        json!({ "/state/chat~1log": 21 })
    );
    restore_repeats(&mut recorded.turns).unwrap();
    let turn = &recorded.turns[11];
    assert_eq!(turn.state, json!({ "chat/log": history(11) }));
    let StepRequest::Model(request) = &turn.steps[0].asked else {
        panic!("{turn:?}");
    };
    assert_eq!(request.prompts, Some(questions));
    assert_eq!(request.shares, None);
}

#[test]
fn every_look_alike_of_a_long_conversation_is_listed() {
    let fixture = stock_conversation(12, Disclosure::Disguised);
    assert!(!serde_json::to_string(&fixture).unwrap().contains("ann"));

    let turns = fixture.turns.iter();
    let listed: Vec<&String> = turns
        .flat_map(|turn| turn.look_alikes.iter().flatten())
        .collect();
    for turn in &fixture.turns {
        for message in &turn.messages {
            let text = message["parts"][0]["content"].as_str().unwrap();
            let address = text.split([' ', ',']).nth(2).unwrap();
            assert!(listed.iter().any(|known| *known == address), "{address}");
        }
    }
}

#[test]
fn a_turn_that_refers_to_a_removed_turn_is_refused() {
    for conversation in [stock_conversation, sdk_conversation] {
        let mut fixture = conversation(12, Disclosure::AsSent);
        fixture.turns.remove(10);
        assert_eq!(restore_repeats(&mut fixture.turns).unwrap_err().turn, 10);
    }
}

#[test]
fn the_second_format_of_fixture_still_opens() {
    let text = std::fs::read(repository("tests/golden/v2/fixture.json")).unwrap();
    let mut fixture = Fixture::parse(str::from_utf8(&text).unwrap()).unwrap();
    restore_repeats(&mut fixture.turns).unwrap();
    let turn = &fixture.turns[1];
    assert_eq!(turn.state, json!({ "log": ["Hello", "Bye"] }));
    let asked = json!(turn.steps[0].asked);
    assert_eq!(asked["model"]["prompts"], json!(["Hello", "Bye"]));
}

/// Each call continues the response before it. Some have instructions of their own, in a message or
/// beside the messages, and some of those quote a document.
fn chain_of_responses(calls: u64) -> Import {
    const POLICY: &str = "Returns are accepted for ninety days, with no questions asked at all.";
    let documents = json!({
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.content": POLICY,
    });
    let mut spans = vec![agent(), span(2, 1, "search", documents)];
    for number in 3..3 + calls {
        let mut input = vec![says("user", &format!("Question {number}"))];
        let mut call = json!({
            "gen_ai.response.id": format!("resp_{number}"),
            "gen_ai.output.messages": [says("assistant", &format!("Answer {number}"))],
        });
        if number > 3 {
            call["gen_ai.request.previous_response_id"] = format!("resp_{}", number - 1).into();
        }
        match number % 7 {
            0 => input.insert(0, says("system", POLICY)),
            2 => input.insert(0, says("system", &format!("Rules {number}"))),
            3 => call["gen_ai.system_instructions"] = "Be brief.".into(),
            _ => {}
        }
        if number == 25 {
            input.push(says("system", "Be brief."));
        }
        call["gen_ai.input.messages"] = input.into();
        spans.push(chat(number, call));
    }
    let mut import = Import::new();
    import.add_spans(&spans);
    import
}

#[test]
fn a_chain_of_responses_has_the_prompts_that_each_call_has_by_itself() {
    let import = chain_of_responses(40);
    let prompts = import.fixture(Disclosure::AsSent).prompts;
    let exchanges = import.exchanges();
    assert!(
        exchanges
            .iter()
            .any(|exchange| !exchange.documents.is_empty())
    );
    assert_eq!(exchanges[39].prompt.messages.len(), 81);
    for (index, exchange) in exchanges.into_iter().enumerate() {
        assert_eq!(prompts.exchange(index), Some(exchange), "call {index}");
    }
}
