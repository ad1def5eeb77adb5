//! How the tokens of model calls and agents add up to those of the run.

use serde_json::{Value, json};
use untaken_testkit::import::assemble;
use untaken_testkit::rows::cells;
use untaken_testkit::spans::{Span, agent, chat, id, span};

#[track_caller]
fn check_tokens(spans: &[Value], expected: &str) {
    let columns = "input_tokens, output_tokens, cached_input_tokens, reasoning_tokens";
    assert_eq!(cells(assemble(spans).overview, columns), expected);
}

/// Some instrumentations send the counts as text.
fn usage() -> Value {
    json!({
        "gen_ai.usage.input_tokens": "100",
        "gen_ai.usage.output_tokens": "20",
        "gen_ai.usage.cache_read.input_tokens": "60",
        "gen_ai.usage.reasoning.output_tokens": 5,
    })
}

#[test]
fn model_calls_are_summed_and_cached_and_reasoning_tokens_are_parts_of_the_sums() {
    let spans = [agent().with(usage()), chat(2, usage()), chat(3, usage())];
    check_tokens(&spans, "200 40 120 10");
}

#[test]
fn an_agents_own_counts_are_used_if_it_has_no_model_calls() {
    check_tokens(&[agent().with(usage())], "100 20 60 5");
}

#[test]
fn counts_that_were_not_sent_are_null() {
    check_tokens(&[agent(), chat(2, json!({}))], "- - - -");
}

#[test]
fn a_remote_agents_tokens_count_and_a_local_ones_do_not_count_twice() {
    let tokens =
        |input: u64| json!({ "gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": 1 });
    let sub_agent = |number| {
        let operation = json!({ "gen_ai.operation.name": "invoke_agent" });
        span(number, 1, "invoke_agent", operation)
    };
    let remote_agent = sub_agent(5).with(tokens(5000));
    let local_agent = sub_agent(3).with(tokens(20)).during(30, 49);
    let local_agents_call = chat(4, tokens(20)).set("parentSpanId", id(3));

    let run = assemble(&[
        agent(),
        chat(2, tokens(100)),
        remote_agent,
        local_agent,
        local_agents_call,
    ]);
    assert_eq!(run.overview.input_tokens, Some(5120));
}

/// A model call with these counts, whose keys get the prefix `gen_ai.usage.`.
fn chat_using(number: u64, counts: &[(&str, i64)]) -> Value {
    let mut plain = json!({ "gen_ai.request.model": "m-1" });
    for (key, count) in counts {
        plain[format!("gen_ai.usage.{key}")] = json!(count);
    }
    chat(number, plain)
}

#[test]
fn a_part_is_added_if_the_total_only_adds_up_with_it() {
    let call = |part, total| {
        let counts = [
            ("input_tokens", 500),
            ("output_tokens", 90),
            (part, 40),
            ("total_tokens", total),
        ];
        [chat_using(2, &counts)]
    };
    check_tokens(&call("cache_read_input_tokens", 590), "500 90 40 -");
    check_tokens(&call("cache_read_input_tokens", 630), "540 90 40 -");
    check_tokens(&call("cache_creation.input_tokens", 630), "540 90 - -");
    check_tokens(&call("reasoning_tokens", 590), "500 90 - 40");
    check_tokens(&call("reasoning_tokens", 630), "500 130 - 40");
}

#[test]
fn one_call_that_leaves_out_the_cache_shows_that_the_others_do() {
    let writes = [
        ("input_tokens", 7),
        ("output_tokens", 1),
        ("cache_creation_input_tokens", 900),
    ];
    let reads = [
        ("input_tokens", 2000),
        ("output_tokens", 1),
        ("cache_read_input_tokens", 900),
    ];
    check_tokens(
        &[chat_using(2, &writes), chat_using(3, &reads)],
        "3807 2 900 -",
    );
}

#[test]
fn embeddings_add_tokens_and_no_model_call() {
    let genai = json!({
        "gen_ai.operation.name": "embeddings",
        "gen_ai.request.model": "e-1",
        "gen_ai.usage.input_tokens": 8,
    });
    let openinference =
        json!({ "openinference.span.kind": "EMBEDDING", "llm.token_count.prompt": 3 });
    let spans = [
        agent(),
        span(2, 1, "embeddings", genai.clone()),
        span(3, 2, "embeddings", genai),
        span(4, 1, "CreateEmbeddings", openinference),
        chat(5, usage()),
    ];
    let run = assemble(&spans);
    assert_eq!(
        cells(run.overview, "input_tokens, output_tokens, model_calls"),
        "111 20 1"
    );
}

#[test]
fn a_cost_that_is_sent_in_two_parts_is_their_sum() {
    let plain = json!({
        "openinference.span.kind": "LLM",
        "llm.token_count.prompt": 1,
        "llm.token_count.completion": 1,
        "llm.cost.prompt": 0.25,
        "llm.cost.completion": 0.5,
    });
    assert_eq!(
        assemble(&[span(1, 0, "llm", plain)]).overview.cost,
        Some(0.75)
    );
}
