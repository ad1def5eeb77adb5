//! Finds the route of each prompt, so that a prompt that several sources report is one run.
//!
//! The sources may share no id for a prompt, and each gives it a slightly different time. A prompt
//! with a new key therefore joins the nearest route that its own source has not reported yet.

use std::collections::BTreeMap;

use foldhash::HashMap;
use untaken_dialects::Prompt;

use super::routes::{Route, RouteKind};

/// An agent may start its tools' servers, or choose a model, between two records of one prompt.
const SAME_PROMPT_NS: u64 = 30_000_000_000;

/// A route whose last record is this much older than a prompt is an earlier prompt's.
const QUIET_NS: u64 = 2_000_000_000;

/// Adds the routes that are missing. Returns the indexes of the routes that are new, or that start
/// earlier than they did.
pub(super) fn add_prompts(routes: &mut Vec<Route>, mut prompts: Vec<Prompt>) -> Vec<usize> {
    let mut finder = RouteFinder::new(routes);
    let mut changed = Vec::new();
    prompts.sort_unstable_by_key(|prompt| (prompt.source, prompt.time, prompt.key));
    // Of two prompts at one instant, the second would get no records.
    prompts.dedup_by_key(|prompt| (prompt.source, prompt.time));
    for (position, prompt) in prompts.iter().enumerate() {
        let next = prompts
            .get(position + 1)
            .filter(|next| next.source == prompt.source);
        let index = finder.find_or_add(prompt, next.map(|next| next.time));
        let route = &mut finder.routes[index];
        route.sources |= prompt.source;
        if prompt.time < route.start {
            route.start = prompt.time;
            finder.index_by_start.entry(prompt.time).or_insert(index);
            changed.push(index);
        }
    }
    changed
}

struct RouteFinder<'r> {
    routes: &'r mut Vec<Route>,
    /// The routes before this index have an `end`.
    known_routes: usize,
    index_by_key: HashMap<u64, usize>,
    index_by_start: BTreeMap<u64, usize>,
}

impl<'r> RouteFinder<'r> {
    fn new(routes: &'r mut Vec<Route>) -> Self {
        let mut index_by_key = HashMap::default();
        let mut index_by_start = BTreeMap::new();
        for (index, route) in routes.iter().enumerate() {
            index_by_key.insert(route.key, index);
            index_by_key.extend(route.other_keys.iter().map(|&key| (key, index)));
            index_by_start.entry(route.start).or_insert(index);
        }
        Self {
            known_routes: routes.len(),
            routes,
            index_by_key,
            index_by_start,
        }
    }

    /// `next_time` is that of the same source's next prompt.
    fn find_or_add(&mut self, prompt: &Prompt, next_time: Option<u64>) -> usize {
        if let Some(&index) = self.index_by_key.get(&prompt.key) {
            return index;
        }
        let index = match self.route_from_other_source(prompt, next_time) {
            Some(index) => {
                self.routes[index].other_keys.push(prompt.key);
                index
            }
            None => {
                let mut route = Route::new(RouteKind::Prompt, prompt.key);
                route.start = u64::MAX;
                self.routes.push(route);
                self.routes.len() - 1
            }
        };
        self.index_by_key.insert(prompt.key, index);
        index
    }

    fn route_from_other_source(&self, prompt: &Prompt, next_time: Option<u64>) -> Option<usize> {
        if let Some(&index) = self.index_by_start.get(&prompt.time) {
            return Some(index);
        }
        let before = self.index_by_start.range(..prompt.time).next_back();
        let after = self.index_by_start.range(prompt.time..).next();
        let neighbours = before.into_iter().chain(after);
        let (&start, &index) = neighbours.min_by_key(|(start, _)| start.abs_diff(prompt.time))?;

        let route = &self.routes[index];
        let distance = start.abs_diff(prompt.time);
        let fits_next_better = next_time.is_some_and(|time| start.abs_diff(time) < distance);
        let had_ended =
            index < self.known_routes && route.end.saturating_add(QUIET_NS) < prompt.time;
        let is_same = distance < SAME_PROMPT_NS
            && route.sources & prompt.source == 0
            && !fits_next_better
            && !had_ended;
        is_same.then_some(index)
    }
}
