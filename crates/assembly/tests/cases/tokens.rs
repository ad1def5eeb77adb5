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
