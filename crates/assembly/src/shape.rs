//! The structure of a run, worked out on raw values.

mod agents;
mod calls;
mod join;
mod order;
mod tree;
mod turns;
mod union;
mod waiting;

use bumpalo::Bump;
use untaken_dialects::Step;
use untaken_model::SpanId;

pub(crate) use self::calls::Call;
pub(crate) use self::join::{Heard, Stopper, Unexecuted, is_answer_tool};
pub(crate) use self::tree::Tree;
pub(crate) use self::turns::Turn;

pub(crate) struct Shape<'a> {
    pub(crate) arena: &'a Bump,
    /// In order of their start. Everything else refers to a step by its index here.
    pub(crate) steps: Vec<Step<'a>>,
    pub(crate) tree: Tree<'a>,
    pub(crate) turns: Vec<Turn<'a>>,
    /// In the order of the run.
    pub(crate) calls: Vec<Call<'a>>,
    pub(crate) unexecuted: Vec<Unexecuted<'a>>,
    /// What reached the model from outside this trace.
    pub(crate) heard: Vec<Heard<'a>>,
    /// The spans whose clocks are known to be off, where causes do not settle their order.
    pub(crate) skewed: Vec<SpanId>,
}

impl<'a> Shape<'a> {
    pub(crate) fn new(mut steps: Vec<Step<'a>>, arena: &'a Bump) -> Self {
        let tree = Tree::new(&steps);
        let turns = turns::find(&mut steps, &tree);
        let join::Joined {
            mut calls,
            unexecuted,
            heard,
        } = join::join(&steps, &tree, &turns, calls::find(&steps, &tree), arena);
        let skewed = order::by_cause(&mut calls, &steps, &tree, &turns, arena);
        agents::mark(&mut calls, &steps, &tree, &turns);
        Self {
            arena,
            steps,
            tree,
            turns,
            calls,
            unexecuted,
            heard,
            skewed,
        }
    }

    /// When a call's result could first be used. Node starts spans on whole milliseconds, so a call can seem to begin
    /// just before the one that fed it has ended.
    pub(crate) fn answered_at(&self, call: &Call<'_>) -> u64 {
        let slack = if call.step.is_some_and(|step| self.steps[step].has_clock()) {
            1_000_000
        } else {
            0
        };
        call.end.saturating_sub(slack).max(call.start)
    }

    /// How many calls began before `time`.
    pub(crate) fn calls_before(&self, time: u64) -> usize {
        self.calls.partition_point(|call| call.start < time)
    }
}

/// An id for the `index`th thing that a span tells of and that has no span of its own. It is stored, so it must never change.
pub(crate) fn derived_id(span: SpanId, index: usize) -> SpanId {
    let mut mixed = u64::from_be_bytes(span.0)
        .wrapping_add((index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    for _ in 0..2 {
        mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    }
    SpanId((mixed ^ mixed >> 32).to_be_bytes())
}
