//! Divides a trace that holds several runs.
//!
//! Records are filed under their trace's id, and nearly always that is one run. There are two
//! exceptions: [`invocations`] of agents for different sessions or users, and the [`prompts`] of a
//! coding agent's session. The first run keeps the trace's id, and the others get ids of their own.
//!
//! A trace is divided as its records arrive, long before it is whole. [`Routes`] remembers where the
//! earlier records went, so the work is proportional to what is new, and it can go on after a run has
//! been erased or has lost its payloads.

mod ids;
mod invocations;
mod prompt_routes;
mod prompts;
mod routes;
mod sources;

use std::collections::BTreeMap;

use bumpalo::Bump;
use foldhash::HashSet;
use untaken_codec::{Bundle, Records};
use untaken_model::{Run, RunId, SpanId};
use untaken_privacy::Keys;

pub use self::ids::{is_split_off, possible_traces};
pub use self::invocations::set_aside_unplaced;
pub use self::routes::Routes;
use self::sources::Sources;
use crate::rules::Rules;
use crate::shape::Tree;

/// What has been filed under one trace's id.
#[derive(Clone, Copy)]
pub struct Trace<'a> {
    pub id: RunId,
    /// The new records, and with them the stored ones if `includes_stored`.
    pub records: &'a Bundle,
    /// This must be true if the trace has not been split and its earlier records are still stored,
    /// and false otherwise.
    pub includes_stored: bool,
    /// As the last call for this trace returned them.
    pub routes: &'a Routes,
    /// The spans that have been stored under the trace's id. Needed only until the trace is split.
    pub stored_spans: &'a HashSet<SpanId>,
}

pub enum Outcome {
    /// The records are all of one run, and this is what they assemble to.
    Whole {
        run: Option<Box<Run>>,
        routes: Routes,
    },
    Split(Split),
}

pub struct Split {
    pub routes: Routes,
    /// The runs that may have changed.
    pub shares: BTreeMap<RunId, Share>,
}

/// The records that go to one run.
pub struct Share {
    pub records: Bundle,
    /// They take the place of the run's stored records. Otherwise they are added to those.
    pub replaces_stored: bool,
}

/// Returns the stored records of one of the trace's runs, or `None` if they have been deleted.
pub type LoadRecords<'a, E> = &'a mut dyn FnMut(RunId) -> Result<Option<Bundle>, E>;

/// Assembles a trace that is one run, and divides a trace that is not. One run's records are decoded
/// and translated only once.
pub fn assemble_or_split<E>(
    trace: Trace<'_>,
    rules: &Rules,
    keys: &Keys,
    load: LoadRecords<'_, E>,
) -> Result<Outcome, E> {
    if is_split_off(trace.id) {
        return Ok(Outcome::Whole {
            run: crate::assemble(trace.id, trace.records, rules, keys).map(Box::new),
            routes: Routes::default(),
        });
    }
    if trace.routes.is_split() && !trace.routes.has_prompts() {
        return invocations::split_further(trace, rules, keys, load).map(Outcome::Split);
    }

    let records = Records::new(trace.records);
    let found = untaken_dialects::find_prompts(&records);
    if found.is_empty() && !trace.routes.has_prompts() {
        return Ok(crate::with_arena(|arena| {
            assemble_or_split_invocations(trace, &records, rules, keys, arena)
        }));
    }
    let new_prompts = prompts::add(trace, &records, found);
    if new_prompts.routes.is_split() {
        return prompts::split(trace, new_prompts, load).map(Outcome::Split);
    }
    Ok(Outcome::Whole {
        run: crate::assemble_records(trace.id, &records, rules, keys).map(Box::new),
        routes: new_prompts.routes,
    })
}

/// For a trace that has been one run so far.
fn assemble_or_split_invocations(
    trace: Trace<'_>,
    records: &Records,
    rules: &Rules,
    keys: &Keys,
    arena: &Bump,
) -> Outcome {
    let spans = untaken_dialects::translate(records, &rules.dialects, arena);
    let tree = Tree::new(&spans);
    let placement = invocations::place_first(trace, records, &spans, &tree, keys);
    if placement.is_split() {
        return Outcome::Split(placement.deal_out(&Sources::new(trace)));
    }
    let routes = placement.into_routes_of_whole();
    let run = crate::assemble_translated(trace.id, records, spans, tree, rules, keys, arena);
    Outcome::Whole {
        run: run.map(Box::new),
        routes,
    }
}
