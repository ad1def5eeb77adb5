//! Makes token counts mean the same for every sender: `input` includes the tokens that were read
//! from a cache or written to it, and `output` includes reasoning tokens.
//!
//! Providers disagree on this, and an instrumentation may or may not have added the parts already.
//! So the counts themselves decide. A part was left out if it is larger than its whole, or if the
//! sender's total only adds up with it. One such call settles the matter for all the calls that the
//! same library reports for the same model.

use foldhash::HashSet;

use crate::facts::{SpanFacts, Usage};

/// The providers of these models count reasoning as output, and cached tokens apart from the input.
const MODELS_WITH_SEPARATE_CACHE: &[&str] = &["claude", "anthropic", "amazon."];

pub(crate) fn include_all_parts(spans: &mut [SpanFacts<'_>]) {
    let mut senders_without_cache = HashSet::default();
    let mut senders_without_reasoning = HashSet::default();
    for span in spans.iter() {
        let sender = (span.scope, span.model.name);
        if leaves_out_cache(&span.model.usage) {
            senders_without_cache.insert(sender);
        }
        if leaves_out_reasoning(&span.model.usage) {
            senders_without_reasoning.insert(sender);
        }
    }

    for span in spans {
        if !span.model.usage.has_tokens() {
            continue;
        }
        let sender = (span.scope, span.model.name);
        let usage = &mut span.model.usage;
        if senders_without_cache.contains(&sender) {
            usage.input = usage.input.map(|input| input + cache_tokens(usage));
        }
        if senders_without_reasoning.contains(&sender) {
            usage.output = usage.output.map(|output| output + reasoning_tokens(usage));
        }
        add_rest_of_total(span);
    }
}

fn cache_tokens(usage: &Usage) -> i64 {
    plausible(usage.cached) + plausible(usage.cache_written)
}

fn reasoning_tokens(usage: &Usage) -> i64 {
    plausible(usage.reasoning)
}

/// Bounds a count so that sums cannot overflow.
fn plausible(count: Option<i64>) -> i64 {
    count.unwrap_or(0).clamp(0, 1 << 40)
}

/// How many tokens the sender's total has beyond its input and its output.
fn rest_of_total(usage: &Usage) -> Option<i64> {
    Some(plausible(Some(usage.total?)) - usage.input? - usage.output?)
}

fn leaves_out_cache(usage: &Usage) -> bool {
    leaves_out(usage, usage.input, cache_tokens(usage))
}

fn leaves_out_reasoning(usage: &Usage) -> bool {
    leaves_out(usage, usage.output, reasoning_tokens(usage))
}

fn leaves_out(usage: &Usage, whole: Option<i64>, part: i64) -> bool {
    if part == 0 {
        return false;
    }
    let both_parts = cache_tokens(usage) + reasoning_tokens(usage);
    whole.is_some_and(|whole| part > whole)
        || rest_of_total(usage).is_some_and(|rest| rest == part || rest == both_parts)
}

/// Some senders report a part only through their total.
fn add_rest_of_total(span: &mut SpanFacts<'_>) {
    let has_separate_cache = span
        .model
        .name
        .contains_any_near_start(MODELS_WITH_SEPARATE_CACHE);
    let usage = &mut span.model.usage;
    let Some(rest) = rest_of_total(usage).filter(|&rest| rest > 0) else {
        return;
    };
    // If reasoning is accounted for, the rest is input, such as the results of a provider's tools.
    if has_separate_cache || reasoning_tokens(usage) > 0 {
        usage.input = usage.input.map(|input| input + rest);
    } else {
        usage.output = usage.output.map(|output| output + rest);
        usage.reasoning = Some(rest);
    }
}
