//! Reads an object of token counts, in the form of any provider or tracing platform.
//!
//! Some forms nest their details, which the main counts then include. Others list them beside the
//! main counts, as in `{"input": 300, "input_cache_read": 700}`. Those details are added, unless the
//! object's total shows that the main counts include them already.

use untaken_privacy::Raw;

use crate::facts::Usage;
use crate::span_reader::token_count;

const INPUT_KEYS: &[&str] = &[
    "input",
    "input_tokens",
    "inputTokens",
    "prompt_tokens",
    "promptTokens",
    "prompt_token_count",
    "promptTokenCount",
];

const OUTPUT_KEYS: &[&str] = &[
    "output",
    "output_tokens",
    "outputTokens",
    "completion_tokens",
    "completionTokens",
    "candidates_token_count",
    "candidatesTokenCount",
];

const TOTAL_KEYS: &[&str] = &[
    "total",
    "total_tokens",
    "totalTokens",
    "total_token_count",
    "totalTokenCount",
];

const CACHED_KEYS: &[&str] = &[
    "cached_tokens",
    "cache_read",
    "input_cache_read",
    "input_cached_tokens",
    "cache_read_input_tokens",
    "cacheReadInputTokens",
    "cached_content_token_count",
    "cachedContentTokenCount",
    "prompt_details.cache_read",
];

const REASONING_KEYS: &[&str] = &[
    "reasoning_tokens",
    "reasoning",
    "output_reasoning",
    "output_reasoning_tokens",
    "thoughts_token_count",
    "thoughtsTokenCount",
    "completion_details.reasoning",
];

pub(crate) fn read_usage(object: Raw<'_>) -> Usage {
    if !object.is_map() {
        return Usage::default();
    }
    let input_details = object.any(&[
        "prompt_tokens_details",
        "input_tokens_details",
        "input_token_details",
    ]);
    let output_details = object.any(&[
        "completion_tokens_details",
        "output_tokens_details",
        "output_token_details",
    ]);
    let mut usage = Usage {
        input: token_count(object.any(INPUT_KEYS)),
        output: token_count(object.any(OUTPUT_KEYS)),
        cached: token_count(input_details.any(CACHED_KEYS).or(object.any(CACHED_KEYS))),
        reasoning: token_count(
            output_details
                .any(REASONING_KEYS)
                .or(object.any(REASONING_KEYS)),
        ),
        total: token_count(object.any(TOTAL_KEYS)),
        ..Usage::default()
    };
    add_listed_details(&mut usage, object);
    usage
}

fn add_listed_details(usage: &mut Usage, object: Raw<'_>) {
    let (Some(input), Some(output)) = (usage.input, usage.output) else {
        return;
    };
    let total = usage.total;
    let total_has_only_main_counts = total == Some(input + output);
    if total_has_only_main_counts && usage.cached <= Some(input) {
        return;
    }

    let whole_output = output + sum_details(object, OUTPUT_KEYS, &["output", "thoughts"]);
    let mut whole_input =
        input + sum_details(object, INPUT_KEYS, &["input", "Input", "cached_modality"]);
    // Details can overlap, as the tokens written to a cache do with those written for an hour.
    if let Some(total) = total
        && !total_has_only_main_counts
    {
        whole_input = whole_input.min(total - whole_output).max(input);
    }
    usage.input = Some(whole_input);
    usage.output = Some(whole_output);
}

/// Adds up the counts, other than the main one, whose keys contain one of `words`.
fn sum_details(object: Raw<'_>, main_keys: &[&'static str], words: &[&str]) -> i64 {
    let mut sum = 0;
    for (key, value) in object.entries() {
        // A service tier's count repeats the main count.
        let is_detail = key.among(main_keys).is_none()
            && !key.contains("priority")
            && words.iter().any(|word| key.contains(word));
        if is_detail {
            sum += token_count(value).unwrap_or(0);
        }
    }
    sum
}
