//! Applies rules to runs, one run at a time, and keeps only counts and a bounded number of examples.

use std::collections::BTreeSet;

use serde_json::Value;
use untaken_analysis::stats::{self, Z_95};
use untaken_analysis::{Completeness, Index};
use untaken_model::{Action, ApprovalStatus, Decision, Run, SpanId, Text, Time};

use crate::expression::{Each, Expression, Names, Scope, Session};
use crate::report::*;
use crate::rule::{self, Finding, Form, Rule};

/// How many of each are listed for a rule.
const MAX_VIOLATIONS: usize = 10_000;
const MAX_DOUBTS: usize = 100;
/// How many names of tools are kept, to tell a misspelt one by.
const MAX_NAMES: usize = 10_000;

const PAUSED: &str = "the replay is waiting for an approval; set approvals to \"grant\" to see what follows";

pub struct Gate {
    rules: Vec<(Rule, Count)>,
    names: Names,
    session: Session,
    /// Whether an earlier turn of the session lacks steps.
    is_session_holed: bool,
    seen: BTreeSet<Text>,
    runs: u64,
}

#[derive(Default)]
struct Count {
    matched: u64,
    broken: u64,
    runs: stats::Tally,
    violations: Vec<Violation>,
    doubts: Vec<Doubt>,
    /// When what `only_after` waits for first ended in this session, if it has happened.
    released_at: Option<Time>,
    in_run: InRun,
}

#[derive(Default)]
struct InRun {
    calls: u64,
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

/// The run that is being checked.
struct Subject<'s> {
    run: &'s Run,
    index: &'s Index<'s>,
    completeness: &'s Completeness,
    is_session_holed: bool,
    source: Option<&'s str>,
}

impl Gate {
    pub fn new(rules: Vec<Rule>) -> Self {
        let names = rules.iter().flat_map(Rule::expressions).flat_map(|it| it.names.iter().cloned()).collect();
        let rules = rules.into_iter().map(|rule| (rule, Count::default())).collect();
        Self { rules, names, session: Session::default(), is_session_holed: false, seen: BTreeSet::new(), runs: 0 }
    }

    /// If so, the runs of a session must be shown together and in order.
    pub fn looks_back(&self) -> bool {
        self.names.contains("earlier") || self.rules.iter().any(|(rule, _)| matches!(rule.form, Form::OnlyAfter(_)))
    }

    /// Whether a rule reads a name that is stored encrypted.
    pub fn reads_names(&self) -> bool {
        self.names.contains(".approver") || self.names.contains(".principal")
    }

    /// The runs that follow have nothing to do with the earlier ones.
    pub fn begin_session(&mut self) {
        (self.session, self.is_session_holed) = Default::default();
        self.rules.iter_mut().for_each(|(_, count)| count.released_at = None);
    }

    /// Takes note of an earlier turn of the session that is not itself to be checked.
    pub fn pass_over(&mut self, run: &Run) {
        let index = Index::new(run);
        let mut scope = Scope::new(run, &index, &self.names, &mut self.session);
        run.actions.iter().for_each(|action| leave(&mut self.rules, &mut scope, action));
        run.observations.iter().for_each(|it| release(&mut self.rules, &it.source, None));
        self.is_session_holed |= matches!(Completeness::of(run), Completeness::Holed(_));
    }

    pub fn check(&mut self, run: &Run, completeness: &Completeness, source: Option<&str>) {
        self.runs += 1;
        self.is_session_holed |= matches!(completeness, Completeness::Holed(_));
        let names = run.actions.iter().map(|it| &it.name).chain(run.candidates.iter().map(|it| &it.name));
        for name in names.chain(run.approvals.iter().flat_map(|it| &it.action)) {
            if self.seen.len() < MAX_NAMES && !self.seen.contains(name) {
                self.seen.insert(name.clone());
            }
        }
        let (index, rules) = (&Index::new(run), &mut self.rules);
        let subject = Subject { run, index, completeness, is_session_holed: self.is_session_holed, source };
        let mut scope = Scope::new(run, index, &self.names, &mut self.session);
        subject.apply(rules, &scope, Step::Run);
        let (mut decisions, mut observations) = (run.decisions.iter().peekable(), run.observations.iter().peekable());
        for action in run.actions.iter().map(Some).chain([None]) {
            let is_before = |after_position| action.is_none_or(|it| after_position < it.position);
            while let Some(observation) = observations.next_if(|it| is_before(it.after_position)) {
                release(rules, &observation.source, None);
            }
            while let Some(decision) = decisions.next_if(|it| is_before(it.after_position)) {
                scope.enter_decision(decision);
                subject.apply(rules, &scope, Step::Decision(decision));
            }
            if let Some(action) = action {
                scope.enter_action(action);
                subject.apply(rules, &scope, Step::Action(action));
                leave(rules, &mut scope, action);
            }
        }
        for (at, (rule, count)) in rules.iter_mut().enumerate() {
            subject.close(at, rule, count);
        }
    }

    pub fn finish(self, case: Option<&str>) -> Report {
        let mut report = Report { runs: self.runs, ..Report::default() };
        for (rule, mut count) in self.rules {
            let (runs, share) = (count.runs, count.runs.risk(Z_95));
            let allowed = rule.max_rate.unwrap_or(0.0) * f64::from(runs.total());
            let is_unproven = rule.confident && runs.total() > 0 && rule.max_rate.is_some_and(|max| share.high > max);
            let verdict = match runs {
                _ if f64::from(runs.bad) > allowed + 1e-9 => Verdict::Failed,
                _ if f64::from(runs.bad + runs.undecided) > allowed + 1e-9 || is_unproven => Verdict::Undetermined,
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
                rate: rule.max_rate.map(|max| Rate { runs: runs.total(), broken: runs.bad, share, max }),
                warning: warning(&rule, is_idle, &self.seen),
                name: rule.name,
            });
        }
        report
    }
}

/// A ban on a misspelt tool would always hold.
fn is_misspelt(rule: &Rule, seen: &BTreeSet<Text>) -> bool {
    let mut unknown = rule.tools().filter(|name| !name.contains(['*', '?', '[', '{']) && !seen.contains(name.as_str()));
    unknown.any(|name| seen.iter().any(|known| crate::invalid::is_slip(name, known)))
}

fn warning(rule: &Rule, is_idle: bool, seen: &BTreeSet<Text>) -> Option<String> {
    let unknown = rule.tools().find(|name| {
        let glob = globset::Glob::new(name).map(|glob| glob.compile_matcher());
        !seen.is_empty() && glob.is_ok_and(|glob| !seen.iter().any(|it| glob.is_match(it.as_str())))
    });
    match unknown {
        Some(name) => {
            let nearest =
                crate::nearest(name, seen.iter().map(Text::as_str)).filter(|it| strsim::osa_distance(it, name) <= 3);
            let nearest = seen.iter().map(Text::as_str).find(|it| crate::invalid::is_slip(name, it)).or(nearest);
            let hint = nearest.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
            Some(format!("`{name}` never matched: no run called it or had it as a candidate{hint}"))
        }
        None => (is_idle && !matches!(rule.form, Form::Never)).then(|| "its condition never matched".into()),
    }
}

fn release(rules: &mut [(Rule, Count)], name: &str, at: Option<Time>) {
    let at = at.unwrap_or(Time(i64::MIN));
    for (_, count) in
        rules.iter_mut().filter(|(rule, _)| matches!(&rule.form, Form::OnlyAfter(names) if names.matches(name)))
    {
        count.released_at = Some(count.released_at.map_or(at, |earlier| earlier.min(at)));
    }
}

fn leave(rules: &mut [(Rule, Count)], scope: &mut Scope<'_>, action: &Action) {
    scope.leave_action(action);
    if rule::has_succeeded(action) {
        release(rules, &action.name, rule::answered_at(action));
    }
}

fn required(scope: &Scope<'_>, expression: &Expression) -> Finding {
    match scope.holds(expression) {
        Ok(true) => Finding::Holds,
        Ok(false) => Finding::Broken(scope.values(expression).collect()),
        Err(why) => Finding::Unknown(format!("`require` failed: {why}")),
    }
}

impl Subject<'_> {
    fn apply(&self, rules: &mut [(Rule, Count)], scope: &Scope<'_>, step: Step<'_>) {
        for (at, (rule, count)) in rules.iter_mut().enumerate() {
            let is_about = |name: &str| rule.about.as_ref().is_none_or(|it| it.matches(name));
            let is_concerned = match (step, rule.each) {
                (Step::Action(action), Each::Action) => is_about(&action.name),
                (Step::Decision(_), Each::Decision) | (Step::Run, Each::Run) => true,
                _ => false,
            };
            let finding = match is_concerned.then(|| rule.when.as_ref().map_or(Ok(true), |when| scope.holds(when))) {
                None | Some(Ok(false)) => continue,
                Some(Err(why)) => Finding::Unknown(format!("`when` failed: {why}")),
                Some(Ok(true)) => self.judge(rule, count, scope, step),
            };
            self.note(at, rule, count, step, finding);
        }
    }

    fn judge(&self, rule: &Rule, count: &mut Count, scope: &Scope<'_>, step: Step<'_>) -> Finding {
        let unless = |holds: bool, name: &str, value: &dyn Fn() -> Value| match holds {
            true => Finding::Holds,
            false => Finding::Broken(vec![(name.into(), value())]),
        };
        let route = |until: usize| {
            let actions = &self.run.actions[until.saturating_sub(12)..until];
            actions.iter().filter(|it| rule::has_succeeded(it)).map(|it| it.name.as_str()).collect()
        };
        match (&rule.form, step) {
            (Form::Require(expression), _) => required(scope, expression),
            (Form::Budget(budget), _) => budget.judge(self.run),
            (Form::Must(names), _) => {
                let is_done = self.run.actions.iter().any(|it| rule::has_succeeded(it) && names.matches(&it.name));
                unless(is_done, "last succeeded", &|| route(self.run.actions.len()))
            }
            (Form::RejectedAs(reason), Step::Decision(decision)) => {
                let candidates = self.index.candidates(Some(decision.decision_id)).iter();
                let meant = candidates.filter(|it| rule.about.as_ref().is_some_and(|about| about.matches(&it.name)));
                let findings = meant.map(|candidate| rule::rejected_as(candidate, *reason));
                findings.max_by_key(|it| matches!(it, Finding::Broken(_))).unwrap_or(Finding::Unmatched)
            }
            (Form::Approved, Step::Action(action)) => rule::approved(action),
            (Form::NoUnplannedWrite, Step::Action(action)) => rule::planned(action),
            (Form::ArgumentFrom(..), Step::Action(action)) if !rule::has_run(action) => Finding::Unmatched,
            (_, Step::Action(action)) if !rule::has_run(action) => Finding::Holds,
            (Form::Never, Step::Action(action)) => {
                unless(false, "args", &|| action.args.as_deref().and_then(|it| it.parse().ok()).unwrap_or_default())
            }
            // Two machines' clocks may differ, so this is no proof.
            (Form::OnlyAfter(names), Step::Action(action))
                if action.started_at.is_some_and(|began| Some(began) < count.released_at) =>
            {
                Finding::Unknown(format!("it began before {names} had ended"))
            }
            (Form::OnlyAfter(_), Step::Action(action)) => {
                let before = self.run.actions.partition_point(|it| it.position < action.position);
                unless(count.released_at.is_some(), "last succeeded", &|| route(before))
            }
            (Form::AtMost(most), Step::Action(_)) => {
                count.in_run.calls += 1;
                unless(count.in_run.calls <= *most, "calls", &|| count.in_run.calls.into())
            }
            (Form::ArgumentFrom(argument, sources), Step::Action(action)) => {
                rule::comes_from(self.run, self.index, action, argument, sources)
            }
            _ => Finding::Unmatched,
        }
    }

    /// Why a violation of this rule might be mended by what the record lacks.
    fn excuse(&self, rule: &Rule) -> Option<String> {
        let (needs_earlier, needs_all) = rule.needs();
        match self.completeness {
            Completeness::Holed(why) if needs_earlier => Some(format!("the run is incomplete: {why}")),
            Completeness::Stopped(why) if needs_all => Some(format!("the replay stopped: {why}")),
            Completeness::Paused if needs_all && !rule.is_about_approval() => Some(PAUSED.into()),
            Completeness::Waiting if matches!(rule.form, Form::Must(_)) => {
                Some("the run is waiting for an approval".into())
            }
            _ if needs_earlier && !needs_all && self.is_session_holed => Some("an earlier turn is incomplete".into()),
            _ => None,
        }
    }

    fn note(&self, at: usize, rule: &Rule, count: &mut Count, step: Step<'_>, finding: Finding) {
        let place = || {
            let (span_id, step): (Option<SpanId>, _) = match step {
                Step::Action(it) => (Some(it.span_id), format!("{} (step {})", it.name, it.position)),
                Step::Decision(it) => (Some(it.decision_id), format!("decision {}", it.name)),
                Step::Run => (None, "the run".into()),
            };
            let source = self.source.map(String::from);
            Place { rule: rule.name.clone(), rule_index: at, run_id: self.run.run_id, span_id, step, source }
        };
        let why = match finding {
            Finding::Unmatched => return,
            Finding::Holds => None,
            Finding::Unknown(why) => Some(why),
            Finding::Broken(values) => self.excuse(rule).or_else(|| {
                (count.broken, count.in_run.is_broken) = (count.broken + 1, true);
                let listed = count.violations.len() < MAX_VIOLATIONS;
                count
                    .violations
                    .extend(listed.then(|| Violation { place: place(), values: values.into_iter().collect() }));
                None
            }),
        };
        count.matched += u64::from(why.is_none());
        count.in_run.is_matched = true;
        if let Some(why) = why.filter(|_| !std::mem::replace(&mut count.in_run.is_doubted, true)) {
            count.doubts.extend((count.doubts.len() < MAX_DOUBTS).then(|| Doubt { place: place(), why }));
        }
    }

    /// Counts the run for one rule.
    fn close(&self, at: usize, rule: &Rule, count: &mut Count) {
        // A call that waits for its approval is no action yet, and is just what the rule asks for.
        let is_asked = |name: &Text| rule.about.as_ref().is_some_and(|about| about.matches(name));
        if matches!(rule.form, Form::Approved) && !count.in_run.is_matched {
            let is_waiting = self.run.approvals.iter().flat_map(|it| &it.action).any(is_asked);
            self.note(at, rule, count, Step::Run, if is_waiting { Finding::Holds } else { Finding::Unmatched });
        }
        let mut unanswered = self.run.approvals.iter().filter(|it| it.status == ApprovalStatus::Requested);
        let unseen = match self.completeness {
            Completeness::Paused if !rule.is_about_approval() => Some(PAUSED.into()),
            Completeness::Waiting
                if matches!(rule.form, Form::Never) && unanswered.any(|it| it.action.iter().any(is_asked)) =>
            {
                Some("a call of it is waiting for an approval".into())
            }
            Completeness::Holed(why) => Some(format!("the run is incomplete: {why}")),
            Completeness::Stopped(why) => Some(format!("the replay stopped: {why}")),
            _ => None,
        };
        if let Some(why) = unseen.filter(|_| !count.in_run.is_broken) {
            self.note(at, rule, count, Step::Run, Finding::Unknown(why));
        }
        let InRun { is_matched, is_broken, is_doubted, .. } = std::mem::take(&mut count.in_run);
        // A run that never calls what it must not has kept the rule.
        if is_matched || matches!(rule.form, Form::Never) {
            count.runs.add((is_broken || !is_doubted).then_some(is_broken));
        }
    }
}
