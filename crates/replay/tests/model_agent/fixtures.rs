//! The prompts in a fixture.

use serde_json::{Value, json};
use untaken_assembly::fixture::{Disclosure, Fixture};
use untaken_replay::model_agent::ModelAgent;
use untaken_replay::{Interventions, OutcomeJudge, ReplayOptions, RolloutRunner, compare};
use untaken_testkit::captures::{Capture, items, text};
use untaken_testkit::import::{Import, repository};

use crate::harness::{Bench, calls, clerk, fixture_of, refund_spans, returns, says, transcript};

#[test]
fn the_prompts_grow_no_faster_than_the_conversation() {
    let size = |turns: usize| {
        let mut messages = vec![says("system", &"Be brief. ".repeat(100))];
        for turn in 0..turns {
            messages.push(says("user", "Again, please."));
            messages.push(calls("get_order", json!({ "order": turn })));
            messages.push(returns("get_order", "delivered"));
            messages.push(says("assistant", "Here it is."));
        }
        json!(transcript(&messages).prompts).to_string().len()
    };
    assert!(size(100) < size(25) * 9 / 2);
}

#[test]
fn a_disguised_fixture_has_the_same_look_alike_in_its_prompts_and_its_steps() {
    let messages = [
        says("user", "I am dana.whitfield@example.com."),
        calls(
            "find_customer",
            json!({ "email": "dana.whitfield@example.com" }),
        ),
        returns("find_customer", "{\"name\": \"Dana Whitfield\"}"),
        says("assistant", "Hello, Dana Whitfield."),
    ];
    let fixture = Import::new()
        .add_content(json!({ "messages": messages }).to_string())
        .fixture(Disclosure::Disguised);
    let file = json!(fixture);
    assert!(!file.to_string().to_lowercase().contains("whitfield"));
    let email = &file["turns"][0]["steps"][1]["asked"]["tool"]["arguments"]["email"];
    let prompt = fixture.prompts.exchange(0).unwrap().prompt;
    assert!(
        prompt
            .texts()
            .any(|text| text.contains(email.as_str().unwrap()))
    );
}

#[test]
fn a_prompt_that_refers_to_nothing_is_refused() {
    for (field, value) in [
        ("adds", json!([99])),
        ("tools", json!(7)),
        ("shares", json!({ "call": 1, "count": 1 })),
        ("shares", json!({ "call": 0, "count": 99 })),
    ] {
        let mut file: Value = json!(fixture_of(&refund_spans()));
        file["prompts"]["calls"][1][field] = value;
        let error = Fixture::parse(&file.to_string()).unwrap_err();
        assert!(error.to_string().contains("prompts.calls[1]"), "{error}");
    }
}

#[test]
fn each_capture_keeps_its_prompts_and_plays_to_its_end() {
    let mut played = 0;
    for name in ["refund", "agents", "more"]
        .into_iter()
        .flat_map(Capture::names_in)
    {
        let folder = repository("tests/captures").join(&name);
        let expected: Value = std::fs::read_to_string(folder.join("expected.json"))
            .unwrap()
            .parse()
            .unwrap();
        let mut import = Import::new();
        for request in items(&expected["requests"]) {
            import.try_add_content(std::fs::read(folder.join(text(&request["file"]))).unwrap());
        }
        let fixture = import.fixture(Disclosure::AsSent);
        for exchange in import.exchanges() {
            let index = fixture
                .prompts
                .call_ids()
                .position(|(_, span_id)| span_id == exchange.span_id);
            assert_eq!(
                fixture.prompts.exchange(index.unwrap()),
                Some(exchange),
                "{name}"
            );
        }

        let bench = Bench::new(fixture, clerk);
        let Ok(prepared) = bench.prepare() else {
            continue;
        };
        let options = ReplayOptions::new(OutcomeJudge::run_fails());
        let endpoint = bench.endpoint(bench.limits());
        let agent = ModelAgent::new(&prepared, &endpoint);
        let runner = RolloutRunner::new(&prepared.recording, &options, &agent, 1);
        let nothing = Interventions::default()
            .resolve(&prepared.recording)
            .unwrap();
        let report = compare::run(runner, nothing, 0).unwrap();
        assert_eq!(
            report.follows_record,
            Some(true),
            "{name}: {}",
            json!([report.departure]).to_string() + &json!(report.end).to_string()
        );
        played += 1;
    }
    assert!(played > 20, "only {played} captures were played");
}

#[test]
fn a_transcript_keeps_each_prompt_although_it_is_read_only_once() {
    let mut messages = vec![says("system", "Be brief.")];
    for _ in 0..3 {
        messages.push(says("user", "Again, please."));
        messages.push(calls("get_order", json!({ "order": 17 })));
        messages.push(returns("get_order", "delivered"));
        messages.push(says("assistant", "Here it is."));
    }
    let mut import = Import::new();
    import.add_content(json!({ "messages": messages }).to_string());
    let prompts = import.fixture(Disclosure::AsSent).prompts;
    let kept = Vec::from_iter((0..6).filter_map(|index| prompts.exchange(index)));
    assert_eq!(kept, import.exchanges());
}
