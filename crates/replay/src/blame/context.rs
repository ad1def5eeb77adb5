//! Finds what in a model's context made it choose badly.
//!
//! [`target`] picks a model call, [`parts`] splits its prompt, and [`search`] decides which parts
//! to remove. [`oracle`] plays each such call as a rollout, in which everything before the call is
//! held as recorded and the SDK or the built-in runner applies the edits.

mod belief;
mod documents;
mod oracle;
mod parts;
mod pieces;
mod report;
pub mod search;
mod subject;
mod target;
mod values;

use std::collections::BTreeSet;

use untaken_conversation::Prompt;
use untaken_model::PartKind;
use untaken_stats::Pairs;

pub(super) use self::belief::entropy;
use self::documents::{Source, sources_in};
pub use self::oracle::Action;
use self::oracle::RolloutOracle;
use self::parts::PromptParts;
pub use self::report::{
    ActionCount, BlamedPart, ContextConclusion, ContextReport, Contrast, PartMeasurement,
};
use self::subject::Subject;
pub(super) use self::target::RecordedRun;
use self::target::Target;
use crate::error::ReplayError;
use crate::plan::RolloutPlan;
use crate::protocol::tool_calls_in;
use crate::runner::RolloutRunner;
use crate::site::SiteKind;

/// Another model is compared with the recorded one on this many calls each.
const ROUNDS_FOR_OTHER_MODEL: u32 = 20;
/// An earlier call is searched only if this many rollouts are left.
const MIN_BUDGET_TO_FOLLOW_BACK: u32 = 40;

pub(super) struct ContextSearch<'r, 'a> {
    pub(super) runner: &'r mut RolloutRunner<'a>,
    pub(super) run: RecordedRun<'r>,
    /// A model to try if the choice is the recorded model's habit.
    pub(super) other_model: Option<&'r str>,
    /// How many rollouts of the budget the search must leave.
    pub(super) reserved_rollouts: u32,
}

impl<'a> ContextSearch<'_, 'a> {
    /// Searches the prompt of a model call. If the call only did what the model had said earlier,
    /// it goes on to the call that said so.
    pub(super) fn of_model_call(
        &mut self,
        first: Target,
    ) -> Result<Option<ContextReport>, ReplayError> {
        let Some(mut report) = self.of_prompt(first)? else {
            return Ok(None);
        };
        let mut target = first;
        while self.runner.rollouts_left() >= self.reserved_rollouts + MIN_BUDGET_TO_FOLLOW_BACK
            && let Some(author) = self.author_of_cause(&report, target)
            && let Some(mut earlier) = self.of_prompt(author)?
            && matches!(
                earlier.conclusion,
                ContextConclusion::Parts | ContextConclusion::Habit
            )
        {
            earlier.followed_from = report.followed_from;
            earlier.followed_from.extend(report.site);
            report = earlier;
            target = author;
        }
        Ok(Some(report))
    }

    /// The call that wrote the strongest cause, if all the causes are earlier replies.
    fn author_of_cause(&self, report: &ContextReport, target: Target) -> Option<Target> {
        let mut causes = report.causes.iter().flatten();
        if causes.any(|cause| cause.kind != PartKind::Reply) {
            return None;
        }
        let strongest = report.causes.first()?.first()?;
        self.run.author_of(&strongest.text, target)
    }

    /// Searches the observations at these sites. It reports only if one of them is a cause.
    pub(super) fn of_observations(
        &mut self,
        sites: &[usize],
    ) -> Result<Option<ContextReport>, ReplayError> {
        let subject = Subject::of_observations(self.run.recording, sites);
        if subject.top_level().open.is_empty() {
            return Ok(None);
        }
        let report = self.search(subject)?;
        Ok((report.conclusion == ContextConclusion::Parts).then_some(report))
    }

    /// `None` if the prompt is not known, or no rollout is left.
    fn of_prompt(&mut self, target: Target) -> Result<Option<ContextReport>, ReplayError> {
        if self.runner.rollouts_left() <= self.reserved_rollouts {
            return Ok(None);
        }
        let Some(prompt) = self.prompt_at(target.site)? else {
            return Ok(None);
        };
        let reply = &self.run.recording.sites[target.site].step.messages;
        let values = match self.run.bad_call() {
            Some(bad) if target.is_direct => values::values_of(&bad.call.arguments),
            _ => tool_calls_in(reply)
                .flat_map(|call| values::values_of(&call["arguments"]))
                .collect(),
        };
        let parts = PromptParts::new(&prompt, &self.sources_before(target.site), values);
        if parts.parts.is_empty() {
            return Ok(None);
        }
        self.search(Subject::Prompt { target, parts }).map(Some)
    }

    /// The user's code is replayed to see what it asks with, since that is what an edit must match.
    fn prompt_at(&mut self, site: usize) -> Result<Option<Prompt>, ReplayError> {
        let recording = self.run.recording;
        if !recording.has_code {
            return self.runner.agent.prompt_to_send(site);
        }
        let plan = RolloutPlan {
            keeps_prompt_at: Some(site),
            rerun_choosers: recording.sites[site].outer.into_iter().collect(),
            ..RolloutPlan::unchanged()
        };
        Ok(self
            .runner
            .play_once(plan)?
            .and_then(|outcome| outcome.prompt))
    }

    /// What the prompt at this site may hold. A document is listed before any observation.
    fn sources_before(&self, site: usize) -> Vec<Source> {
        let recording = self.run.recording;
        let mut sources = Vec::new();
        for document in recording
            .exchange(site)
            .into_iter()
            .flat_map(|exchange| exchange.documents)
        {
            sources.extend(document.text.map(|text| Source {
                kind: PartKind::Document,
                name: document.name,
                text,
            }));
        }
        for observation in recording.sites[..site].iter().rev() {
            if observation.kind == SiteKind::Context {
                sources.extend(sources_in(observation));
            }
        }
        // A short document may be quoted inside a longer one, which must not lose its place to it.
        sources.sort_by_key(|source| {
            (
                source.kind != PartKind::Document,
                usize::MAX - source.text.trim().len(),
            )
        });
        sources
    }

    fn search(&mut self, subject: Subject) -> Result<ContextReport, ReplayError> {
        let recording = self.run.recording;
        let is_direct = subject.target().is_some_and(|target| target.is_direct);
        let bad_tool = match self.run.bad_call() {
            Some(bad) if is_direct => Some(bad.call.name.clone()),
            _ => None,
        };
        let mut reserved_rollouts = self.reserved_rollouts;
        let mut rounds_for_other_model = 0;
        if self.other_model.is_some() {
            rounds_for_other_model = ROUNDS_FOR_OTHER_MODEL.min(self.runner.rollouts_left() / 8);
            reserved_rollouts += 2 * rounds_for_other_model;
        }

        let parts = subject.top_level();
        let part_count = parts.open.len() + parts.presumed_needed.len();
        let mut oracle = RolloutOracle {
            runner: self.runner,
            subject,
            bad_tool: bad_tool.clone(),
            recorded_run_failed: self.run.plain.has_failed(),
            reserved_rollouts,
            lacks_edits: false,
        };
        let result = search::run(&mut oracle, parts)?;

        let mut report = ContextReport::new(&result, &oracle.subject, recording);
        report.tool = bad_tool;
        report.parts = part_count;
        if oracle.lacks_edits {
            report.conclusion = ContextConclusion::CannotEdit;
        }
        if report.conclusion == ContextConclusion::Habit
            && let Some(model) = self.other_model
        {
            report.other_model = Some(compare_models(&mut oracle, model, rounds_for_other_model)?);
        }
        Ok(report)
    }
}

/// Gives the whole context to the recorded model, and to another.
fn compare_models(
    oracle: &mut RolloutOracle<'_, '_>,
    model: &str,
    rounds: u32,
) -> Result<Contrast, ReplayError> {
    let recorded = oracle
        .subject
        .plan_without(&BTreeSet::new(), oracle.runner.recording);
    let other = RolloutPlan {
        model: Some(model.into()),
        ..recorded.clone()
    };
    let mut pairs = Pairs::default();
    for _ in 0..rounds {
        if let [first, second] = &oracle.play(vec![recorded.clone(), other.clone()])?[..] {
            pairs.add(first.is_bad, second.is_bad);
        }
    }
    Ok(pairs.into())
}
