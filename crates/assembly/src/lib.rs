//! Turns the spans of a run into the rows of Untaken's tables, and into fixtures for replay.
//!
//! A run is a pure function of its spans, and [`assemble`] is that function. It does no I/O and
//! reads no clock, so reading a run that has just arrived and settling it give the same rows. It
//! has three stages:
//!
//! 1. `untaken_dialects` translates each framework's spans into one common form.
//! 2. `shape` works out, from raw values, which spans report the same call, which model call chose
//!    each call, and in what order the calls happened.
//! 3. `rows` builds the rows. Every text passes through the summariser, which masks what is
//!    sensitive.
//!
//! A trace may hold several runs. [`split`] divides its records before they are assembled.
//!
//! Once a run's payloads have expired, it cannot be assembled again. [`append_late_spans`],
//! [`add_late_notes`] and [`revision`] update the stored rows of such a run directly.

pub mod content;
mod data_flow;
pub mod effect;
pub mod fixture;
mod late_spans;
mod mentions;
mod notes;
mod outcome;
mod prices;
mod refusal;
pub mod revision;
mod rows;
mod rules;
mod shape;
pub mod split;

use std::cell::Cell;

use bumpalo::Bump;
use untaken_codec::{Bundle, Records};
use untaken_dialects::SpanFacts;
use untaken_model::{Run, RunId};
use untaken_privacy::{Keys, Summariser};

pub use untaken_dialects::Dialects;

pub use self::late_spans::append_late_spans;
pub use self::prices::{BilledTokens, ModelPrice, Prices};
pub use self::rules::{ActionRules, RuleSections, Rules};
use self::shape::{Shape, Tree};

/// An arena that has grown beyond this size is freed instead of being reused.
const MAX_REUSED_ARENA_BYTES: usize = 1 << 20;

thread_local! {
    /// Each thread reuses its arena, so that the next run finds the memory in the processor's
    /// cache.
    static ARENA: Cell<Bump> = Cell::default();
}

/// Builds the rows of a run from its records.
///
/// Returns `None` if there is nothing to report yet: no records were refused, and all that has
/// arrived is log records that say nothing about an agent.
pub fn assemble(run_id: RunId, bundle: &Bundle, rules: &Rules, keys: &Keys) -> Option<Run> {
    assemble_records(run_id, &Records::new(bundle), rules, keys)
}

fn assemble_records(run_id: RunId, records: &Records, rules: &Rules, keys: &Keys) -> Option<Run> {
    with_arena(|arena| {
        let spans = untaken_dialects::translate(records, &rules.dialects, arena);
        let tree = Tree::new(&spans);
        assemble_translated(run_id, records, spans, tree, rules, keys, arena)
    })
}

fn with_arena<T>(work: impl FnOnce(&Bump) -> T) -> T {
    let mut arena = ARENA.take();
    let result = work(&arena);
    if arena.allocated_bytes() <= MAX_REUSED_ARENA_BYTES {
        arena.reset();
        ARENA.set(arena);
    }
    result
}

fn assemble_translated<'a>(
    run_id: RunId,
    records: &'a Records,
    spans: Vec<SpanFacts<'a>>,
    tree: Tree<'a>,
    rules: &Rules,
    keys: &Keys,
    arena: &'a Bump,
) -> Option<Run> {
    let evaluations = untaken_dialects::read_evaluations(records, arena);
    if spans.is_empty() && records.loss_gaps.is_empty() {
        return None;
    }
    let shape = Shape::with_tree(spans, tree, arena);
    Some(rows::build_run(
        run_id,
        &shape,
        records,
        &evaluations,
        rules,
        keys,
    ))
}

/// Adds the notes in `late_records` to a run whose payloads have expired.
pub fn add_late_notes(mut run: Run, late_records: &Bundle, rules: &Rules, keys: &Keys) -> Run {
    let records = Records::new(late_records);
    let arena = Bump::new();
    let evaluations = untaken_dialects::read_evaluations(&records, &arena);
    let summariser = Summariser::new(keys, &rules.privacy);
    let new_notes = notes::from_evaluations(&evaluations, None, &summariser);
    notes::add_to_run(&mut run, new_notes);
    run
}
