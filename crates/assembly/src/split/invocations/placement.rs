//! Deals out a trace's records, once it is known which run each span belongs to.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use untaken_codec::{Bundle, Loss, RecordHead};
use untaken_dialects::is_about_a_run;
use untaken_model::{RunId, SpanId};

use crate::split::routes::{Route, RouteKind, Routes, number_of};
use crate::split::sources::Sources;
use crate::split::{Split, Trace};

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// An index into the routes.
    pub(super) route: usize,
    /// The span is within one of the run's invocations.
    pub(super) is_inner: bool,
}

impl Place {
    pub(super) fn inner(route: usize) -> Self {
        Self {
            route,
            is_inner: true,
        }
    }

    pub(super) fn outer(route: usize) -> Self {
        Self {
            route,
            is_inner: false,
        }
    }
}

pub(in crate::split) struct Placement<'p> {
    pub(super) trace: Trace<'p>,
    pub(super) routes: Routes,
    /// A span that is not here goes to the shared run.
    pub(super) places: HashMap<SpanId, Place>,
    /// `None` if a shared run must be started when a record needs one.
    pub(super) open_shared_run: Option<usize>,
    /// When each piece of work started whose run will never be known. Sorted.
    pub(super) unplaced_starts: Vec<u64>,
    /// A span has arrived which shows that a run's invocation was only a sub-agent.
    pub(super) has_found_sub_agent: bool,
}

impl Placement<'_> {
    pub(in crate::split) fn is_split(&self) -> bool {
        self.routes.is_split()
    }

    /// For a trace that is not split.
    pub(in crate::split) fn into_routes_of_whole(mut self) -> Routes {
        if let Some(route) = self.routes.runs.first_mut() {
            route.inner_spans = Vec::new();
            route.outer_spans = Vec::new();
        }
        // A segment keeps the routes of all its runs in memory until it is committed.
        self.routes.runs.shrink_to_fit();
        self.routes
    }

    pub(in crate::split) fn deal_out(mut self, sources: &Sources) -> Split {
        let earlier = self.trace.routes;
        if !self.is_split() {
            let divided =
                BTreeMap::from([(self.trace.id, all_without_markers(self.trace, sources))]);
            return sources.to_split(divided, self.into_routes_of_whole(), earlier);
        }

        let mut dealer = Dealer {
            run_ids: self.routes.run_ids(self.trace.id),
            shared_spans: HashSet::default(),
            placement: &mut self,
        };
        let mut divided = BTreeMap::new();
        for source in &sources.list {
            let run_of = |head: RecordHead<'_>| dealer.run_of_record(head).unwrap_or(source.run_id);
            source.records.divide(&mut divided, run_of);
        }
        let mut has_unplaced_loss = false;
        for loss in sources
            .list
            .iter()
            .flat_map(|source| source.records.losses())
            // One that only lifts others would open a shared run with nothing in it.
            .filter(|loss| loss.is_missing_records())
        {
            has_unplaced_loss |= !dealer.has_seen_span_of(loss);
            let records: &mut Bundle = divided.entry(dealer.run_of_span(loss.span())).or_default();
            records.append(Bundle::from_loss(loss.clone()));
        }

        self.mark_runs_in_doubt(has_unplaced_loss);
        sources.to_split(divided, self.routes, earlier)
    }

    /// A record that was refused may be any run's. Work whose parent was lost may be that of any run
    /// that was under way when it started.
    fn mark_runs_in_doubt(&mut self, has_unplaced_loss: bool) {
        let starts = &self.unplaced_starts;
        for route in &mut self.routes.runs {
            if route.kind() != RouteKind::Invocation {
                continue;
            }
            let first_during = starts.get(starts.partition_point(|&start| start < route.start));
            let overlaps = first_during.is_some_and(|&start| start < route.end);
            route.set_doubt(has_unplaced_loss || overlaps);
        }
    }
}

struct Dealer<'d, 'p> {
    placement: &'d mut Placement<'p>,
    /// One for each route.
    run_ids: Vec<RunId>,
    /// The spans that have gone to the open shared run.
    shared_spans: HashSet<SpanId>,
}

impl Dealer<'_, '_> {
    /// Returns `None` for a record that stays under the id that it was filed under.
    fn run_of_record(&mut self, head: RecordHead<'_>) -> Option<RunId> {
        match head {
            RecordHead::Span { id, .. } => {
                if let Some(id) = id
                    && !self.placement.places.contains_key(&id)
                    && self.shared_spans.insert(id)
                {
                    let index = self.shared_route();
                    let route = &mut self.placement.routes.runs[index];
                    route.outer_spans.push(number_of(id));
                }
                Some(self.run_of_span(id))
            }
            RecordHead::Log(log) => {
                let span_id = SpanId::from_bytes(&log.span_id);
                let is_placed = span_id.is_some_and(|id| self.placement.places.contains_key(&id));
                if is_about_a_run(log) && !is_placed {
                    return None;
                }
                if span_id.is_none() {
                    // Always the same run, so that sending the record again cannot undo an erasure.
                    let mut routes = self.placement.routes.runs.iter();
                    let first = routes.position(|route| route.kind() == RouteKind::Shared);
                    let index = first.unwrap_or_else(|| self.shared_route());
                    return Some(self.run_ids[index]);
                }
                Some(self.run_of_span(span_id))
            }
        }
    }

    fn run_of_span(&mut self, span_id: Option<SpanId>) -> RunId {
        let index = match span_id.and_then(|id| self.placement.places.get(&id)) {
            Some(place) => place.route,
            None => self.shared_route(),
        };
        self.run_ids[index]
    }

    fn has_seen_span_of(&self, loss: &Loss) -> bool {
        loss.span().is_some_and(|id| {
            self.placement.places.contains_key(&id) || self.shared_spans.contains(&id)
        })
    }

    fn shared_route(&mut self) -> usize {
        let placement = &mut *self.placement;
        if let Some(index) = placement.open_shared_run {
            return index;
        }
        let runs = &mut placement.routes.runs;
        let earlier = runs
            .iter()
            .filter(|route| route.kind() == RouteKind::Shared);
        runs.push(Route::shared(earlier.count()));

        let index = runs.len() - 1;
        let run_id = placement.routes.run_id(placement.trace.id, index);
        self.run_ids.push(run_id);
        placement.open_shared_run = Some(index);
        index
    }
}

fn all_without_markers(trace: Trace<'_>, sources: &Sources) -> Bundle {
    let all = sources.all_records();
    let mut divided = BTreeMap::new();
    all.divide(&mut divided, |_head| trace.id);
    let mut records = divided.remove(&trace.id).unwrap_or_default();
    records.append(Bundle::from_losses(all.losses().cloned().collect()));
    records
}
