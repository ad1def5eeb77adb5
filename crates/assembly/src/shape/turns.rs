//! Finds each model call once, however many spans report it.
//!
//! One call is often reported twice. Two libraries may both instrument the same client, which gives
//! two overlapping spans, or a framework's span may wrap the client's span:
//!
//! ```text
//! generate        the framework's span, which has the messages
//! └─ chat         the client's span, which has the token counts
//! ```
//!
//! Such spans become one [`ModelTurn`], which has the facts of all of them.

use std::mem;

use foldhash::{HashMap, HashSet};
use untaken_dialects::{MessagePart, ModelCall, SpanFacts};
use untaken_model::Role;
use untaken_privacy::Raw;

use super::groups::SpanGroups;
use super::tree::Tree;

/// How many earlier model spans each model span is compared with. A few are enough, because two
/// reports of one call start at almost the same time.
const DUPLICATE_SEARCH_WINDOW: usize = 16;

/// One call of a model.
pub(crate) struct ModelTurn<'a> {
    /// The span that represents the call.
    pub(crate) span_index: usize,
    /// The other spans that report the same call. They keep their content as it was sent.
    pub(crate) duplicate_spans: Vec<usize>,
    pub(crate) model: ModelCall<'a>,
    /// The turn's position in its agent's loop, counted from 1.
    pub(crate) number: i64,
}

impl<'a> ModelTurn<'a> {
    /// The parts of the model's output. There are none if the output was not captured.
    pub(crate) fn output(&self) -> &[MessagePart<'a>] {
        self.model.output_parts.as_deref().unwrap_or_default()
    }
}

/// Returns the turns in the order of their spans. The messages and token counts are moved out of
/// the spans and into the turns.
pub(super) fn find_turns<'a>(spans: &mut [SpanFacts<'a>], tree: &Tree<'a>) -> Vec<ModelTurn<'a>> {
    let model_spans: Vec<usize> = (0..spans.len())
        .filter(|&index| spans[index].role == Role::Model)
        .collect();
    let mut groups = group_model_spans(&model_spans, spans, tree);
    let model_spans = groups.partition(model_spans);

    let mut turns = Vec::with_capacity(model_spans.leaders.len());
    let mut turn_count_by_owner: HashMap<Option<usize>, i64> = HashMap::default();
    for span_index in model_spans.leaders {
        let owner = tree.nodes[span_index].owner;
        let turn_count = turn_count_by_owner.entry(owner).or_default();
        *turn_count += 1;

        let span = &mut spans[span_index];
        let name_only = ModelCall {
            name: span.model.name,
            ..ModelCall::default()
        };
        turns.push(ModelTurn {
            span_index,
            duplicate_spans: Vec::new(),
            model: mem::replace(&mut span.model, name_only),
            number: *turn_count,
        });
    }

    for duplicate in model_spans.duplicates {
        let leader = groups.leader(duplicate);
        if let Ok(turn_index) = turns.binary_search_by_key(&leader, |turn| turn.span_index) {
            turns[turn_index].duplicate_spans.push(duplicate);
            merge_duplicate(&mut turns[turn_index].model, &mut spans[duplicate].model);
        }
    }

    for turn in &mut turns {
        if turn.model.offered_tools.is_empty() {
            turn.model.offered_tools = tree.nodes[turn.span_index].agent_tools;
        }
    }
    turns
}

/// Groups the spans that report the same model call.
fn group_model_spans(
    model_spans: &[usize],
    spans: &[SpanFacts<'_>],
    tree: &Tree<'_>,
) -> SpanGroups {
    let mut groups = SpanGroups::new(spans.len());
    let mut last_inner_by_wrapper: HashMap<usize, usize> = HashMap::default();
    // The leader of each group of several spans, with each library that has a span in it.
    let mut pairings = HashSet::default();
    for (position, &index) in model_spans.iter().enumerate() {
        let wrapper = tree.nodes[index]
            .enclosing_operation
            .filter(|&enclosing| spans[enclosing].role == Role::Model);
        if let Some(wrapper) = wrapper {
            last_inner_by_wrapper.insert(wrapper, index);
        }

        let window_start = position.saturating_sub(DUPLICATE_SEARCH_WINDOW);
        for &earlier in &model_spans[window_start..position] {
            let overlaps = spans[index].start < spans[earlier].end
                || spans[index].start == spans[earlier].start;
            if !overlaps || wrapper == Some(earlier) {
                continue;
            }
            // Calls that run side by side may look alike, but a library reports each only once.
            let pairing = (groups.leader(earlier), spans[index].scope);
            let is_same_call = report_same_call(&spans[earlier], &spans[index])
                || (!pairings.contains(&pairing)
                    && look_like_same_call(&spans[earlier], &spans[index]));
            if is_same_call {
                pairings.insert(pairing);
                pairings.insert((groups.leader(earlier), spans[earlier].scope));
                groups.merge_into(index, earlier);
                break;
            }
        }
    }

    // If a framework's span wraps several client spans, those are separate attempts, and the
    // framework's span has the content of the last attempt.
    for &index in model_spans {
        if let Some(&last_inner) = last_inner_by_wrapper.get(&index) {
            groups.merge_into(index, last_inner);
        }
    }
    groups
}

/// Whether two overlapping spans come from two instrumentations of the same request to a model.
fn report_same_call(earlier: &SpanFacts<'_>, later: &SpanFacts<'_>) -> bool {
    let earlier_usage = &earlier.model.usage;
    let later_usage = &later.model.usage;
    let same_tokens = earlier_usage.has_tokens()
        && earlier_usage.input == later_usage.input
        && earlier_usage.output == later_usage.output;
    let different_libraries = earlier.scope != later.scope;

    let earlier_id = earlier.model.response_id;
    let later_id = later.model.response_id;
    if earlier_id.is_some() && later_id.is_some() {
        // Equal ids are not enough, because local model servers reuse their response ids.
        earlier_id == later_id && (same_tokens || different_libraries)
    } else {
        same_tokens && different_libraries
    }
}

/// Whether two libraries' spans, which have no ids or counts to compare, are of the same call. They
/// must cover nearly the same time, and agree on whatever both of them say.
fn look_like_same_call(earlier: &SpanFacts<'_>, later: &SpanFacts<'_>) -> bool {
    let left = &earlier.model;
    let right = &later.model;
    let can_be_compared = (left.usage.has_tokens() && right.usage.has_tokens())
        || (left.response_id.is_some() && right.response_id.is_some());
    if earlier.scope == later.scope || can_be_compared || later.start >= earlier.end {
        return false;
    }
    // One library may add a provider or a date to the model's name.
    let names_agree = left.name.is_null()
        || right.name.is_null()
        || left.name.contains_text_of(right.name)
        || right.name.contains_text_of(left.name);
    let shared_time = earlier.end.min(later.end) - later.start;
    let whole_time = earlier.end.max(later.end) - earlier.start;
    let times_agree = shared_time >= whole_time - whole_time / 5;

    match (left.output_parts.as_deref(), right.output_parts.as_deref()) {
        (Some(left_reply @ [_, ..]), Some(right_reply @ [_, ..])) => {
            let is_within = later.end <= earlier.end;
            names_agree && (is_within || times_agree) && gist(left_reply).eq(gist(right_reply))
        }
        _ => names_agree && times_agree,
    }
}

/// The tools that a reply asks for, or else its text.
fn gist<'a>(reply: &[MessagePart<'a>]) -> impl Iterator<Item = Raw<'a>> {
    let has_call = reply
        .iter()
        .any(|part| matches!(part, MessagePart::Call { .. }));
    reply.iter().filter_map(move |part| match *part {
        MessagePart::Call { name, .. } => Some(name),
        MessagePart::ModelText(text) if !has_call => Some(text),
        _ => None,
    })
}

fn asks_for_tool(model: &ModelCall<'_>) -> bool {
    let mut parts = model.output_parts.iter().flatten();
    parts.any(|part| matches!(part, MessagePart::Call { .. }))
}

fn has_call_ids(model: &ModelCall<'_>) -> bool {
    let mut parts = model.output_parts.iter().flatten();
    parts.any(|part| matches!(part, MessagePart::Call { id, .. } if id.is_some()))
}

/// Fills in what `model` lacks from another report of the same call.
fn merge_duplicate<'a>(model: &mut ModelCall<'a>, duplicate: &mut ModelCall<'a>) {
    model.name.fill(duplicate.name);
    model.usage.fill(duplicate.usage);
    model.instructions.fill(duplicate.instructions);
    model.input.fill(duplicate.input);
    model.new_input_parts.append(&mut duplicate.new_input_parts);
    if model.offered_tools.is_empty() {
        model.offered_tools = duplicate.offered_tools;
    }
    let lacks_output = model.output_parts.as_ref().is_none_or(Vec::is_empty);
    let adds_ids = has_call_ids(duplicate) && !has_call_ids(model) && asks_for_tool(model);
    if (lacks_output || adds_ids) && duplicate.output_parts.is_some() {
        model.output_parts = duplicate.output_parts.take();
    }
}
