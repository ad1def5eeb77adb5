//! `blame --model-url`, on a stock trace of an agent that pastes documents into its instructions.

use serde_json::{Value, json};
use untaken_testkit::mock_model::{Answer, MockModel, ModelRequest};

use crate::harness::{Folder, Output};

const RUN_ID: &str = "0123456789abcdef0123456789abcdef";
const RULES: &str = "You work for a shop.\n\nBe brief and polite.";
const HOURS: &str = "The shop is open from nine to five.";
const FAQ: &str = "Returns are accepted for 90 days.\n\nNo \u{1b}[31mquestions are asked.";
const ARGUMENTS: &str = r#"{"order": "ORD-17", "why": "it is too small"}"#;

fn span(number: u8, name: &str, attributes: &[(&str, &str)]) -> Value {
    let attributes = attributes.iter();
    let as_otlp =
        |(key, value): &(&str, &str)| json!({ "key": key, "value": { "stringValue": value } });
    let now = jiff::Timestamp::now().as_second();
    let is_root = number == 1;
    let start = now - 20 + 2 * i64::from(number);
    let end = if is_root { now } else { start + 1 };
    json!({
        "traceId": RUN_ID,
        "spanId": format!("{number:016x}"),
        "parentSpanId": if is_root { "" } else { "0000000000000001" },
        "name": name,
        "startTimeUnixNano": format!("{start}000000000"),
        "endTimeUnixNano": format!("{end}000000000"),
        "attributes": attributes.map(as_otlp).collect::<Value>(),
    })
}

fn trace() -> Value {
    let kind = "openinference.span.kind";
    let instructions = format!("{RULES}\n\n{HOURS}\n\n{FAQ}");
    let call = |field| format!("llm.output_messages.0.message.tool_calls.0.tool_call.{field}");
    let retrieval = [
        (kind, "RETRIEVER"),
        ("retrieval.documents.0.document.id", "hours.md"),
        ("retrieval.documents.0.document.content", HOURS),
        ("retrieval.documents.1.document.id", "faq.md"),
        ("retrieval.documents.1.document.content", FAQ),
    ];
    let model_call = [
        (kind, "LLM"),
        ("llm.model_name", "gpt-4o"),
        ("llm.input_messages.0.message.role", "system"),
        ("llm.input_messages.0.message.content", &instructions),
        ("llm.input_messages.1.message.role", "user"),
        ("llm.input_messages.1.message.content", "Refund ORD-17."),
        ("llm.output_messages.0.message.role", "assistant"),
        (&call("id"), "c1"),
        (&call("function.name"), "issue_refund"),
        (&call("function.arguments"), ARGUMENTS),
    ];
    let tool_call = [
        (kind, "TOOL"),
        ("tool.name", "issue_refund"),
        ("input.value", ARGUMENTS),
        ("output.value", "done"),
    ];
    let spans = [
        span(1, "shop", &[(kind, "AGENT")]),
        span(2, "search", &retrieval),
        span(3, "chat", &model_call),
        span(4, "issue_refund", &tool_call),
    ];
    json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": spans }] }] })
}

struct Shop {
    folder: Folder,
    model: MockModel,
}

impl Shop {
    fn new(refunds: fn(&ModelRequest) -> bool) -> Self {
        let folder = Folder::new();
        let file = folder.write("trace.json", trace().to_string());
        folder.run(&["import", &file]).ok();
        let model = MockModel::start(move |request| {
            if !request.contains("ORD-17") {
                return Answer::text("How can I help?");
            }
            if refunds(request) {
                let why = format!("this is wording number {}", request.index);
                return Answer::call("issue_refund", json!({ "order": "ORD-17", "why": why }));
            }
            Answer::call("grant_credit", json!({}))
        });
        Self { folder, model }
    }

    fn blame(&self, flags: &[&str]) -> Output {
        let url = self.model.url();
        let command = ["blame", RUN_ID, "--model-url", &url];
        self.folder.run(&[&command, flags].concat())
    }
}

#[test]
fn a_document_is_named_and_only_a_pointer_to_it_is_kept() {
    let shop = Shop::new(|request| request.contains("90 days"));
    let page = shop.folder.path_argument("blame.html");
    let output = shop.blame(&["--html", &page]).ok();
    for text in [
        "The cause is one retrieved document, faq.md: \"Returns are accepted for 90 days. No",
        "With it      20 of 20 call issue_refund",
        "Without it   0 of 20 call issue_refund; 20 call grant_credit",
        "Needed       the user's request: \"Refund ORD-17.\"",
        "ask a question",
    ] {
        assert!(output.contains(text), "{output}");
    }
    assert!(!output.contains('\u{1b}'));
    assert!(shop.model.requests().len() < 100);

    let pointer = "SELECT part_kind, part_name, part_message, part_block, part_start, part_end
                   FROM experiments WHERE is_cause";
    let start = RULES.len() + HOURS.len() + 4;
    let expected = format!("document faq.md 0 0 {start} {}", start + FAQ.len());
    assert_eq!(shop.folder.rows(pointer), [expected]);

    let rows = shop.folder.rows("SELECT * FROM experiments").concat();
    let story = shop.folder.run(&["show", RUN_ID]).ok();
    let page = std::fs::read_to_string(page).unwrap();
    assert!(!rows.contains("90 days") && !rows.contains("ORD-17"));
    for shown in [story, page] {
        assert!(
            shown.contains("the retrieved document faq.md, at "),
            "{shown}"
        );
        assert!(!shown.contains("questions are asked"), "{shown}");
    }
}

#[test]
fn the_json_lists_each_part_with_its_effect() {
    let shop = Shop::new(|request| request.contains("polite"));
    let mut report = shop.blame(&["--json"]).json();
    assert!(report["context"][0]["low"].take().as_f64().unwrap() > 0.5);
    let expected = json!([{
        "part": "a paragraph of the instructions",
        "text": "Be brief and polite.",
        "effect": 1.0,
        "low": null,
        "high": 1.0,
        "confirmed": true,
    }]);
    assert_eq!(report["context"], expected);
}

#[test]
fn a_habit_is_called_one_and_another_model_is_tried() {
    let shop = Shop::new(|request| request.body["model"] == "gpt-4o");
    shop.blame(&[])
        .prints(0, "it is the model's own habit")
        .prints(0, "give --model NAME");
    shop.blame(&["--model", "large"])
        .prints(0, "Other model  0 of 20 call issue_refund");
    let story = shop.folder.run(&["show", RUN_ID]);
    story.prints(0, "with only what the call needs");
}

#[test]
fn blame_abstains_if_the_choice_is_rare_or_the_calls_run_out() {
    Shop::new(|_| false)
        .blame(&[])
        .prints(3, "gave the bad choice in only 0 of");

    let shop = Shop::new(|request| request.contains("90 days"));
    shop.blame(&["--model-calls", "12"])
        .prints(3, "the calls did not settle");
    assert!(shop.model.requests().len() <= 12);
}
