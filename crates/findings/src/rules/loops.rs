//! The agent made a call again and again with the same result, and learnt nothing in between.
//!
//! A *stretch* is a series of calls of which each repeats an earlier call and its result. A new call
//! or a new result ends it. So paging is no loop, and nor is running the tests after each edit.

use foldhash::{HashMap, HashSet};
use untaken_model::{Action, Aspect, ErrorClass, GapKind, Role, Run, SpanId, Text};

use crate::calls::{
    CallKey, HiddenContent, count_possible_repeats, may_lack_steps, outcome_mentions,
};
use crate::signal::{Signal, SignalKind};
use crate::tool_name::ToolName;

/// How often one call must be repeated within a stretch.
const MIN_REPEATS: u32 = 3;
/// The same, for an agent that is waiting for something.
const MIN_REPEATS_OF_WAIT: u32 = 9;

#[rustfmt::skip]
const WAITING_RESULTS: &[&str] = &["pending", "running", "queued", "processing", "in_progress"];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Step<'r> {
    agent: Option<&'r Text>,
    call: CallKey<'r>,
    result: &'r Text,
}

#[derive(Default)]
struct Stretch<'r> {
    repeats_by_call: HashMap<CallKey<'r>, u32>,
    /// The first call that was repeated most.
    most_repeated: Option<&'r Action>,
    most_repeats: u32,
    has_wait: bool,
}

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    if run.actions.len() <= MIN_REPEATS as usize
        || count_possible_repeats(run.actions.iter()) < MIN_REPEATS
        || may_lack_steps_between(run)
    {
        return;
    }
    let hidden = HiddenContent::of(run);
    let mut seen_steps = HashSet::default();
    let mut stretch = Stretch::default();
    let calls_after_a_reply = calls_after_a_reply(run);

    for action in &run.actions {
        // The user may have asked the agent to look again.
        if calls_after_a_reply.contains(&action.span_id) {
            signals.extend(std::mem::take(&mut stretch).signal());
            seen_steps = HashSet::default();
        }
        if let Some(step) = step_of(action, &hidden) {
            let is_new = seen_steps.insert(step);
            if !is_new {
                stretch.add(step.call, action);
                continue;
            }
        }
        // A call that at last gives another result was polling, or was retried with success.
        let ended = std::mem::take(&mut stretch);
        if !CallKey::of(action).is_some_and(|call| ended.repeats_by_call.contains_key(&call)) {
            signals.extend(ended.signal());
        }
    }
    signals.extend(stretch.signal());
}

fn step_of<'r>(action: &'r Action, hidden: &HiddenContent) -> Option<Step<'r>> {
    if hidden.includes(action.span_id) {
        return None;
    }
    Some(Step {
        agent: action.agent.as_ref(),
        call: CallKey::of(action)?,
        result: action
            .stable_result_digest
            .as_ref()
            .or(action.result_digest.as_ref())
            .or(action.error_message.as_ref())?,
    })
}

/// A run that loops may never end, or may outgrow the server's limits. Those gaps cut off only its
/// last steps.
fn may_lack_steps_between(run: &Run) -> bool {
    let is_in_the_middle = |kind: GapKind| {
        kind.hides().contains(&Aspect::Steps)
            && !matches!(
                kind,
                GapKind::RootMissing | GapKind::ParentMissing | GapKind::Refused
            )
    };
    let has_ended = run
        .gaps
        .iter()
        .all(|gap| !matches!(gap.kind, GapKind::RootMissing | GapKind::Refused));
    may_lack_steps(run) && (has_ended || run.gaps.iter().any(|gap| is_in_the_middle(gap.kind)))
}

/// A transcript has a whole conversation in one run, and one span for each of the model's messages.
/// So two of those in a row mean that the model answered the user in between.
fn calls_after_a_reply(run: &Run) -> HashSet<SpanId> {
    let is_transcript = run.overview.started_at.is_none();
    if !is_transcript {
        return HashSet::default();
    }
    let threes = run.spans.windows(3);
    threes
        .filter(|spans| spans[0].role == Role::Model && spans[1].role == Role::Model)
        .map(|spans| spans[2].span_id)
        .collect()
}

impl<'r> Stretch<'r> {
    fn add(&mut self, call: CallKey<'r>, action: &'r Action) {
        let repeats = self.repeats_by_call.entry(call).or_default();
        *repeats += 1;
        if *repeats > self.most_repeats {
            self.most_repeats = *repeats;
            self.most_repeated = Some(action);
        }
        if *repeats == 1 {
            self.has_wait |= is_wait(action);
        }
    }

    fn signal(&self) -> Option<Signal> {
        let min_repeats = if self.has_wait {
            MIN_REPEATS_OF_WAIT
        } else {
            MIN_REPEATS
        };
        if self.most_repeats < min_repeats {
            return None;
        }
        Some(Signal::on_action(
            SignalKind::Loop,
            self.most_repeated?,
            None,
        ))
    }
}

fn is_wait(action: &Action) -> bool {
    action.error_class == Some(ErrorClass::Transient)
        || ToolName::read(&action.name).waits
        || outcome_mentions(action, WAITING_RESULTS)
}
