//! Applies rules to runs, one run at a time. A gate keeps only counts and a bounded number of
//! examples, so it can check any number of runs.

mod asked;
mod checked_run;
mod known_tools;
mod outcome;
mod rule_checker;
mod rule_counts;

use untaken_model::{Action, ApprovalStatus, Completeness, Index, Observation, Run};
use untaken_stats::Unit;

pub use self::asked::{AskedRun, ChangedChoice, EarlierTurns};
use self::checked_run::CheckedRun;
use self::known_tools::KnownTools;
pub use self::outcome::{RunOutcome, RunVerdict};
use self::rule_checker::RuleChecker;
use self::rule_counts::Coverage;
use crate::expression::{EarlierActions, Expression, ReferencedNames, Scope};
use crate::form::{JudgedStep, OpenApprovalRequest};
use crate::report::GateReport;
use crate::rule::Rule;

pub struct Gate {
    checkers: Vec<RuleChecker>,
    /// The variables and fields that any of the rules uses.
    referenced_names: ReferencedNames,
    session: SessionState,
    coverage: Coverage,
    known_tools: KnownTools,
    /// True if the caller has resolved the pseudonyms in each run. A pseudonym that is left is then
    /// known to differ from every text in the rules.
    has_resolved_pseudonyms: bool,
    /// What counts as one piece of evidence for a rate.
    unit: Unit,
}

/// What the gate remembers of the earlier runs of the current session.
struct SessionState {
    earlier_actions: EarlierActions,
    /// True if a run of the session is missing, or may lack steps.
    is_incomplete: bool,
    /// True if a run is missing since the last one that the gate was shown.
    may_lack_previous_turn: bool,
    lacks_code: bool,
    /// The requests for approval at which the previous run was interrupted.
    open_requests: Vec<OpenApprovalRequest>,
}

impl SessionState {
    fn new(checkers: &[RuleChecker]) -> Self {
        let readers = checkers
            .iter()
            .flat_map(|checker| checker.rule.expressions())
            .filter(|expression| expression.references("earlier"));
        Self {
            earlier_actions: EarlierActions::new(readers.count()),
            is_incomplete: false,
            may_lack_previous_turn: false,
            lacks_code: false,
            open_requests: Vec::new(),
        }
    }

    fn end_turn(&mut self, run: &Run) {
        self.open_requests = open_approval_requests(run);
        self.may_lack_previous_turn = false;
    }
}

/// How many runs have not kept a rule so far. A run counts once for each such rule.
#[derive(Clone, Copy, Default)]
pub struct FailureCounts {
    pub broken_or_undetermined: u32,
    /// The runs that broke a rule without a `max_rate`. No later run can make such a rule pass.
    pub fatal: u32,
}

impl Gate {
    pub fn new(rules: Vec<Rule>) -> Self {
        let mut referenced_names = ReferencedNames::new();
        for expression in rules.iter().flat_map(Rule::expressions) {
            referenced_names.extend(expression.referenced_names.iter().cloned());
        }
        let checkers: Vec<RuleChecker> = rules
            .into_iter()
            .enumerate()
            .map(|(rule_index, rule)| RuleChecker::new(rule_index, rule))
            .collect();
        Self {
            session: SessionState::new(&checkers),
            checkers,
            referenced_names,
            coverage: Coverage::default(),
            known_tools: KnownTools::default(),
            has_resolved_pseudonyms: false,
            unit: Unit::RUN,
        }
    }

    /// Counts all the runs of one unit, such as a session, as one piece of evidence for a rate. By
    /// default, each run is a unit.
    #[must_use]
    pub fn grouped_by(self, unit: Unit) -> Self {
        Self { unit, ..self }
    }

    /// Tells the gate that sampling has dropped runs that would otherwise have been checked.
    pub fn note_sampling(&mut self) {
        self.coverage.is_sampled = true;
    }

    /// Tells the gate that an earlier turn of the current session is no longer stored.
    pub fn note_missing_turn(&mut self) {
        self.session.is_incomplete = true;
        self.session.may_lack_previous_turn = true;
    }

    /// Tells the gate that each run has been through [`crate::Pseudonyms::resolve`].
    pub fn note_resolved_pseudonyms(&mut self) {
        self.has_resolved_pseudonyms = true;
    }

    /// Tells the gate that some runs only repeat a recording. A rate then has no interval.
    pub fn note_replayed_recording(&mut self) {
        self.coverage.has_replayed_recordings = true;
    }

    /// Tells the gate that the current session was played by a model alone. A rule about what the
    /// agent's code does is then undetermined wherever it applies.
    pub fn note_code_not_run(&mut self) {
        self.session.lacks_code = true;
    }

    pub fn failure_counts(&self) -> FailureCounts {
        let mut counts = FailureCounts::default();
        for checker in &self.checkers {
            let runs = checker.run_tally();
            counts.broken_or_undetermined += runs.bad + runs.undecided;
            if checker.rule.max_rate.is_none() {
                counts.fatal += runs.bad;
            }
        }
        counts
    }

    /// How many turns of a loop the expressions that read `earlier` have taken in this session.
    pub fn work_in_session(&self) -> u64 {
        self.session.earlier_actions.work_done()
    }

    /// True if a rule uses this variable, or this field. A field is written with a dot: `.session`.
    pub fn references_name(&self, name: &str) -> bool {
        self.referenced_names.contains(name)
    }

    /// The texts that the rules compare values and names with.
    pub fn compared_texts(&self) -> impl Iterator<Item = &str> {
        let other_tools = self.rules().filter_map(|rule| rule.form.other_tools());
        self.expressions()
            .flat_map(|expression| &expression.string_literals)
            .chain(other_tools.flat_map(|tools| tools.sources()))
            .map(String::as_str)
            .chain(self.rules().flat_map(Rule::tool_names))
    }

    /// True if a rule depends on earlier runs. The caller must then show the runs of each session
    /// together and in order.
    pub fn needs_earlier_turns(&self) -> bool {
        self.referenced_names.contains("earlier")
            || self.rules().any(|rule| rule.properties.reads_earlier_turns)
    }

    /// True if a rule reads an approver or a principal, which are stored encrypted.
    pub fn reads_identities(&self) -> bool {
        self.expressions().any(Expression::reads_identity_column)
    }

    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.checkers.iter().map(|checker| &checker.rule)
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.rules().flat_map(Rule::expressions)
    }

    /// Starts a new session. The runs that follow are unrelated to the earlier runs.
    pub fn begin_session(&mut self) {
        self.session = SessionState::new(&self.checkers);
        for checker in &mut self.checkers {
            checker.rule.form.begin_session();
        }
    }

    /// Remembers an earlier turn of the current session without checking it.
    pub fn note_earlier_turn(&mut self, run: &Run) {
        let index = Index::new(run);
        let earlier_actions = &mut self.session.earlier_actions;
        let mut scope = Scope::new(run, &index, &self.referenced_names, earlier_actions);
        for action in &run.actions {
            remember_action(&mut self.checkers, &mut scope, &index, action);
        }
        for observation in &run.observations {
            remember_observation(&mut self.checkers, observation);
        }
        if matches!(
            Completeness::of_recognised_steps(run),
            Completeness::Incomplete(_)
        ) {
            self.session.is_incomplete = true;
        }
        self.session.end_turn(run);
    }

    /// Checks one run against all the rules. `source` names the fixture or case that it came from.
    pub fn check(&mut self, run: &Run, completeness: &Completeness, source: Option<&str>) {
        self.coverage.runs += 1;
        self.known_tools.add_from(run);
        if matches!(completeness, Completeness::Incomplete(_)) {
            self.session.is_incomplete = true;
        }

        let index = Index::new(run);
        let checked_run = CheckedRun {
            run,
            index: &index,
            completeness,
            is_session_incomplete: self.session.is_incomplete,
            may_lack_previous_turn: self.session.may_lack_previous_turn,
            lacks_code: self.session.lacks_code,
            open_requests: &self.session.open_requests,
            has_resolved_pseudonyms: self.has_resolved_pseudonyms,
            source,
            unit_id: self.unit.of(run),
            flips: None,
        };
        let earlier_actions = &mut self.session.earlier_actions;
        let mut scope = Scope::new(run, &index, &self.referenced_names, earlier_actions);

        for checker in &mut self.checkers {
            checker.rule.form.begin_run();
        }
        check_steps_in_order(&mut self.checkers, &checked_run, &mut scope);
        for checker in &mut self.checkers {
            checker.end_run(&checked_run);
        }
        self.session.end_turn(run);
    }

    /// Gives each rule its verdict. `case` names the regression case that the rules belong to.
    pub fn finish(self, case: Option<&str>) -> GateReport {
        let mut report = GateReport {
            runs: self.coverage.runs,
            ..GateReport::default()
        };
        for checker in self.checkers {
            checker.add_to_report(&mut report, &self.coverage, &self.known_tools, case);
        }
        report
    }
}

/// Checks the run as a whole, and then its decisions and actions in the order in which they
/// happened, so that a rule sees only the earlier steps as "earlier".
fn check_steps_in_order(
    checkers: &mut [RuleChecker],
    checked_run: &CheckedRun<'_>,
    scope: &mut Scope<'_>,
) {
    let run = checked_run.run;
    check_step(checkers, checked_run, scope, JudgedStep::Run);

    let mut decisions = run.decisions.iter().peekable();
    let mut observations = run.observations.iter().peekable();
    for action in &run.actions {
        // `after_position` counts the actions before a step, and `position` counts from 1.
        while let Some(observation) =
            observations.next_if(|next| next.after_position < action.position)
        {
            remember_observation(checkers, observation);
        }
        while let Some(decision) = decisions.next_if(|next| next.after_position < action.position) {
            check_step(checkers, checked_run, scope, JudgedStep::Decision(decision));
        }
        check_step(checkers, checked_run, scope, JudgedStep::Action(action));
        remember_action(checkers, scope, checked_run.index, action);
    }

    // The remaining observations and decisions came after the last action.
    for observation in observations {
        remember_observation(checkers, observation);
    }
    for decision in decisions {
        check_step(checkers, checked_run, scope, JudgedStep::Decision(decision));
    }
}

fn check_step(
    checkers: &mut [RuleChecker],
    checked_run: &CheckedRun<'_>,
    scope: &mut Scope<'_>,
    step: JudgedStep<'_>,
) {
    match step {
        JudgedStep::Action(action) => scope.set_current_action(action),
        JudgedStep::Decision(decision) => scope.set_current_decision(decision),
        JudgedStep::Run => {}
    }
    for checker in checkers {
        checker.check_step(step, checked_run, scope);
    }
}

fn remember_action(
    checkers: &mut [RuleChecker],
    scope: &mut Scope<'_>,
    index: &Index<'_>,
    action: &Action,
) {
    scope.add_earlier_action(action);
    for checker in checkers {
        checker.rule.form.note_action(index, action);
    }
}

fn remember_observation(checkers: &mut [RuleChecker], observation: &Observation) {
    for checker in checkers {
        checker.rule.form.note_observation(observation);
    }
}

/// The unanswered requests for approval of a run that a framework interrupted.
fn open_approval_requests(run: &Run) -> Vec<OpenApprovalRequest> {
    if !run.overview.interrupted {
        return Vec::new();
    }
    run.approvals
        .iter()
        .filter(|approval| approval.status == ApprovalStatus::Requested)
        .map(|approval| OpenApprovalRequest {
            tool: approval.action.clone(),
        })
        .collect()
}
