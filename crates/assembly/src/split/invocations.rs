//! Divides a trace into one run for each session and user that its agents served.
//!
//! An *invocation* is an agent's span that is under no other agent, tool or model call, with all that
//! is under it. A span that is above the invocations of only one run goes with that run. Whatever is
//! left goes to the *shared run*: the cron or request span, its own work, and the spans whose
//! invocation has not arrived yet. That run is divided again whenever more of the trace arrives.

mod identity;
mod placement;
mod placer;
mod set_aside;

use bumpalo::Bump;
use foldhash::HashSet;
use untaken_codec::Records;
use untaken_dialects::SpanFacts;
use untaken_privacy::Keys;

use self::placement::Placement;
use self::placer::Placer;
pub use self::set_aside::set_aside_unplaced;
use super::routes::{Route, RouteKind, Routes, number_of, span_id_of};
use super::sources::Sources;
use super::{LoadRecords, Split, Trace};
use crate::rules::Rules;
use crate::shape::Tree;

/// Places the spans of a trace that has been one run so far.
pub(super) fn place_first<'p>(
    trace: Trace<'p>,
    records: &Records,
    spans: &[SpanFacts<'_>],
    tree: &Tree<'_>,
    keys: &Keys,
) -> Placement<'p> {
    let mut routes = Routes::default();
    if !trace.includes_stored {
        routes = routes_without_records(trace);
    }
    Placer::new(trace, routes, spans, tree).place(records, keys)
}

/// The routes of a trace that is one run, and whose records have been deleted.
fn routes_without_records(trace: Trace<'_>) -> Routes {
    let mut routes = trace.routes.clone();
    routes.awaited_in_vain.append(&mut routes.awaited);
    if routes.runs.is_empty() {
        routes.runs.push(Route::new(RouteKind::Unclaimed, 0));
    }

    let route = &mut routes.runs[0];
    let parents: HashSet<u64> = route.parents.iter().copied().collect();
    for number in trace.stored_spans.iter().copied().map(number_of) {
        if route.kind() == RouteKind::Unclaimed || parents.contains(&number) {
            route.outer_spans.push(number);
        } else {
            route.inner_spans.push(number);
        }
    }
    routes
}

/// Divides the new records of a trace that has been split before.
pub(super) fn split_further<E>(
    trace: Trace<'_>,
    rules: &Rules,
    keys: &Keys,
    load: LoadRecords<'_, E>,
) -> Result<Split, E> {
    let mut sources = Sources::new(trace);
    let mut routes = trace.routes.clone();
    let open_shared_run = reopen_shared_run(trace, &mut routes, &mut sources, load)?;
    let placement = place(trace, routes, open_shared_run, &sources, rules, keys);
    if placement.has_found_sub_agent
        && let Some(split) = split_afresh(trace, rules, keys, load)?
    {
        return Ok(split);
    }
    Ok(placement.deal_out(&sources))
}

/// Returns the index of the shared run, if it can still take records.
fn reopen_shared_run<E>(
    trace: Trace<'_>,
    routes: &mut Routes,
    sources: &mut Sources,
    load: LoadRecords<'_, E>,
) -> Result<Option<usize>, E> {
    let mut runs = routes.runs.iter();
    let Some(index) = runs.rposition(|route| route.kind() == RouteKind::Shared) else {
        return Ok(None);
    };
    let run_id = routes.run_id(trace.id, index);
    if let Some(records) = load(run_id)? {
        sources.reopen(run_id, records);
        routes.runs[index].outer_spans.clear();
        routes.awaited.clear();
        return Ok(Some(index));
    }

    routes.awaited_in_vain.append(&mut routes.awaited);
    for route in &mut routes.runs {
        route.is_doubt_final |= route.may_lack_records;
    }
    Ok(None)
}

/// Divides all the records of the trace again, because what was split off as an invocation has turned
/// out to be a sub-agent. Returns `None` if some of them have been deleted.
fn split_afresh<E>(
    trace: Trace<'_>,
    rules: &Rules,
    keys: &Keys,
    load: LoadRecords<'_, E>,
) -> Result<Option<Split>, E> {
    let mut sources = Sources::new(trace);
    for run_id in trace.routes.run_ids(trace.id) {
        let Some(records) = load(run_id)? else {
            return Ok(None);
        };
        sources.reopen(run_id, records);
    }

    let first_run_spans = trace.routes.runs[0].inner_spans.iter().copied();
    let afresh = Trace {
        routes: &Routes::default(),
        stored_spans: &first_run_spans.map(span_id_of).collect(),
        ..trace
    };
    let placement = place(afresh, Routes::default(), None, &sources, rules, keys);
    Ok(Some(placement.deal_out(&sources)))
}

fn place<'p>(
    trace: Trace<'p>,
    routes: Routes,
    open_shared_run: Option<usize>,
    sources: &Sources,
    rules: &Rules,
    keys: &Keys,
) -> Placement<'p> {
    let records = Records::new(&sources.all_records());
    let arena = Bump::new();
    let spans = untaken_dialects::translate(&records, &rules.dialects, &arena);
    let tree = Tree::new(&spans);
    let mut placement = Placer::new(trace, routes, &spans, &tree).place(&records, keys);
    placement.open_shared_run = open_shared_run;
    placement
}
