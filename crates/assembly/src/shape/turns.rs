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

use foldhash::HashMap;
use untaken_dialects::{MessagePart, ModelCall, SpanFacts};
use untaken_model::Role;

use super::groups::SpanGroups;
use super::tree::Tree;

/// How many earlier model spans each model span is compared with. A few are enough, because two
/// reports of one call start at almost the same time.
const DUPLICATE_SEARCH_WINDOW: usize = 16;

/// One call of a model.
pub(crate) struct ModelTurn<'a> {
    /// The span that represents the call.
    pub(crate) span_index: usize,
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
            model: mem::replace(&mut span.model, name_only),
            number: *turn_count,
        });
    }

    for duplicate in model_spans.duplicates {
        let leader = groups.leader(duplicate);
        if let Ok(turn_index) = turns.binary_search_by_key(&leader, |turn| turn.span_index) {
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
    for (position, &index) in model_spans.iter().enumerate() {
        let wrapper = tree.nodes[index]
            .enclosing_operation
            .filter(|&enclosing| spans[enclosing].role == Role::Model);
        if let Some(wrapper) = wrapper {
            last_inner_by_wrapper.insert(wrapper, index);
        }

        let window_start = position.saturating_sub(DUPLICATE_SEARCH_WINDOW);
        for &earlier in &model_spans[window_start..position] {
            if wrapper != Some(earlier) && report_same_call(&spans[earlier], &spans[index]) {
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

/// Whether two spans come from two instrumentations of the same request to a model.
fn report_same_call(earlier: &SpanFacts<'_>, later: &SpanFacts<'_>) -> bool {
    let overlap = later.start < earlier.end || later.start == earlier.start;
    if !overlap {
        return false;
    }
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
    if lacks_output && duplicate.output_parts.is_some() {
        model.output_parts = duplicate.output_parts.take();
    }
}
