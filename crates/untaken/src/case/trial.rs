//! Replays a case, shows the rollouts to the rules, and compares them with the baseline.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use untaken_assembly::Rules;
use untaken_assembly::fixture::{Fixture, Prose, Turn};
use untaken_gate::{Gate, Report, Verdict};
use untaken_model::{Completeness, Run};
use untaken_replay::fresh::{self, Played};
use untaken_replay::{End, Judge, Lab, Processes, Record, Terms};
use untaken_reports::diff::{Diff, Divergence, Kind};
use untaken_vocabulary::closed_set;

use super::{Case, FIXTURE, PENDING, Settings};
use crate::error::{Error, Result};
use crate::experiment::{Confinement, Interrupt, Staging, wording};
use crate::subject;
use crate::terminal::note;

closed_set! {
    State {
        /// It behaves as its baseline does.
        Same = "same",
        /// It has no baseline, and its rules alone judge it.
        Played = "played",
        /// It has been recorded again.
        Recorded = "recorded",
        Changed = "changed",
        Undetermined = "undetermined",
    }
}

#[derive(Serialize)]
pub(crate) struct Outcome {
    pub(crate) name: String,
    pub(crate) state: State,
    /// How it changed, or why that could not be told.
    pub(crate) detail: Option<String>,
    pub(crate) divergence: Option<Divergence>,
    pub(crate) rollouts: u32,
    pub(crate) model_calls: u32,
    /// The file that was written: a pending baseline, or the fixture.
    pub(crate) wrote: Option<PathBuf>,
    #[serde(skip)]
    folder: Option<PathBuf>,
    #[serde(skip)]
    fresh: Option<Fixture>,
    /// Whether `fresh` kept every rule.
    #[serde(skip)]
    is_fresh_clean: bool,
    /// Whether a rollout broke a rule that allows no rate, so that more samples cannot help.
    #[serde(skip)]
    has_broken_rule: bool,
}

impl Outcome {
    pub(crate) fn verdict(&self) -> Verdict {
        match self.state {
            State::Same | State::Played | State::Recorded => Verdict::Passed,
            State::Changed => Verdict::Failed,
            State::Undetermined => Verdict::Undetermined,
        }
    }

    /// A new recording replaces the fixture only if its samples kept the rules. Otherwise one that broke them waits, as
    /// any change does.
    pub(crate) fn save(&mut self, has_kept_rules: bool, may_write: bool) -> Result {
        if self.state == State::Recorded && !has_kept_rules {
            (self.state, self.detail) = (
                State::Changed,
                Some("its new recording does not keep the rules".into()),
            );
            // Accepting a lucky sample would turn the case green.
            self.fresh.take_if(|_| self.is_fresh_clean);
        }
        let Some(folder) = self
            .folder
            .as_deref()
            .filter(|_| may_write && self.state != State::Undetermined)
        else {
            return Ok(());
        };
        super::settle(folder, false)?;
        let path = folder.join(if self.state == State::Recorded {
            FIXTURE
        } else {
            PENDING
        });
        self.wrote = self
            .fresh
            .take()
            .map(|fresh| subject::write(&path, &fresh).map(|()| path))
            .transpose()?;
        Ok(())
    }
}

/// What all the cases of one command share.
pub(crate) struct Bench<'b> {
    pub(crate) staging: &'b Staging,
    pub(crate) rules: Rules,
    pub(crate) shared: Option<Gate>,
    /// Whether a live model's rollout is to become the case.
    pub(crate) records: bool,
    pub(crate) samples: std::num::NonZeroU16,
    pub(crate) model_calls_left: u32,
    pub(crate) interrupt: Interrupt,
    /// Starting an agent can take longer than playing it.
    pub(crate) agents: BTreeMap<(Vec<OsString>, Confinement), Processes>,
}

impl Bench<'_> {
    fn terms(&self, record: &Record, settings: &Settings) -> Result<Terms> {
        let mut terms =
            self.staging
                .terms(Judge::failed(), self.model_calls_left, &self.interrupt)?;
        for tool in &settings.reuse {
            let is_result = |site: &&untaken_replay::Site| {
                site.kind() == "tool" && site.name == *tool && site.step.error.is_none()
            };
            terms.stubs.extend(
                record
                    .sites
                    .iter()
                    .find(is_result)
                    .map(|site| (tool.clone(), site.step.value.clone())),
            );
        }
        terms.stubs.extend(settings.stub.clone());
        terms.variable.extend(settings.variable.iter().cloned());
        Ok(Terms {
            approvals: settings.approvals.unwrap_or(terms.approvals),
            ..terms
        })
    }

    /// Also returns what the case's own rules found.
    pub(crate) fn play(&mut self, case: Case, command: Vec<OsString>) -> Result<(Outcome, Report)> {
        let samples = case.samples(self.samples);
        let Case {
            name,
            folder,
            fixture,
            mut settings,
            rules,
        } = case;
        let in_case = |error| match error {
            untaken_replay::Error::Invalid(why) => Error::usage(format!("{name}: {why}")),
            untaken_replay::Error::Undetermined(why) => {
                Error::undetermined(format!("{name}: {why}"))
            }
        };
        let record = Record::new(fixture.clone(), settings.prose.clone()).map_err(in_case)?;
        let resolved = std::mem::take(&mut settings.interventions)
            .resolve(&record)
            .map_err(in_case)?;
        let tools = settings
            .reuse
            .iter()
            .map(String::as_str)
            .chain(settings.prose.tools());
        for unknown in tools.filter(|tool| record.sites.iter().all(|site| site.name != *tool)) {
            note(&format!(
                "{name}: its case.toml names the tool `{unknown}`, which its fixture never calls"
            ));
        }
        // A chooser that a later recording no longer has needs no holding.
        let held = settings
            .hold
            .iter()
            .filter_map(|site| record.find(site).ok())
            .collect();
        let rollouts = settings.rollouts.map_or(1, |it| it.get().into());
        let has_interventions = !resolved.is_empty();
        let has_baseline = folder.is_some() && !has_interventions;
        if !has_baseline && rules.is_empty() && self.shared.is_none() {
            return Err(Error::usage(format!(
                "{name} has an intervention, so only rules can judge it, and it has none"
            )));
        }
        let replayable = |turn: &Turn, prose: &Prose| {
            let mut run = turn.run_to_compare(prose)?;
            turn.keep_replayable(&mut run);
            Some(run)
        };
        let baseline = has_baseline
            .then(|| subject::runs(&fixture, Path::new(&name), &settings.prose, replayable))
            .transpose()?;

        let (terms, mut own) = (self.terms(&record, &settings)?, Gate::new(rules));
        let Settings {
            allow_host,
            allow_write,
            no_sandbox,
            ..
        } = &settings;
        let of_case = Confinement {
            allow_host: allow_host.clone(),
            allow_write: allow_write.clone(),
            no_sandbox: *no_sandbox,
        };
        let agent = match self
            .agents
            .entry((command, self.staging.confinement.and(&of_case)))
        {
            Entry::Occupied(started) => started.into_mut(),
            Entry::Vacant(entry) => {
                let (command, confinement) = entry.key();
                let agent =
                    self.staging
                        .processes(command.clone(), confinement, &self.interrupt)?;
                entry.insert(agent)
            }
        };
        let (detail, divergence, wrote, fresh) = Default::default();
        let state = if has_baseline {
            State::Same
        } else {
            State::Played
        };
        let mut outcome = Outcome {
            name: name.clone(),
            state,
            detail,
            divergence,
            rollouts: 0,
            model_calls: 0,
            wrote,
            folder,
            fresh,
            is_fresh_clean: false,
            has_broken_rule: false,
        };
        let lab = Lab::new(&record, &terms, agent, rollouts.max(samples));
        let played = fresh::play(lab, rollouts, resolved, &held, &self.rules, |played| {
            outcome.rollouts += 1;
            let is_as_recorded = !has_interventions && played.departure.is_none();
            let mut is_clean = true;
            for gate in self.shared.iter_mut().chain([&mut own]) {
                let before = gate.lapses();
                show(
                    gate,
                    &played,
                    &record.turns,
                    is_as_recorded,
                    &settings.prose,
                    &name,
                );
                is_clean &= gate.lapses().of_all == before.of_all;
                outcome.has_broken_rule |= gate.lapses().fatal > before.fatal;
            }
            // Any other change is the code's or the policy's, and waits to be accepted.
            let is_the_models = played
                .departure
                .as_ref()
                .is_some_and(untaken_replay::Departure::is_a_models_request);
            let is_recording = self.records
                && terms.model_calls.load(Relaxed) > 0
                && (is_the_models || !has_baseline);
            if outcome.state == State::Recorded {
                resample(&mut outcome, played, is_clean);
            } else {
                judge(
                    &mut outcome,
                    played,
                    baseline.as_deref(),
                    &settings.prose,
                    is_recording,
                );
                outcome.is_fresh_clean = is_clean;
            }
            outcome.state == State::Recorded && !outcome.has_broken_rule
        });
        match played {
            Err(untaken_replay::Error::Undetermined(why)) => {
                (outcome.state, outcome.detail) = (State::Undetermined, Some(why))
            }
            played => played.map_err(in_case)?,
        }
        let lacks_rollouts = outcome.rollouts < rollouts && outcome.detail.is_none();
        let lacks_samples = outcome.state == State::Recorded
            && !outcome.has_broken_rule
            && outcome.rollouts < samples;
        if lacks_rollouts || lacks_samples {
            (outcome.state, outcome.detail) =
                (State::Undetermined, Some("it was interrupted".into()));
        }
        outcome.model_calls = terms.model_calls.load(Relaxed);
        self.model_calls_left -= outcome.model_calls;
        Ok((outcome, own.finish(Some(&name))))
    }
}

fn stop(played: &Played) -> Option<String> {
    let why = wording::end(&played.end)
        .replace("unsupported: ", "")
        .replace(
            "raise --model-calls",
            "give --record, or raise --model-calls",
        );
    let cause = played
        .departure
        .as_ref()
        .filter(|it| !why.ends_with(&it.how))
        .map(|it| format!("at {}, {}; ", it.site, it.how))
        .unwrap_or_default();
    (!matches!(played.end, End::Finished(_))).then(|| cause + &why)
}

fn show(
    gate: &mut Gate,
    played: &Played,
    turns: &[Turn],
    is_as_recorded: bool,
    prose: &Prose,
    source: &str,
) {
    let mut rollout = played.fixture.clone();
    rollout.inherit_look_alikes(turns);
    let runs: Vec<_> = rollout
        .turns
        .iter()
        .filter_map(|turn| turn.run_to_gate(prose))
        .collect();
    gate.begin_session();
    if !played.is_fresh_draw {
        gate.note_replayed_recording();
    }
    // A rollout that crashed has told nothing, and still counts against a rate.
    if runs.is_empty() {
        gate.check(
            &Run::default(),
            &Completeness::Stopped(stop(played).unwrap_or("it recorded no run".into())),
            Some(source),
        );
    }
    for (at, run) in runs.iter().enumerate() {
        let completeness = match (
            stop(played).filter(|_| at + 1 == runs.len()),
            Completeness::of(run),
        ) {
            (Some(stop), _) => Completeness::Stopped(stop),
            _ if runs.len() > turns.len() => Completeness::Holed(
                "some steps were a run of their own; carry the context into threads and processes"
                    .into(),
            ),
            (_, Completeness::Waiting) if !is_as_recorded => Completeness::Paused,
            (_, completeness) => completeness,
        };
        gate.check(run, &completeness, Some(source));
    }
}

/// The baseline, less what a replay does not repeat.
fn comparable(baseline: &[Run], unplayed: &BTreeSet<untaken_model::SpanId>) -> Vec<Run> {
    let mut runs = baseline.to_vec();
    for run in &mut runs {
        run.actions.retain(|it| !unplayed.contains(&it.span_id));
        run.decisions
            .retain(|it| !unplayed.contains(&it.decision_id));
        run.observations
            .retain(|it| !unplayed.contains(&it.span_id));
    }
    runs
}

/// Takes a further sample of a case that is being recorded again.
fn resample(outcome: &mut Outcome, played: Played, is_clean: bool) {
    if let Some(stop) = stop(&played) {
        if !outcome.has_broken_rule {
            outcome.state = State::Undetermined;
            outcome.detail = Some(format!("sample {} stopped: {stop}", outcome.rollouts));
        }
        return;
    }
    // What is kept must show the verdict: a clean sample if the rules hold, and otherwise one that broke them.
    let is_wanted = |is_clean: bool| is_clean != outcome.has_broken_rule;
    if is_wanted(is_clean) && !is_wanted(outcome.is_fresh_clean) {
        outcome.fresh = Some(played.fixture);
        outcome.is_fresh_clean = is_clean;
    }
}

/// The first rollout that is out of the ordinary speaks for the case.
fn judge(
    outcome: &mut Outcome,
    played: Played,
    baseline: Option<&[Run]>,
    prose: &Prose,
    is_recording: bool,
) {
    if !matches!(outcome.state, State::Same | State::Played) {
        return;
    }
    let stop = stop(&played).or_else(|| {
        played
            .fixture
            .turns
            .is_empty()
            .then(|| "it recorded no run".into())
    });
    let divergence = baseline.and_then(|baseline| {
        let fresh: Vec<_> = played
            .fixture
            .turns
            .iter()
            .filter_map(|turn| turn.run_to_compare(prose))
            .collect();
        let divergence =
            Diff::new([&comparable(baseline, &played.unplayed), &fresh]).first_divergence?;
        // What a rollout did not get to is no change.
        let is_seen = !matches!(
            divergence.change.kind,
            Kind::Removed | Kind::Outcome | Kind::Result | Kind::Commitment
        );
        (stop.is_none() || is_seen).then_some(divergence)
    });
    let change = divergence.as_ref().map(untaken_wording::diff::divergence);
    (outcome.state, outcome.detail) = match (stop, change) {
        (None, change) if is_recording => (State::Recorded, change),
        (None, None) => return,
        (Some(_), _) if baseline.is_none() => return,
        (None, change) => (State::Changed, change),
        (Some(stop), Some(change)) => (
            State::Changed,
            Some(format!("{change}\nThe replay then stopped: {stop}")),
        ),
        (stop, None) => (State::Undetermined, stop),
    };
    outcome.divergence = divergence;
    outcome.fresh = matches!(played.end, End::Finished(_)).then_some(played.fixture);
}
