//! Finds each tool call once, however many spans report it.
//!
//! Every layer that a call passes through may make a span for it:
//!
//! ```text
//! execute_tool crm_get_order       the framework
//! └─ tools/call get_order          the MCP client
//!    └─ tools/call get_order       the MCP server
//! ```
//!
//! These spans become one [`Call`]. It is represented by the span that an Untaken SDK made, if
//! there is one, and otherwise by the outermost span. The other spans fill in what that span lacks.

use foldhash::HashMap;
use untaken_dialects::{SpanFacts, SpanFailure, ToolCall, conventions};
use untaken_model::{ActionKind, Role, SpanId};
use untaken_privacy::Raw;
use untaken_vocabulary::attribute;

use super::groups::SpanGroups;
use super::tree::Tree;

/// One attempt to use a tool. Each call becomes one row of the `actions` table.
#[derive(Default)]
pub(crate) struct Call<'a> {
    pub(crate) id: SpanId,
    pub(crate) parent: Option<SpanId>,
    /// The span that represents the call, or `None` if only a model's messages show the call.
    pub(crate) span_index: Option<usize>,
    /// The other spans that report the same call.
    pub(crate) duplicate_spans: Vec<usize>,
    /// Where a model asked for the call.
    pub(crate) chosen_by: Option<OutputPosition>,
    pub(crate) start: u64,
    /// When the result became available.
    pub(crate) end: u64,
    pub(crate) agent: Raw<'a>,
    pub(crate) kind: ActionKind,
    pub(crate) tool: ToolCall<'a>,
    pub(crate) failure: SpanFailure<'a>,
    /// The span's `untaken.*` attributes as a map, or null if it has none.
    pub(crate) sdk_attributes: Raw<'a>,
    /// Whether a result was seen, even if its content was not captured.
    pub(crate) has_result: bool,
    /// The start of the model call that was shown the result.
    pub(crate) result_shown_at: Option<u64>,
    /// The provider ran the tool inside the model call, which went on with its result.
    pub(crate) is_run_by_provider: bool,
    /// Whether `start` and `end` were moved because the span's times contradict its causes.
    pub(crate) is_reordered: bool,
}

/// Identifies one part of the output of one model call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OutputPosition {
    pub(crate) turn_index: usize,
    pub(crate) part_index: usize,
}

impl<'a> Call<'a> {
    pub(super) fn from_span(span_index: usize, span: &SpanFacts<'a>, tree: &Tree<'a>) -> Self {
        Self {
            id: span.id,
            parent: span.parent,
            span_index: Some(span_index),
            start: span.start,
            end: span.end,
            agent: tree.nodes[span_index].agent,
            tool: span.tool,
            failure: span.failure,
            sdk_attributes: span.untaken_attributes,
            has_result: span.tool.result.is_some(),
            ..Self::default()
        }
    }

    /// The indexes of all the spans that report this call.
    pub(crate) fn span_indexes(&self) -> impl Iterator<Item = usize> {
        self.span_index.iter().chain(&self.duplicate_spans).copied()
    }

    /// The index of the model call that chose this call.
    pub(crate) fn turn_index(&self) -> Option<usize> {
        self.chosen_by.map(|position| position.turn_index)
    }

    /// Takes the arguments from another report of the call, if they are better than its own.
    pub(super) fn merge_arguments(&mut self, arguments: Raw<'a>) {
        let tool = &mut self.tool;
        // Raw values are better than an SDK's summaries of them. A map is better than a bare value,
        // because some dialects record a lone argument without its name.
        let adds_names = arguments.is_map() && !tool.arguments.is_map();
        if arguments.is_some() && (tool.is_summarised || adds_names) {
            tool.arguments = arguments;
            tool.is_summarised = false;
        }
        tool.arguments.fill(arguments);
    }

    /// Fills in what the call lacks from another span that reports it.
    fn merge_duplicate(&mut self, span_index: usize, span: &SpanFacts<'a>) {
        self.duplicate_spans.push(span_index);
        self.merge_arguments(span.tool.arguments);
        self.tool.result.fill(span.tool.result);
        self.has_result |= span.tool.result.is_some();
        self.tool.call_id.fill(span.tool.call_id);
        self.failure.is_interrupt |= span.failure.is_interrupt;
        if span.failure.has_failed && (self.failure.has_failed || self.ended_soon_after(span)) {
            self.failure.has_failed = true;
            self.failure.kind.fill(span.failure.kind);
            self.failure.text.fill(span.failure.text);
        }
    }

    /// Whether the call ended too soon after a failed inner attempt to have made another attempt.
    /// If it went on for longer than the attempt took, it may have recovered and given a result.
    fn ended_soon_after(&self, attempt: &SpanFacts<'_>) -> bool {
        self.end.saturating_sub(attempt.end) <= attempt.end - attempt.start
    }
}

/// Returns the calls that have a span, in the order of their spans.
pub(super) fn find_calls<'a>(spans: &[SpanFacts<'a>], tree: &Tree<'a>) -> Vec<Call<'a>> {
    let tool_spans: Vec<usize> = (0..spans.len())
        .filter(|&index| spans[index].role == Role::Tool)
        .filter(|&index| !was_interrupted_and_repeated(index, spans))
        .collect();
    let mut groups = group_tool_spans(&tool_spans, spans, tree);
    let tool_spans = groups.partition(tool_spans);

    let mut calls: Vec<Call<'a>> = tool_spans
        .leaders
        .iter()
        .map(|&index| Call::from_span(index, &spans[index], tree))
        .collect();
    for duplicate in tool_spans.duplicates {
        let leader = groups.leader(duplicate);
        if let Ok(call_index) = tool_spans.leaders.binary_search(&leader) {
            calls[call_index].merge_duplicate(duplicate, &spans[duplicate]);
        }
    }
    calls
}

/// Groups the spans that report the same tool call.
fn group_tool_spans(tool_spans: &[usize], spans: &[SpanFacts<'_>], tree: &Tree<'_>) -> SpanGroups {
    let is_from_sdk = |index: usize| spans[index].untaken_attributes.has(attribute::KIND);
    let mut groups = SpanGroups::new(spans.len());
    let mut latest_by_id_and_name = HashMap::default();
    let mut previous_tool_span = None;
    for &index in tool_spans {
        let span = &spans[index];
        let wrapper = tree.nodes[index]
            .enclosing_operation
            .filter(|&outer| spans[outer].role == Role::Tool && wraps(&spans[outer], span));

        // Two libraries that instrument the same call make overlapping spans with the same call id.
        let mut overlapping = None;
        if span.tool.call_id.is_some() {
            let key = (span.tool.call_id, span.tool.name);
            let previous = latest_by_id_and_name.insert(key, index);
            if let Some(previous) = previous
                && span.start < spans[previous].end
                && span.scope != spans[previous].scope
            {
                overlapping = Some(previous);
            }
        }

        // A framework may make a span for the tool that hands over, and one for the hand-off.
        let handoff_tool = match previous_tool_span.replace(index) {
            Some(previous) if is_handoff_by(span, &spans[previous]) => Some(previous),
            _ => None,
        };

        let Some(same_call) = wrapper.or(overlapping).or(handoff_tool) else {
            continue;
        };
        // An SDK's span leads its group. Two spans from an SDK are always separate calls.
        let leader = groups.leader(same_call);
        if !is_from_sdk(index) {
            groups.merge_into(index, leader);
        } else if !is_from_sdk(leader) {
            groups.merge_into(leader, index);
        }
    }
    groups
}

fn is_handoff_by(handoff: &SpanFacts<'_>, tool: &SpanFacts<'_>) -> bool {
    handoff.tool.name.is(conventions::UNNAMED_HANDOFF)
        && conventions::handoff_target(tool.tool.name)
            .has_same_letters(handoff.tool.arguments.get("to_agent"))
}

/// An attempt that paused for a person and was later made again does not count as a call.
fn was_interrupted_and_repeated(index: usize, spans: &[SpanFacts<'_>]) -> bool {
    let attempt = &spans[index];
    if !attempt.failure.is_interrupt {
        return false;
    }
    spans[index + 1..].iter().any(|later| {
        later.role == Role::Tool
            && later.start >= attempt.end
            && later.tool.name == attempt.tool.name
            && !known_to_differ(later.tool.call_id, attempt.tool.call_id)
    })
}

/// Whether `inner` is the same call as seen by a lower layer, and not another call that the outer
/// tool makes.
fn wraps(outer: &SpanFacts<'_>, inner: &SpanFacts<'_>) -> bool {
    // MCP clients put the server's name before the tool's name.
    let same_name = !known_to_differ(outer.tool.name, inner.tool.name)
        || outer.tool.name.has_same_letters(inner.tool.name)
        || (inner.tool.is_mcp && outer.tool.name.ends_with_text_of(inner.tool.name));
    let is_recursive_call = outer.scope == inner.scope
        && !inner.tool.is_mcp
        && known_to_differ(outer.tool.arguments, inner.tool.arguments);
    same_name && !is_recursive_call && !known_to_differ(outer.tool.call_id, inner.tool.call_id)
}

fn known_to_differ(left: Raw<'_>, right: Raw<'_>) -> bool {
    left.is_some() && right.is_some() && left != right
}
