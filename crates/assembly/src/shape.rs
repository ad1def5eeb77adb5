//! Works out the structure of a run from its raw spans: which tool calls were made, which model
//! call chose each of them, and in what order they happened.
//!
//! The stages run in this order:
//!
//! 1. [`tree`] links each span to its parent.
//! 2. [`turns`] finds the model calls, and [`calls`] finds the tool calls.
//! 3. [`join`] matches the tool calls with the requests in the models' output.
//! 4. [`order`] sorts the tool calls, and corrects for clocks that disagree.
//! 5. [`agents`] marks the calls that are hand-offs or sub-agents.
//! 6. [`retrievals`] finds the searches, and what became of their documents.
//!
//! Nothing is summarised here, so a [`Shape`] holds sensitive values. All times are in nanoseconds.

mod agents;
mod calls;
mod groups;
mod join;
mod order;
mod retrievals;
mod tree;
mod turns;

use bumpalo::Bump;
use foldhash::HashSet;
use untaken_dialects::SpanFacts;
use untaken_model::{Role, SpanId};
use untaken_privacy::Raw;

pub(crate) use self::calls::Call;
pub(crate) use self::join::{ExternalInput, StoppedBy, UnexecutedCall};
pub(crate) use self::retrievals::{Retrieval, Retrievals, Retrieved};
pub(crate) use self::tree::Tree;
pub(crate) use self::turns::ModelTurn;

/// Node.js rounds the start of a span to a whole millisecond.
const START_ROUNDING_NS: u64 = 1_000_000;

/// The structure of one run. Its parts refer to each other by their indexes in these lists.
pub(crate) struct Shape<'a> {
    pub(crate) arena: &'a Bump,
    /// Sorted by start time.
    pub(crate) spans: Vec<SpanFacts<'a>>,
    pub(crate) tree: Tree<'a>,
    /// The model calls, in the order of their spans. A turn here is one model call, and not a turn
    /// of a session, which is a whole run.
    pub(crate) turns: Vec<ModelTurn<'a>>,
    /// The tool calls, in the order in which they happened.
    pub(crate) calls: Vec<Call<'a>>,
    pub(crate) unexecuted_calls: Vec<UnexecutedCall<'a>>,
    pub(crate) external_inputs: Vec<ExternalInput<'a>>,
    /// The spans of the sub-agents that have no tool's span around them.
    pub(crate) sub_agent_spans: HashSet<usize>,
    pub(crate) retrievals: Retrievals<'a>,
    /// The spans whose clocks are known to be wrong, and whose order could not be worked out.
    pub(crate) skewed_spans: Vec<SpanId>,
}

impl<'a> Shape<'a> {
    pub(crate) fn new(spans: Vec<SpanFacts<'a>>, arena: &'a Bump) -> Self {
        let tree = Tree::new(&spans);
        Self::with_tree(spans, tree, arena)
    }

    /// `tree` must be that of `spans`.
    pub(crate) fn with_tree(
        mut spans: Vec<SpanFacts<'a>>,
        tree: Tree<'a>,
        arena: &'a Bump,
    ) -> Self {
        let turns = turns::find_turns(&mut spans, &tree);
        let mut calls = calls::find_calls(&spans, &tree);
        let unmatched = join::join_calls(&mut calls, &spans, &tree, &turns, arena);
        let skewed_spans = order::sort_by_cause(&mut calls, &spans, &tree, &turns, arena);
        agents::mark_handoffs_and_sub_agents(&mut calls, &spans, &tree, &turns);
        let mut shape = Self {
            arena,
            spans,
            tree,
            turns,
            calls,
            unexecuted_calls: unmatched.unexecuted_calls,
            external_inputs: unmatched.external_inputs,
            sub_agent_spans: unmatched.sub_agent_spans,
            retrievals: Retrievals::default(),
            skewed_spans,
        };
        shape.retrievals = Retrievals::find(&shape);
        shape
    }

    /// The span of the model call with this index in `turns`.
    pub(crate) fn turn_span(&self, turn_index: usize) -> &SpanFacts<'a> {
        &self.spans[self.turns[turn_index].span_index]
    }

    /// The span of a call, unless the call is known only from a model's messages.
    pub(crate) fn call_span(&self, call: &Call<'_>) -> Option<&SpanFacts<'a>> {
        call.span_index.map(|index| &self.spans[index])
    }

    /// All spans, starting with the roots and ending with the most deeply nested.
    pub(crate) fn spans_top_down(&self) -> impl Iterator<Item = &SpanFacts<'a>> {
        self.tree.top_down.iter().map(|&index| &self.spans[index])
    }

    /// The value that `read` finds in the outermost span that has one, or null if no span has one.
    pub(crate) fn outermost_value(&self, read: impl Fn(&SpanFacts<'a>) -> Raw<'a>) -> Raw<'a> {
        let value = self.spans_top_down().find_map(|span| read(span).some());
        value.unwrap_or(Raw::NULL)
    }

    /// Whether a span made embeddings, and its tokens are not also on the span around it.
    pub(crate) fn has_own_embedding_tokens(&self, span_index: usize) -> bool {
        let has_tokens = |index: usize| {
            let model = &self.spans[index].model;
            model.is_embedding && model.usage.has_tokens()
        };
        has_tokens(span_index) && !self.tree.nodes[span_index].parent.is_some_and(has_tokens)
    }

    pub(crate) fn has_span_with_role(&self, role: Role) -> bool {
        self.spans.iter().any(|span| span.role == role)
    }

    /// The earliest time at which another call could use this call's result.
    ///
    /// This is a little before the call ends. Start times may be rounded, so a call can appear to
    /// begin just before the end of the call whose result it uses.
    pub(crate) fn result_available_at(&self, call: &Call<'_>) -> u64 {
        let has_real_times = self.call_span(call).is_some_and(SpanFacts::has_real_times);
        let slack = if has_real_times { START_ROUNDING_NS } else { 0 };
        call.end.saturating_sub(slack).max(call.start)
    }

    /// Like [`Self::result_available_at`], for any step with these times.
    pub(crate) fn earliest_use(&self, start: u64, end: u64) -> u64 {
        let has_real_times = self.spans.first().is_some_and(SpanFacts::has_real_times);
        let slack = if has_real_times { START_ROUNDING_NS } else { 0 };
        end.saturating_sub(slack).max(start)
    }

    /// The client and the server of MCP each make a span for the same read. This is the inner one.
    pub(crate) fn repeats_mcp_read(&self, span_index: usize) -> bool {
        let is_mcp_read = |index: usize| {
            let span = &self.spans[index];
            span.role == Role::Observation && span.tool.is_mcp
        };
        is_mcp_read(span_index) && self.tree.nodes[span_index].parent.is_some_and(is_mcp_read)
    }

    /// Whether a step that began at `start` could use what ended at `end`. Starts may be rounded.
    pub(crate) fn is_known_by(&self, end: u64, start: u64) -> bool {
        let has_real_times = self.spans.first().is_some_and(SpanFacts::has_real_times);
        let slack = if has_real_times { START_ROUNDING_NS } else { 0 };
        end <= start || end - start < slack
    }

    /// The first model call that could have been given what ended at `end`.
    pub(crate) fn first_turn_after(&self, end: u64) -> Option<&ModelTurn<'a>> {
        let is_too_early =
            |turn: &ModelTurn<'a>| !self.is_known_by(end, self.spans[turn.span_index].start);
        self.turns.get(self.turns.partition_point(is_too_early))
    }

    /// Whether a whole model call took place between two times.
    fn has_turn_between(&self, earlier: u64, later: u64) -> bool {
        self.first_turn_after(earlier)
            .is_some_and(|turn| self.spans[turn.span_index].end <= later)
    }

    /// How many calls began before `time`.
    pub(crate) fn count_calls_before(&self, time: u64) -> usize {
        self.calls.partition_point(|call| call.start < time)
    }
}

/// The id of the decision for one of the questions that a decision model's span answers.
pub(crate) fn choice_id(span_id: SpanId, choice_index: usize) -> SpanId {
    // Far from the indexes of the calls and the verdicts that are derived from the same span.
    const FIRST_INDEX: usize = 1 << 31;
    if choice_index == 0 {
        return span_id;
    }
    derived_span_id(span_id, FIRST_INDEX + choice_index)
}

/// Makes an id for a call or a decision that has no span of its own, by hashing the id of the span
/// that reports it with its `index` within that span.
///
/// These ids are stored, so the hash must never change.
pub(crate) fn derived_span_id(span_id: SpanId, index: usize) -> SpanId {
    const INDEX_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    const MIX_MULTIPLIER: u64 = 0xd6e8_feb8_6659_fd93;

    let offset = (index as u64 + 1).wrapping_mul(INDEX_MULTIPLIER);
    let mut hash = u64::from_be_bytes(span_id.0).wrapping_add(offset);
    for _ in 0..2 {
        hash ^= hash >> 32;
        hash = hash.wrapping_mul(MIX_MULTIPLIER);
    }
    hash ^= hash >> 32;
    SpanId(hash.to_be_bytes())
}
