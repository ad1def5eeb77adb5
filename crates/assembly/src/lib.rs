//! A run is a pure function of its spans. [`assemble`] is that function: it does no I/O and reads no clock, and it
//! serves fresh data and settling alike.
//!
//! [`shape`] works out, on raw values, which spans are one call and which model call chose it. [`rows`] turns that
//! into the model, with every text passing through the summariser. [`diff`], [`cohort`], [`whatif`] and [`doctor`] read
//! those rows and nothing else.

pub mod effect;
pub mod fixture;
mod graft;
mod influence;
mod notes;
mod outcome;
pub mod revision;
mod rows;
mod rules;
mod shape;

use std::cell::Cell;

use bumpalo::Bump;
use untaken_codec::{Bundle, Records};
use untaken_model::{Run, RunId};
use untaken_privacy::{Keys, Summariser};

pub use self::graft::graft;
pub use self::rules::{ActionRules, Prices, RuleSections, Rules};

/// `None` while nothing has been refused, and nothing has arrived but log records that say nothing of an agent.
pub fn assemble(run_id: RunId, bundle: &Bundle, rules: &Rules, keys: &Keys) -> Option<Run> {
    thread_local!(static ARENA: Cell<Bump> = Cell::default());
    let (records, mut arena) = (Records::new(bundle), ARENA.take());
    let (steps, evaluations) = (
        untaken_dialects::translate(&records, &arena),
        untaken_dialects::evaluations(&records, &arena),
    );
    let has_rows = !steps.is_empty() || !records.losses.is_empty();
    let run = has_rows.then(|| {
        rows::build(
            run_id,
            &shape::Shape::new(steps, &arena),
            &records,
            &evaluations,
            rules,
            keys,
        )
    });
    // The next run finds it in the processor's cache.
    if arena.allocated_bytes() <= 1 << 20 {
        arena.reset();
        ARENA.set(arena);
    }
    run
}

/// Adds the notes among late records to a run whose payloads have gone.
pub fn annotate(mut run: Run, late: &Bundle, rules: &Rules, keys: &Keys) -> Run {
    let (records, arena) = (Records::new(late), Bump::new());
    notes::add(
        &mut run,
        notes::read(
            &untaken_dialects::evaluations(&records, &arena),
            None,
            &Summariser::new(keys, &rules.privacy),
        ),
    );
    run
}
