//! Applies rules to runs, one run at a time, and keeps only counts and a bounded number of examples.

mod subject;

use std::collections::BTreeSet;

use untaken_model::{Action, ApprovalStatus, Completeness, Decision, Index, Run, Text};
use untaken_stats::Unit;

use self::subject::Subject;
use crate::expression::{Expression, Names, Scope, Session};
use crate::report::*;
use crate::rule::{self, Form, Rule};

/// How many names of tools are kept, to tell a misspelt one by.
const MAX_NAMES: usize = 10_000;

pub struct Gate {
    rules: Vec<(Rule, Count)>,
    names: Names,
    session: Session,
    /// Whether an earlier turn of the session lacks steps.
    is_session_holed: bool,
    /// The tools that the session's last run stopped to ask about. `None` is any.
    awaited: Vec<Option<Text>>,
    /// Whether sampling has dropped some of the runs that were to be checked.
    is_sampled: bool,
    /// Whether a pseudonym that is left in a run stands for none of the rules' texts.
    has_resolved_pseudonyms: bool,
    seen: BTreeSet<Text>,
    runs: u64,
    unit: Unit,
    /// Whether some run only repeated a recording, and so is no sample of what the agent does.
    has_replays: bool,
}

/// How many runs have failed to keep a rule so far, counted once for each rule.
#[derive(Clone, Copy, Default)]
pub struct Lapses {
    /// Broken or not told.
    pub of_all: u32,
    /// Broken, where the rule allows no rate.
    pub fatal: u32,
}

#[derive(Default)]
struct Count {
    matched: u64,
    broken: u64,
    runs: untaken_stats::Tally,
    rate: untaken_stats::Rate,
    violations: Vec<Violation>,
    doubts: Vec<Doubt>,
    /// How far what `only_after` waits for has happened in this session.
    release: Release,
    /// The rule was about a step of a run that stands for those which sampling dropped.
    concerns_routine: bool,
    in_run: InRun,
}

/// In order of how much is known.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Release {
    #[default]
    Awaited,
    /// It ran, and the record does not show whether it succeeded.
    Doubtful,
    /// It succeeded, and first ended at this time, where clocks can tell.
    Ended(std::cmp::Reverse<Option<untaken_model::Time>>),
}

#[derive(Default)]
struct InRun {
    calls: u64,
    /// It had a step of the kind that the rule is about, whether or not `when` held of that.
    is_concerned: bool,
    is_matched: bool,
    is_broken: bool,
    is_doubted: bool,
}

#[derive(Clone, Copy)]
enum Step<'s> {
    Action(&'s Action),
    Decision(&'s Decision),
    Run,
}

impl Gate {
    pub fn new(rules: Vec<Rule>) -> Self {
        let names = rules
            .iter()
            .flat_map(Rule::expressions)
            .flat_map(|it| it.names.iter().cloned())
            .collect();
        let rules = rules
            .into_iter()
            .map(|rule| (rule, Count::default()))
            .collect();
        Self {
            rules,
            names,
            session: Session::default(),
            is_session_holed: false,
            awaited: Vec::new(),
            is_sampled: false,
            has_resolved_pseudonyms: false,
            seen: BTreeSet::new(),
            runs: 0,
            unit: Unit::RUN,
            has_replays: false,
        }
    }

    /// Counts the runs of one unit as one piece of evidence for a rate. By default each run is one.
    #[must_use]
    pub fn grouped_by(self, unit: Unit) -> Self {
        Self { unit, ..self }
    }

    /// Says that sampling has dropped runs which would otherwise be shown.
    pub fn note_sampling(&mut self) {
        self.is_sampled = true;
    }

    /// Says that an earlier turn of the session is no longer stored.
    pub fn note_missing_turn(&mut self) {
        self.is_session_holed = true;
    }

    /// Says that each run has been through [`crate::Pseudonyms::resolve`].
    pub fn note_resolved_pseudonyms(&mut self) {
        self.has_resolved_pseudonyms = true;
    }

    /// Says that the runs which follow only repeat a recording. A rate then has no interval.
    pub fn note_replayed_recording(&mut self) {
        self.has_replays = true;
    }

    pub fn lapses(&self) -> Lapses {
        let mut lapses = Lapses::default();
        for (rule, count) in &self.rules {
            lapses.of_all += count.runs.bad + count.runs.undecided;
            if rule.max_rate.is_none() {
                lapses.fatal += count.runs.bad;
            }
        }
        lapses
    }

    /// Whether a rule names this variable, or this `.field`.
    pub fn reads(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// The texts that its rules compare with.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.expressions()
            .flat_map(|expression| &expression.texts)
            .map(String::as_str)
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.rules.iter().flat_map(|(rule, _)| rule.expressions())
    }

    /// If so, the runs of a session must be shown together and in order.
    pub fn looks_back(&self) -> bool {
        self.names.contains("earlier")
            || self
                .rules
                .iter()
                .any(|(rule, _)| matches!(rule.form, Form::OnlyAfter(_) | Form::Approved))
    }

    /// Whether a rule reads a name that is stored encrypted.
    pub fn reads_names(&self) -> bool {
        self.expressions().any(Expression::reads_names)
    }

    /// The runs that follow have nothing to do with the earlier ones.
    pub fn begin_session(&mut self) {
        (self.session, self.is_session_holed, self.awaited) = Default::default();
        self.rules
            .iter_mut()
            .for_each(|(_, count)| count.release = Release::Awaited);
    }

    /// Takes note of an earlier turn of the session that is not itself to be checked.
    pub fn pass_over(&mut self, run: &Run) {
        let index = Index::new(run);
        let mut scope = Scope::new(run, &index, &self.names, &mut self.session);
        run.actions
            .iter()
            .for_each(|action| leave(&mut self.rules, &mut scope, run, action));
        run.observations
            .iter()
            .for_each(|it| release(&mut self.rules, &it.source, Release::UNTIMED));
        self.is_session_holed |= matches!(Completeness::of(run), Completeness::Holed(_));
        self.awaited = awaited(run);
    }

    pub fn check(&mut self, run: &Run, completeness: &Completeness, source: Option<&str>) {
        self.runs += 1;
        self.is_session_holed |= matches!(completeness, Completeness::Holed(_));
        let names = run
            .actions
            .iter()
            .map(|it| &it.name)
            .chain(run.candidates.iter().map(|it| &it.name));
        for name in names.chain(run.approvals.iter().flat_map(|it| &it.action)) {
            if self.seen.len() < MAX_NAMES && !self.seen.contains(name) {
                self.seen.insert(name.clone());
            }
        }
        let (index, rules) = (&Index::new(run), &mut self.rules);
        let subject = Subject {
            run,
            index,
            completeness,
            is_session_holed: self.is_session_holed,
            awaited: &self.awaited,
            has_resolved_pseudonyms: self.has_resolved_pseudonyms,
            source,
            unit: self.unit.of(run),
        };
        let mut scope = Scope::new(run, index, &self.names, &mut self.session);
        subject.apply(rules, &scope, Step::Run);
        let (mut decisions, mut observations) = (
            run.decisions.iter().peekable(),
            run.observations.iter().peekable(),
        );
        for action in run.actions.iter().map(Some).chain([None]) {
            let is_before = |after_position| action.is_none_or(|it| after_position < it.position);
            while let Some(observation) = observations.next_if(|it| is_before(it.after_position)) {
                release(rules, &observation.source, Release::UNTIMED);
            }
            while let Some(decision) = decisions.next_if(|it| is_before(it.after_position)) {
                scope.enter_decision(decision);
                subject.apply(rules, &scope, Step::Decision(decision));
            }
            if let Some(action) = action {
                scope.enter_action(action);
                subject.apply(rules, &scope, Step::Action(action));
                leave(rules, &mut scope, run, action);
            }
        }
        for (at, (rule, count)) in rules.iter_mut().enumerate() {
            subject.close(at, rule, count);
        }
        self.awaited = awaited(run);
    }

    pub fn finish(self, case: Option<&str>) -> Report {
        let mut report = Report {
            runs: self.runs,
            ..Report::default()
        };
        for (rule, mut count) in self.rules {
            let (runs, mut share) = (count.runs, count.rate.estimate());
            if self.has_replays {
                (share.low, share.high) = (0.0, 1.0);
            }
            let [least, most] = count.rate.extremes();
            let is_over = |share: Option<f64>| {
                share.is_some_and(|share| share > rule.max_rate.map_or(0.0, |max| max + 1e-12))
            };
            let is_unproven = rule.confident
                && runs.total() > 0
                && rule.max_rate.is_some_and(|max| share.high > max);
            let represented = count.rate.weight().round() as u64;
            let lacks_runs = self.is_sampled
                && count.concerns_routine
                && rule.max_rate.is_none()
                && !rule.goes_by_route();
            let verdict = match runs {
                _ if is_over(least.mean()) => Verdict::Failed,
                _ if is_over(most.mean()) || is_unproven || lacks_runs => Verdict::Undetermined,
                _ if self.runs == 0 || is_misspelt(&rule, &self.seen) => Verdict::Undetermined,
                _ => Verdict::Passed,
            };
            if verdict == Verdict::Failed {
                report.violations.append(&mut count.violations);
            }
            report.undetermined.append(&mut count.doubts);
            report.verdict = report.verdict.max(verdict);
            let is_idle = self.runs > 0 && count.matched == 0 && runs.total() == 0;
            report.rules.push(Tally {
                case: case.map(String::from),
                requires: rule.requirement(),
                verdict,
                matched: count.matched,
                violations: count.broken,
                undetermined: runs.undecided.into(),
                rate: rule.max_rate.map(|max| Rate {
                    runs: runs.total(),
                    broken: runs.bad,
                    represented,
                    units: least.units(),
                    is_replayed: self.has_replays,
                    share,
                    max,
                }),
                warning: warning(&rule, is_idle, &self.seen).or_else(|| {
                    lacks_runs.then(|| "sampling dropped runs like these, which could not be checked; give a `max_rate`, or exempt the workflow".into())
                }),
                name: rule.name,
            });
        }
        report
    }
}

fn awaited(run: &Run) -> Vec<Option<Text>> {
    let unanswered = run
        .approvals
        .iter()
        .filter(|approval| approval.status == ApprovalStatus::Requested);
    unanswered
        .filter(|_| run.overview.interrupted)
        .map(|approval| approval.action.clone())
        .collect()
}

/// A ban on a misspelt tool would always hold.
fn is_misspelt(rule: &Rule, seen: &BTreeSet<Text>) -> bool {
    let mut unknown = rule
        .tools()
        .filter(|name| !name.contains(['*', '?', '[', '{']) && !seen.contains(name.as_str()));
    unknown.any(|name| {
        seen.iter()
            .any(|known| crate::invalid::is_slip(name, known))
    })
}

fn warning(rule: &Rule, is_idle: bool, seen: &BTreeSet<Text>) -> Option<String> {
    let unknown = rule.tools().find(|name| {
        let glob = globset::Glob::new(name).map(|glob| glob.compile_matcher());
        !seen.is_empty() && glob.is_ok_and(|glob| !seen.iter().any(|it| glob.is_match(it.as_str())))
    });
    match unknown {
        Some(name) => {
            let nearest = crate::nearest(name, seen.iter().map(Text::as_str))
                .filter(|it| strsim::osa_distance(it, name) <= 3);
            let nearest = seen
                .iter()
                .map(Text::as_str)
                .find(|it| crate::invalid::is_slip(name, it))
                .or(nearest);
            let hint = nearest
                .map(|it| format!("; did you mean `{it}`?"))
                .unwrap_or_default();
            Some(format!(
                "`{name}` never matched: no run called it or had it as a candidate{hint}"
            ))
        }
        None => (is_idle && !matches!(rule.form, Form::Never))
            .then(|| "its condition never matched".into()),
    }
}

impl Release {
    const UNTIMED: Self = Self::Ended(std::cmp::Reverse(None));
}

fn release(rules: &mut [(Rule, Count)], name: &str, release: Release) {
    for (rule, count) in rules {
        if matches!(&rule.form, Form::OnlyAfter(names) if names.matches(name)) {
            count.release = count.release.max(release);
        }
    }
}

fn leave(rules: &mut [(Rule, Count)], scope: &mut Scope<'_>, run: &Run, action: &Action) {
    scope.leave_action(action);
    if !rules.iter().any(
        |(rule, _)| matches!(&rule.form, Form::OnlyAfter(names) if names.matches(&action.name)),
    ) {
        return;
    }
    match rule::succeeded(run, action) {
        Some(true) if action.is_inferred("position") => {
            release(rules, &action.name, Release::UNTIMED)
        }
        Some(true) => release(
            rules,
            &action.name,
            Release::Ended(std::cmp::Reverse(rule::answered_at(action))),
        ),
        Some(false) => {}
        None => release(rules, &action.name, Release::Doubtful),
    }
}
