//! Works out from the tree of spans which run each span belongs to.

use foldhash::{HashMap, HashSet};
use untaken_codec::Records;
use untaken_dialects::SpanFacts;
use untaken_model::{Role, SpanId};
use untaken_privacy::{Keys, Raw};

use super::identity::{Directory, Served};
use super::placement::{Place, Placement};
use crate::shape::Tree;
use crate::split::Trace;
use crate::split::routes::{Route, RouteKind, Routes, number_of, span_id_of};

pub(super) struct Placer<'p, 's, 'a> {
    trace: Trace<'p>,
    routes: Routes,
    spans: &'s [SpanFacts<'a>],
    tree: &'s Tree<'a>,
    /// Where the spans of earlier calls went. They stay there.
    earlier: HashMap<SpanId, Place>,
    /// One for each span.
    states: Vec<SpanState<'a>>,
    branches: Vec<Branch<'a>>,
    has_found_sub_agent: bool,
}

#[derive(Clone, Copy, Default)]
struct SpanState<'a> {
    /// From the span itself, or else from the nearest one above it.
    session: Raw<'a>,
    user: Raw<'a>,
    place: Option<Place>,
    /// An index into `branches`.
    branch: Option<usize>,
    /// Whether the span or one under it is an agent's, and whether one is a model or tool call.
    has_agent: bool,
    has_call: bool,
    runs_below: RunsBelow,
    /// Its ancestors have all arrived.
    is_rooted: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum RunsBelow {
    #[default]
    None,
    One(usize),
    Many,
}

impl RunsBelow {
    fn add(&mut self, other: Self) {
        if *self == Self::None {
            *self = other;
        } else if other != Self::None && other != *self {
            *self = Self::Many;
        }
    }
}

/// An outermost agent, tool call or model call, with all that is under it. It is never divided.
struct Branch<'a> {
    top: usize,
    is_invocation: bool,
    session: Raw<'a>,
    user: Raw<'a>,
    /// Some of it has been stored under the trace's id.
    has_stored_span: bool,
    route: Option<usize>,
}

impl<'p, 's, 'a> Placer<'p, 's, 'a> {
    pub(super) fn new(
        trace: Trace<'p>,
        routes: Routes,
        spans: &'s [SpanFacts<'a>],
        tree: &'s Tree<'a>,
    ) -> Self {
        let mut earlier = HashMap::default();
        for (index, route) in routes.runs.iter().enumerate() {
            for &number in &route.inner_spans {
                earlier.insert(span_id_of(number), Place::inner(index));
            }
            for &number in &route.outer_spans {
                earlier.insert(span_id_of(number), Place::outer(index));
            }
        }
        Self {
            trace,
            routes,
            spans,
            tree,
            earlier,
            states: vec![SpanState::default(); spans.len()],
            branches: Vec::new(),
            has_found_sub_agent: false,
        }
    }

    pub(super) fn place(mut self, records: &Records, keys: &Keys) -> Placement<'p> {
        let earlier_parents = self.find_earlier_parents();
        self.note_what_is_below(&earlier_parents);
        self.find_branches();
        self.join_enclosed_runs(&earlier_parents);
        self.route_invocations(keys);
        self.place_branches(&earlier_parents);
        self.place_spans_around_runs();
        self.note_awaited_spans(records);
        if self.routes.is_split() {
            self.remember_places();
            self.tell_runs_what_is_above(keys);
        } else {
            self.remember_ancestors();
        }

        let unplaced_starts = self.starts_of_unplaceable_work();
        Placement {
            trace: self.trace,
            routes: self.routes,
            places: self.earlier,
            open_shared_run: None,
            unplaced_starts,
            has_found_sub_agent: self.has_found_sub_agent,
        }
    }

    /// The new spans that are directly above a run's earlier ones.
    fn find_earlier_parents(&self) -> Vec<EarlierParent> {
        let mut found = Vec::new();
        for (route_index, route) in self.routes.runs.iter().enumerate() {
            for span_id in route.parents.iter().copied().map(span_id_of) {
                if let Some(span) = self.tree.index_of(span_id)
                    && !self.earlier.contains_key(&span_id)
                {
                    found.push(EarlierParent {
                        span,
                        route: route_index,
                    });
                }
            }
        }
        found
    }

    fn note_what_is_below(&mut self, earlier_parents: &[EarlierParent]) {
        for parent in earlier_parents {
            self.states[parent.span].has_agent = true;
        }
        for &index in self.tree.top_down.iter().rev() {
            let role = self.spans[index].role;
            self.states[index].has_agent |= role == Role::Agent;
            self.states[index].has_call |= matches!(role, Role::Model | Role::Tool);
            if let Some(parent) = self.tree.nodes[index].parent {
                self.states[parent].has_agent |= self.states[index].has_agent;
                self.states[parent].has_call |= self.states[index].has_call;
            }
        }
    }

    fn find_branches(&mut self) {
        let awaited_in_vain = self.awaited_in_vain();
        for &index in &self.tree.top_down {
            let span = &self.spans[index];
            let parent = self.tree.nodes[index].parent;
            let parent_place = self.place_of_parent(index);
            self.states[index].is_rooted = match parent {
                Some(parent) => self.states[parent].is_rooted,
                None => span.parent.is_none() || span.has_remote_parent,
            };

            let inherited = parent_place.filter(|place| place.is_inner);
            self.states[index].place = self.earlier.get(&span.id).copied().or(inherited);
            if self.states[index].place.is_some() || span.has_only_logs {
                continue;
            }
            let enclosing = parent.and_then(|parent| self.states[parent].branch);
            let Some(branch_index) = enclosing.or_else(|| self.start_branch(index)) else {
                continue;
            };
            self.states[index].branch = Some(branch_index);

            let branch = &mut self.branches[branch_index];
            branch.has_stored_span |=
                self.trace.stored_spans.contains(&span.id) || awaited_in_vain.contains(&span.id);
            // Some frameworks name the session only on an agent's calls. A sub-agent's is its own.
            if span.role != Role::Agent && self.tree.nodes[index].owner == Some(branch.top) {
                branch.session.fill(span.session.non_empty());
                branch.user.fill(span.user.non_empty());
            }
        }
    }

    /// Returns the new branch's index, or `None` if the span does not start one.
    fn start_branch(&mut self, index: usize) -> Option<usize> {
        let span = &self.spans[index];
        let state = self.states[index];
        let session = span.session.non_empty();
        let user = span.user.non_empty();
        // A chain or a graph has no agent span. Until its ancestors are known, it may be a step of one.
        let is_chain = span.role == Role::Other
            && (session.is_some() || user.is_some())
            && state.has_call
            && !state.has_agent
            && state.is_rooted
            && self.tree.nodes[index].parent.is_some();
        let is_invocation = span.role == Role::Agent || is_chain;
        if !is_invocation && !matches!(span.role, Role::Model | Role::Tool) {
            return None;
        }
        self.branches.push(Branch {
            top: index,
            is_invocation,
            session,
            user,
            has_stored_span: false,
            route: None,
        });
        Some(self.branches.len() - 1)
    }

    /// A parent arrives after its children, and may show that they were sub-agents. Their records
    /// cannot leave their runs here, so the branch joins one of those and is marked as incomplete.
    fn join_enclosed_runs(&mut self, earlier_parents: &[EarlierParent]) {
        for parent in earlier_parents {
            let state = self.states[parent.span];
            let enclosing_route = match state.branch {
                Some(branch) => *self.branches[branch].route.get_or_insert(parent.route),
                None => match state.place {
                    Some(place) => place.route,
                    None => continue,
                },
            };
            self.has_found_sub_agent = true;
            if enclosing_route != parent.route {
                self.routes.runs[enclosing_route].set_final_doubt();
                self.routes.runs[parent.route].set_final_doubt();
            }
        }
    }

    /// Gives each invocation that names a session or a user its run. The trace's id goes to the one
    /// that has been stored under it, or else to the one that ended first.
    fn route_invocations(&mut self, keys: &Keys) {
        self.inherit_sessions_and_users();
        let mut order: Vec<usize> = (0..self.branches.len())
            .filter(|&index| self.branches[index].is_invocation)
            .collect();
        order.sort_by_key(|&index| {
            let branch = &self.branches[index];
            let top = &self.spans[branch.top];
            let is_top_new = !self.trace.stored_spans.contains(&top.id);
            (is_top_new, !branch.has_stored_span, top.end, top.id)
        });

        let mut directory = Directory::of(&self.routes.runs);
        for index in order {
            let branch = &self.branches[index];
            let served = Served {
                session: keys.tag_in_trace(self.trace.id, branch.session),
                user: keys.tag_in_trace(self.trace.id, branch.user),
            };
            if served.is_unknown() || branch.route.is_some() {
                continue;
            }
            let key = number_of(self.spans[branch.top].id);
            let route = match directory.find(served, &self.routes.runs) {
                Some(route) => route,
                None => self.claim_route(key),
            };
            directory.add(served, &mut self.routes.runs, route);
            self.branches[index].route = Some(route);
        }
    }

    /// An invocation that names no session or no user has that of the nearest span above it.
    fn inherit_sessions_and_users(&mut self) {
        for &index in &self.tree.top_down {
            let span = &self.spans[index];
            let above = self.states[self.tree.nodes[index].parent.unwrap_or(index)];
            self.states[index].session = span.session.non_empty().or(above.session);
            self.states[index].user = span.user.non_empty().or(above.user);
        }
        for branch in &mut self.branches {
            branch.session.fill(self.states[branch.top].session);
            branch.user.fill(self.states[branch.top].user);
        }
    }

    /// A request's span may name the user of all the runs under it. Erasing that user must find them.
    fn tell_runs_what_is_above(&mut self, keys: &Keys) {
        for route in &mut self.routes.runs {
            for position in 0..route.parents.len() {
                if let Some(index) = self.tree.index_of(span_id_of(route.parents[position]))
                    && self.states[index].place.is_none()
                {
                    let above = self.states[index];
                    route.inherit(keys.hash_raw(above.session), keys.hash_raw(above.user));
                }
            }
        }
    }

    fn claim_route(&mut self, key: u64) -> usize {
        let runs = &mut self.routes.runs;
        if let Some(first) = runs.first_mut()
            && first.kind() == RouteKind::Unclaimed
        {
            first.set_kind(RouteKind::Invocation);
            return 0;
        }
        let key = if runs.is_empty() { 0 } else { key };
        runs.push(Route::new(RouteKind::Invocation, key));
        runs.len() - 1
    }

    /// Places the spans of the branches that have a run, and notes which runs are under each span.
    fn place_branches(&mut self, earlier_parents: &[EarlierParent]) {
        for parent in earlier_parents {
            let below = RunsBelow::One(parent.route);
            self.states[parent.span].runs_below.add(below);
        }
        for &index in self.tree.top_down.iter().rev() {
            let state = &mut self.states[index];
            if let Some(route) = state.branch.and_then(|branch| self.branches[branch].route) {
                state.place = Some(Place::inner(route));
                state.runs_below = RunsBelow::One(route);
            }
            let below = state.runs_below;
            if let Some(parent) = self.tree.nodes[index].parent {
                self.states[parent].runs_below.add(below);
            }
        }
    }

    /// A span that is above only one run, such as `process_customer`, is that run's. So is the rest
    /// of what is under it.
    fn place_spans_around_runs(&mut self) {
        for &index in &self.tree.top_down {
            let state = self.states[index];
            if state.place.is_some() {
                continue;
            }
            let route = match state.runs_below {
                RunsBelow::One(route) if self.spans[index].parent.is_some() => Some(route),
                RunsBelow::One(_) | RunsBelow::Many => None,
                RunsBelow::None => self.place_of_parent(index).map(|place| place.route),
            };
            if let Some(route) = route
                && self.routes.runs[route].kind() != RouteKind::Shared
            {
                self.states[index].place = Some(Place {
                    route,
                    is_inner: state.branch.is_some(),
                });
            }
        }
    }

    fn note_awaited_spans(&mut self, records: &Records) {
        let mut awaited = Vec::new();
        for index in self.unplaced_work() {
            let span = &self.spans[index];
            awaited.push(number_of(span.parent.unwrap_or(span.id)));
        }
        for record in &records.logs {
            if let Some(span_id) = SpanId::from_bytes(&record.log.span_id)
                && self.tree.index_of(span_id).is_none()
                && !self.earlier.contains_key(&span_id)
            {
                awaited.push(number_of(span_id));
            }
        }
        awaited.sort_unstable();
        awaited.dedup();
        self.routes.awaited = awaited;
    }

    /// The tops of the trees that hold an agent's work, and whose run a missing span would tell.
    fn unplaced_work(&self) -> impl Iterator<Item = usize> {
        (0..self.spans.len()).filter(|&index| {
            let span = &self.spans[index];
            let state = self.states[index];
            self.tree.nodes[index].parent.is_none()
                && (span.parent.is_some() || span.has_only_logs)
                && state.place.is_none()
                && state.runs_below == RunsBelow::None
                && (state.has_agent || state.has_call || span.role != Role::Other)
        })
    }

    /// When each piece of work started whose parent is missing although the trace has ended. Sorted.
    fn starts_of_unplaceable_work(&self) -> Vec<u64> {
        let is_root = |&index: &usize| {
            let span = &self.spans[index];
            let is_above_many = self.states[index].runs_below == RunsBelow::Many;
            !span.has_only_logs
                && (span.parent.is_none() || (span.has_remote_parent && is_above_many))
        };
        if !self.routes.is_split() || !self.tree.top_down.iter().any(is_root) {
            return Vec::new();
        }
        let work = self.unplaced_work().map(|index| &self.spans[index]);
        let is_under_known_span =
            |span: &SpanFacts<'_>| span.parent.is_some_and(|id| self.earlier.contains_key(&id));
        work.filter(|span| !is_under_known_span(span))
            .map(|span| span.start)
            .collect()
    }

    /// Adds the new spans to their routes, and to `earlier`.
    fn remember_places(&mut self) {
        let awaited_in_vain = self.awaited_in_vain();
        for (index, span) in self.spans.iter().enumerate() {
            let Some(place) = self.states[index].place else {
                continue;
            };
            if self.earlier.insert(span.id, place).is_some() {
                continue;
            }
            let route_of_parent = self.place_of_parent(index).map(|place| place.route);
            let route = &mut self.routes.runs[place.route];
            if route_of_parent != Some(place.route) {
                route.parents.extend(span.parent.map(number_of));
            }
            if awaited_in_vain.contains(&span.id) {
                route.set_final_doubt();
            }
            if !place.is_inner {
                route.outer_spans.push(number_of(span.id));
                continue;
            }
            if route.inner_spans.is_empty() || span.start < route.start {
                route.start = span.start;
            }
            route.end = route.end.max(span.end);
            route.inner_spans.push(number_of(span.id));
        }
    }

    /// A trace that is one run lists only the spans above its invocations. Its rows have the others.
    fn remember_ancestors(&mut self) {
        let Some(route) = self.routes.runs.first_mut() else {
            return;
        };
        for (span, state) in self.spans.iter().zip(&self.states) {
            let is_top = state
                .branch
                .is_none_or(|branch| self.spans[self.branches[branch].top].id == span.id);
            if is_top && state.runs_below != RunsBelow::None {
                route.parents.extend(span.parent.map(number_of));
            }
        }
        route.parents.sort_unstable();
        route.parents.dedup();
    }

    fn place_of_parent(&self, index: usize) -> Option<Place> {
        match self.tree.nodes[index].parent {
            Some(parent) => self.states[parent].place,
            None => self.earlier.get(&self.spans[index].parent?).copied(),
        }
    }

    fn awaited_in_vain(&self) -> HashSet<SpanId> {
        let numbers = self.routes.awaited_in_vain.iter().copied();
        numbers.map(span_id_of).collect()
    }
}

/// A span that is directly above the earlier spans of a route.
struct EarlierParent {
    span: usize,
    route: usize,
}
