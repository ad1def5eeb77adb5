//! Checks a stored run whose decisions a model has been asked again, with a change.
//!
//! Nothing is played after such a decision. So a rule can judge the calls that the model asked for,
//! in the light of the recorded steps before them, and nothing else.

use untaken_model::{Completeness, Index, Run};

use super::checked_run::CheckedRun;
use super::{Gate, remember_action, remember_observation};
use crate::expression::{Scope, StepKind};
use crate::form::{JudgedStep, RunFlips};
use crate::undetermined::UndeterminedReason;

pub struct AskedRun<'a> {
    /// As it was recorded.
    pub run: &'a Run,
    pub earlier_turns: &'a EarlierTurns,
    pub flips: RunFlips,
    /// Each distinct answer to a changed request. There are none if the change reaches no prompt.
    pub choices: Vec<ChangedChoice>,
}

/// The runs of a session that came before one of them.
#[derive(Default)]
pub struct EarlierTurns {
    /// The oldest first.
    pub runs: Vec<Run>,
    /// True if the session may have had others, which are not stored.
    pub may_lack_some: bool,
}

pub struct ChangedChoice {
    /// The recorded run up to the decision, followed by the calls that the model asked for.
    pub run: Run,
    /// How many of its actions are recorded ones.
    pub recorded_actions: usize,
}

impl Gate {
    /// Tells the gate that some of the runs that it was meant to check were left out.
    pub fn note_unchecked_runs(&mut self) {
        self.coverage.has_unchecked_runs = true;
    }

    /// The names of the rules that [`Self::check_asked`] leaves undetermined wherever they apply.
    pub fn rules_needing_whole_runs(&self) -> impl Iterator<Item = &str> {
        self.rules()
            .filter(|rule| !rule.form.is_about_flips() && !rule.can_judge_choice())
            .map(|rule| rule.name.as_str())
    }

    /// Tells the gate of a tool that a model was offered, so that no rule is taken to misspell it.
    pub fn note_tool(&mut self, name: &str) {
        self.known_tools.add(&name.into());
    }

    /// Counts as one run, which breaks a rule if any of its choices does.
    pub fn check_asked(&mut self, asked: &AskedRun<'_>) {
        self.coverage.runs += 1;
        self.known_tools.add_from(asked.run);
        for choice in &asked.choices {
            self.check_choice(asked, choice);
        }

        self.resume_session(asked.earlier_turns);
        let index = Index::new(asked.run);
        let checked_run = to_checked_run(asked, asked.run, &index, &Completeness::Whole);
        let earlier_actions = &mut self.session.earlier_actions;
        let scope = Scope::new(asked.run, &index, &self.referenced_names, earlier_actions);
        let answers = asked.flips.changed;
        for checker in &mut self.checkers {
            let step = JudgedStep::Run;
            if checker.rule.form.is_about_flips() {
                checker.check_step(step, &checked_run, &scope);
            } else if answers.total() == 0 {
                continue;
            } else if checker.rule.properties.step_kind != StepKind::Action {
                checker.record_undetermined(step, &checked_run, &UndeterminedReason::OnlyChoices);
            } else if answers.undecided > 0 {
                checker.record_undetermined(step, &checked_run, &UndeterminedReason::NoAnswer);
            }
            checker.count_findings(&checked_run);
        }
    }

    fn check_choice(&mut self, asked: &AskedRun<'_>, choice: &ChangedChoice) {
        self.resume_session(asked.earlier_turns);
        let run = &choice.run;
        let index = Index::new(run);
        let completeness = Completeness::of(asked.run);
        let checked_run = CheckedRun {
            is_session_incomplete: self.session.is_incomplete,
            ..to_checked_run(asked, run, &index, &completeness)
        };
        let earlier_actions = &mut self.session.earlier_actions;
        let mut scope = Scope::new(run, &index, &self.referenced_names, earlier_actions);
        for checker in &mut self.checkers {
            checker.rule.form.begin_run();
        }

        let mut observations = run.observations.iter().peekable();
        for (number, action) in run.actions.iter().enumerate() {
            while let Some(observation) =
                observations.next_if(|next| next.after_position < action.position)
            {
                remember_observation(&mut self.checkers, observation);
            }
            scope.set_current_action(action);
            let step = JudgedStep::Action(action);
            for checker in &mut self.checkers {
                if number < choice.recorded_actions {
                    checker.pass_over_step(step, &checked_run, &scope);
                } else {
                    checker.check_chosen_call(step, &checked_run, &scope);
                }
            }
            remember_action(&mut self.checkers, &mut scope, &index, action);
        }
    }

    /// Starts a new session that has had these turns.
    pub fn resume_session(&mut self, earlier_turns: &EarlierTurns) {
        self.begin_session();
        for turn in &earlier_turns.runs {
            self.note_earlier_turn(turn);
        }
        // The missing turn may be the latest.
        if earlier_turns.may_lack_some {
            self.note_missing_turn();
        }
    }
}

fn to_checked_run<'a>(
    asked: &'a AskedRun<'_>,
    run: &'a Run,
    index: &'a Index<'a>,
    completeness: &'a Completeness,
) -> CheckedRun<'a> {
    CheckedRun {
        run,
        index,
        completeness,
        is_session_incomplete: false,
        may_lack_previous_turn: false,
        lacks_code: false,
        open_requests: &[],
        has_resolved_pseudonyms: false,
        source: None,
        unit_id: asked.flips.unit,
        flips: Some(&asked.flips),
    }
}
