//! Which price a model call gets, and what the run then costs.
//!
//! The amounts are those of retired or long-standing models, so that a newer table keeps them.

use serde_json::{Value, json};
use untaken_assembly::{BilledTokens, Prices, append_late_spans, revision};
use untaken_model::{Run, Time};
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::spans::{Span, agent, chat};

const MILLION: i64 = 1_000_000;

fn call(number: u64, model: &str, input_tokens: i64) -> Value {
    let plain = json!({
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": input_tokens,
        "gen_ai.usage.output_tokens": 0,
    });
    chat(number, plain)
}

#[track_caller]
fn check_cost(run: &Run, expected: &str) {
    let overview = &run.overview;
    let described = match (overview.cost, overview.cost_estimated) {
        (None, None) => "unknown".to_owned(),
        (Some(cost), Some(true)) => format!("about {cost:.4}"),
        (Some(cost), Some(false)) => format!("{cost:.4}"),
        inconsistent => format!("{inconsistent:?}"),
    };
    assert_eq!(described, expected, "{:?}", overview.model);
}

fn with_prices(prices: &str, spans: &[Value]) -> Run {
    let mut import = Import::with_config(&format!("[prices]\n{prices}"));
    import.add_spans(spans).run()
}

fn prices(json: Value) -> Prices {
    serde_json::from_value(json).unwrap()
}

#[test]
fn a_model_is_found_under_the_names_that_telemetry_gives_it() {
    let vertex_path = "projects/p/locations/us/publishers/google/models/gemini-2.0-flash-001";
    let arn = "arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-3-haiku-20240307-v1:0";
    let cases = [
        ("gpt-4o", 2.5),
        ("GPT-4o", 2.5),
        ("gpt-4o-2024-08-06", 2.5),
        ("gpt-4o-2024-05-13", 5.0),
        ("gpt-4o-20240513", 5.0),
        ("gpt-4o-mini", 0.15),
        ("openai/gpt-4o-mini-2024-07-18", 0.15),
        ("openai:gpt-4.1", 2.0),
        ("azure/gpt-35-turbo", 0.5),
        ("claude-3-5-haiku-latest", 0.8),
        ("claude-sonnet-4-20250514", 3.0),
        ("claude-opus-4-1-20250805", 15.0),
        ("claude-opus-4-5-20251101[1m]", 5.0),
        ("openrouter/anthropic/claude-3.5-sonnet", 3.0),
        ("vertex_ai/claude-3-5-sonnet-v2@20241022", 3.0),
        ("anthropic.claude-3-5-sonnet-20241022-v2:0", 3.0),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 1.1),
        (
            "bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0",
            1.0,
        ),
        ("eu.amazon.nova-pro-v1:0", 0.8),
        (arn, 0.25),
        (vertex_path, 0.1),
        ("models/gemini-2.0-flash-lite", 0.075),
        ("gemini/gemini-2.5-pro-preview-05-06", 1.25),
        ("xai/grok-3", 3.0),
        ("llama-3.3-70b-versatile", 0.59),
        ("groq/openai/gpt-oss-120b", 0.15),
        ("mistral/mistral-large-2411", 2.0),
    ];
    for (model, price) in cases {
        let run = assemble(&[agent(), call(2, model, MILLION / 10)]);
        check_cost(&run, &format!("about {:.4}", price / 10.0));
    }
}

#[test]
fn a_model_that_is_not_listed_never_gets_the_price_of_a_similar_one() {
    let models = [
        "ft:gpt-4o-mini-2024-07-18:acme::abc123",
        "gpt-4o-mini-2024-07-18.ft-0a1b2c",
        "gpt-4o-distilled",
        "gpt-4o-audio-preview",
        "gpt-4o-prod",
        "gpt-4.9",
        "claude-opus-4-99",
        "claude-sonnet-4-5-custom",
        "gemini-1.5-flash-8b-tuned",
        "tunedModels/gemini-2.0-flash",
        "arn:aws:bedrock:us-east-1::custom-model/amazon.nova-pro-v1:0",
        "ollama/gpt-4o",
        "gpt-oss-20b",
        "openai/gpt-oss-20b",
        "deepseek-r1",
        "deepseek-chat-v9",
        "mistral-large:latest",
        "command-r",
        "llama3.1:8b",
        "gpt-4o-ミニ",
    ];
    for model in models {
        check_cost(&assemble(&[agent(), call(2, model, 1000)]), "unknown");
    }
}

#[test]
fn cached_and_cache_written_tokens_have_prices_of_their_own() {
    let counts = json!({
        "gen_ai.usage.cache_read.input_tokens": 60_000,
        "gen_ai.usage.cache_creation.input_tokens": 20_000,
    });
    let spans = [agent(), call(2, "claude-opus-4-1", 100_000).with(counts)];
    // 20,000 at 15, 60,000 at 1.5, and 20,000 at 18.75.
    check_cost(&assemble(&spans), "about 0.7650");

    let price = "claude-opus-4-1 = { input = 10, output = 0, cached_input = 1, cache_write = 20 }";
    check_cost(&with_prices(price, &spans), "0.6600");
}

#[test]
fn a_long_context_costs_more_only_within_one_call() {
    let model = "gemini-1.5-pro";
    let long_call = [agent(), call(2, model, 200_000)];
    check_cost(&assemble(&long_call), "about 0.5000");

    let short_calls = [agent(), call(2, model, 100_000), call(3, model, 100_000)];
    check_cost(&assemble(&short_calls), "about 0.2500");

    let agents_total = agent().with(json!({
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": 200_000,
        "gen_ai.usage.output_tokens": 0,
    }));
    check_cost(&assemble(&[agents_total]), "about 0.2500");
}

#[test]
fn a_call_has_the_price_of_its_own_day() {
    let no_prices = Prices::default();
    let cost_on = |day: &str| {
        no_prices.find("o3").unwrap().cost(&BilledTokens {
            input: MILLION,
            used_at: Some(Time::parse(day, Time(0)).unwrap()),
            ..BilledTokens::default()
        })
    };
    assert_eq!(cost_on("2025-06-09"), Some(10.0));
    assert_eq!(cost_on("2025-06-10"), Some(2.0));
}

#[test]
fn a_senders_cost_wins_and_is_no_estimate() {
    let paid = call(2, "gpt-4o", MILLION).with(json!({ "gen_ai.usage.cost": 7 }));
    check_cost(&assemble(&[agent(), paid.clone()]), "7.0000");
    let mixed = [agent(), paid, call(3, "gpt-4o", MILLION)];
    check_cost(&assemble(&mixed), "about 9.5000");
}

#[test]
fn a_configured_price_replaces_the_list_price_of_that_model_alone() {
    let cases = [
        ("gpt-4o", "1.0000"),
        ("openai/gpt-4o-2024-08-06", "1.0000"),
        ("gpt-4o-2024-05-13", "about 5.0000"),
        ("gpt-4o-mini", "about 0.1500"),
    ];
    for (model, expected) in cases {
        let spans = [agent(), call(2, model, MILLION)];
        let run = with_prices("gpt-4o = { input = 1, output = 1 }", &spans);
        check_cost(&run, expected);
    }
}

#[test]
fn a_run_with_one_unpriced_call_has_no_cost_however_late_that_call_is() {
    let priced = [agent(), call(2, "gpt-4o", 1000)];
    let unpriced = [call(3, "our-own", 1000)];
    check_cost(&assemble(&[&priced[..], &unpriced].concat()), "unknown");

    let known_spans = Default::default();
    let run = append_late_spans(assemble(&priced), assemble(&unpriced), &known_spans);
    check_cost(&run, "unknown");
}

#[test]
fn a_revision_changes_a_stored_cost_only_for_a_configured_price() {
    let spans = [agent(), call(2, "gpt-4o", MILLION)];
    let configured = prices(json!({ "gpt-4o": { "input": 1, "output": 1 } }));
    let revise = |stored_cost: Option<f64>, is_estimate: Option<bool>, is_configured: bool| {
        let mut stored = assemble(&spans);
        stored.overview.cost = stored_cost;
        stored.overview.cost_estimated = is_estimate;
        if is_configured {
            let mut revised = with_prices("gpt-4o = { input = 1, output = 1 }", &spans);
            revision::keep_stored_cost(&mut revised.overview, &stored, &configured);
            return revised;
        }
        let mut revised = assemble(&spans);
        revision::keep_stored_cost(&mut revised.overview, &stored, &Prices::default());
        revised
    };

    check_cost(&revise(None, None, false), "unknown");
    check_cost(&revise(Some(9.0), Some(true), false), "about 9.0000");
    check_cost(&revise(None, None, true), "1.0000");
    check_cost(&revise(Some(9.0), Some(true), true), "1.0000");
    check_cost(&revise(Some(9.0), Some(false), true), "9.0000");
}
