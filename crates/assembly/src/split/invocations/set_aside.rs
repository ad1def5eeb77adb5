//! Moves the spans that may be another customer's out of a run that is about to be erased.
//!
//! While a trace has only one run, that run also holds the spans whose agent span has not arrived.
//! Those that wait for the same span are a *group*, and move together. A group stays, and is erased,
//! if anything ties it to the run.

use std::collections::BTreeMap;
use std::ops::Range;

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use untaken_codec::{Bundle, RecordHead, Records};
use untaken_dialects::SpanFacts;
use untaken_model::{Role, RunId, SpanId};
use untaken_privacy::Keys;

use super::routes_without_records;
use crate::rules::Rules;
use crate::shape::Tree;
use crate::split::routes::{Route, Routes, number_of, span_id_of};
use crate::split::sources::Sources;
use crate::split::{Split, Trace, ids};

/// For each span that may move, the missing span that its group waits for.
type Groups = HashMap<SpanId, SpanId>;

/// Splits a trace that is one run, so that the spans which may be another customer's are in its shared
/// run. Returns `None` if there are none. `trace.records` must be all of the stored records.
/// `holds_subject` says whether some records hold the identifier that is being erased.
pub fn set_aside_unplaced(
    trace: Trace<'_>,
    rules: &Rules,
    keys: &Keys,
    holds_subject: &dyn Fn(&Records) -> bool,
) -> Option<Split> {
    if !trace.routes.may_hold_other_invocations() {
        return None;
    }
    let records = Records::new(trace.records);
    let arena = Bump::new();
    let spans = untaken_dialects::translate(&records, &rules.dialects, &arena);
    let own_time = time_of_run(&trace.routes.runs[0], &spans)?;

    let mut groups = find_groups(trace, &spans, &own_time, keys);
    drop_groups_with_subject(&mut groups, trace, holds_subject);
    if groups.is_empty() {
        return None;
    }

    let routes = routes_with_shared_run(trace, &groups, &own_time);
    let shared_id = routes.run_id(trace.id, 1);
    let mut divided = BTreeMap::new();
    let run_of = |head: RecordHead<'_>| group_of(head, &groups).map_or(trace.id, |_| shared_id);
    trace.records.divide(&mut divided, run_of);
    let losses = Bundle::from_losses(trace.records.losses().cloned().collect());
    divided.entry(trace.id).or_default().append(losses);
    Some(Sources::new(trace).to_split(divided, routes, trace.routes))
}

/// From the start of the run's first invocation to the end of its last, with the spans above them.
/// Returns `None` if the trace's root has arrived: a parent that is missing then counts as lost.
fn time_of_run(route: &Route, spans: &[SpanFacts<'_>]) -> Option<Range<u64>> {
    let ancestors = ancestors_of(route);
    let mut time: Option<Range<u64>> = None;
    for span in spans.iter().filter(|span| !span.has_only_logs) {
        let parent = span.parent?;
        let is_invocation = span.role == Role::Agent && ancestors.contains(&parent);
        if is_invocation || ancestors.contains(&span.id) {
            let so_far = time.unwrap_or(span.start..span.end);
            time = Some(so_far.start.min(span.start)..so_far.end.max(span.end));
        }
    }
    time
}

/// Leaves out a group that hangs from a span above the run, or that names the run's session or user.
/// It also leaves out one that has work which started during the run, unless that names another user.
fn find_groups(
    trace: Trace<'_>,
    spans: &[SpanFacts<'_>],
    own_time: &Range<u64>,
    keys: &Keys,
) -> Groups {
    let route = &trace.routes.runs[0];
    let ancestors = ancestors_of(route);
    let is_same =
        |own: Option<u64>, value| own.is_some() && own == keys.tag_in_trace(trace.id, value);

    let tree = Tree::new(spans);
    let mut groups = Groups::default();
    let mut own_groups = HashSet::default();
    let mut concurrent_groups = HashSet::default();
    let mut groups_of_other_users = HashSet::default();
    for &index in &tree.top_down {
        let span = &spans[index];
        let parent = tree.nodes[index].parent;
        let inherited = parent.and_then(|parent| groups.get(&spans[parent].id).copied());
        let awaited = inherited.or(span.parent).unwrap_or(span.id);
        groups.insert(span.id, awaited);
        if ancestors.contains(&awaited)
            || ancestors.contains(&span.id)
            || is_same(route.session, span.session.non_empty())
            || is_same(route.user, span.user.non_empty())
        {
            own_groups.insert(awaited);
        }
        if own_time.contains(&span.start) {
            concurrent_groups.insert(awaited);
        }
        // Another session is not enough, because a sub-agent may have a session of its own.
        let user = span.user.non_empty();
        if route.user.is_some() && user.is_some() && !is_same(route.user, user) {
            groups_of_other_users.insert(awaited);
        }
    }
    own_groups.extend(concurrent_groups.difference(&groups_of_other_users));
    groups.retain(|_span, awaited| !own_groups.contains(awaited));

    // The log records of the missing span move with its group.
    let awaited: Vec<SpanId> = groups.values().copied().collect();
    groups.extend(awaited.into_iter().map(|id| (id, id)));
    groups
}

fn drop_groups_with_subject(
    groups: &mut Groups,
    trace: Trace<'_>,
    holds_subject: &dyn Fn(&Records) -> bool,
) {
    // Records are divided by run id, so each group is given one here.
    let id_of = |awaited| ids::split_off(trace.id, number_of(awaited));
    let mut divided = BTreeMap::new();
    let run_of = |head: RecordHead<'_>| group_of(head, groups).map_or(trace.id, id_of);
    trace.records.divide(&mut divided, run_of);
    divided.remove(&trace.id);

    let mut without_subject: HashSet<RunId> = HashSet::default();
    for (id, records) in &divided {
        if !holds_subject(&Records::new(records)) {
            without_subject.insert(*id);
        }
    }
    groups.retain(|_span, awaited| without_subject.contains(&id_of(*awaited)));
}

/// The spans that stay are listed as those of an erased run are, so their late children follow them.
fn routes_with_shared_run(trace: Trace<'_>, groups: &Groups, own_time: &Range<u64>) -> Routes {
    let stored = trace.stored_spans.iter().copied();
    let (moving, staying): (HashSet<SpanId>, HashSet<SpanId>) =
        stored.partition(|id| groups.contains_key(id));
    let mut routes = routes_without_records(Trace {
        stored_spans: &staying,
        ..trace
    });
    routes.runs[0].start = own_time.start;
    routes.runs[0].end = own_time.end;

    let awaited = routes.awaited_in_vain.iter().copied();
    (routes.awaited, routes.awaited_in_vain) =
        awaited.partition(|&number| groups.contains_key(&span_id_of(number)));

    let mut shared = Route::shared(0);
    shared.outer_spans = moving.into_iter().map(number_of).collect();
    routes.runs.push(shared);
    routes
}

fn ancestors_of(route: &Route) -> HashSet<SpanId> {
    route.parents.iter().copied().map(span_id_of).collect()
}

fn group_of(head: RecordHead<'_>, groups: &Groups) -> Option<SpanId> {
    let span_id = match head {
        RecordHead::Span { id, .. } => id,
        RecordHead::Log(log) => SpanId::from_bytes(&log.span_id),
    };
    groups.get(&span_id?).copied()
}
