//! Divides a session into one run for each prompt. A record belongs to the latest prompt at or before
//! its time, or else to the first.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use untaken_codec::proto::LogRecord;
use untaken_codec::{Bundle, RecordHead, Records};
use untaken_dialects::{Prompt, is_about_a_run};

use super::prompt_routes::add_prompts;
use super::routes::Routes;
use super::sources::Sources;
use super::{LoadRecords, Split, Trace};

/// The routes with the new prompts in them.
pub(super) struct NewPrompts {
    pub(super) routes: Routes,
    /// The routes that are new, or that start earlier than they did.
    changed: Vec<usize>,
}

/// The routes' indexes, in order of time.
struct Timeline(BTreeMap<u64, usize>);

impl Timeline {
    fn of(routes: &Routes) -> Self {
        let mut by_start = BTreeMap::new();
        for (index, route) in routes.runs.iter().enumerate() {
            by_start.entry(route.start).or_insert(index);
        }
        Self(by_start)
    }

    fn route_at(&self, time: u64) -> usize {
        let latest = self.0.range(..=time).next_back();
        let entry = latest.or_else(|| self.0.first_key_value());
        entry.map_or(0, |(_start, &index)| index)
    }
}

pub(super) fn add(trace: Trace<'_>, records: &Records, prompts: Vec<Prompt>) -> NewPrompts {
    let mut routes = Routes::default();
    if trace.routes.has_prompts() {
        routes = trace.routes.clone();
    }
    let changed = add_prompts(&mut routes.runs, prompts);
    note_last_times(&mut routes, records);
    NewPrompts { routes, changed }
}

/// Keeps each route's `end` at the time of its last record.
fn note_last_times(routes: &mut Routes, records: &Records) {
    let timeline = Timeline::of(routes);
    let span_times = records.spans.iter().map(|record| record.span.start);
    let logs = records.logs.iter().map(|record| &record.log);
    let log_times = logs.filter(|log| !is_about_a_run(log)).map(time_of);
    for time in span_times.chain(log_times) {
        if let Some(route) = routes.runs.get_mut(timeline.route_at(time)) {
            route.end = route.end.max(time);
        }
    }
}

pub(super) fn split<E>(
    trace: Trace<'_>,
    mut prompts: NewPrompts,
    load: LoadRecords<'_, E>,
) -> Result<Split, E> {
    let sources = reopen_interrupted_runs(trace, &mut prompts, load)?;
    let mut routes = prompts.routes;
    let timeline = Timeline::of(&routes);
    let run_ids = routes.run_ids(trace.id);

    let mut divided = BTreeMap::new();
    for source in &sources.list {
        let mut receivers = BTreeSet::new();
        source.records.divide(&mut divided, |head| {
            let time = match head {
                RecordHead::Log(log) if is_about_a_run(log) => return source.run_id,
                RecordHead::Log(log) => time_of(log),
                RecordHead::Span { start, .. } => start,
            };
            let index = timeline.route_at(time);
            routes.runs[index].end = routes.runs[index].end.max(time);
            receivers.insert(index);
            run_ids[index]
        });

        // A loss has no time, so it may be of any run whose records came with it.
        let losses = Bundle::from_losses(source.records.losses().cloned().collect());
        if losses.is_empty() {
            continue;
        }
        if receivers.is_empty() {
            receivers.insert(timeline.route_at(u64::MAX));
        }
        for index in receivers {
            let records: &mut Bundle = divided.entry(run_ids[index]).or_default();
            records.append(losses.clone());
        }
    }
    Ok(sources.to_split(divided, routes, trace.routes))
}

/// A prompt may arrive after some of its records, which have then gone to the prompt before it.
fn reopen_interrupted_runs<E>(
    trace: Trace<'_>,
    prompts: &mut NewPrompts,
    load: LoadRecords<'_, E>,
) -> Result<Sources, E> {
    let mut sources = Sources::new(trace);
    if trace.includes_stored || !trace.routes.has_prompts() {
        return Ok(sources);
    }

    let earlier = Timeline::of(trace.routes);
    let mut is_reopened = HashMap::default();
    for &index in &prompts.changed {
        let route = &mut prompts.routes.runs[index];
        let holder_index = earlier.route_at(route.start);
        let holder = &trace.routes.runs[holder_index];
        if holder.end < route.start {
            continue;
        }
        if let Entry::Vacant(unknown) = is_reopened.entry(holder_index) {
            let run_id = trace.routes.run_id(trace.id, holder_index);
            let records = load(run_id)?;
            unknown.insert(records.is_some());
            if let Some(records) = records {
                sources.reopen(run_id, records);
            }
        }
        if !is_reopened[&holder_index] && holder.start < route.start {
            route.set_final_doubt();
        }
    }
    Ok(sources)
}

fn time_of(log: &LogRecord) -> u64 {
    if log.time == 0 {
        return log.observed_time;
    }
    log.time
}
