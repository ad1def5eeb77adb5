//! What each rule says of the run that is being checked.

use std::cmp::Reverse;

use serde_json::Value;
use untaken_model::{
    Action, ApprovalStatus, Aspect, Completeness, Gap, GapKind, Index, Run, Sampled, SpanId, Text,
};
use untaken_privacy::{Patterns, is_summary};

use super::{Count, InRun, Release, Step};
use crate::expression::{Each, Scope};
use crate::report::{Doubt, Place, Violation};
use crate::rule::{self, Finding, Form, Rule};

/// How many of each are listed for a rule.
const MAX_VIOLATIONS: usize = 10_000;
const MAX_DOUBTS: usize = 100;
const PAUSED: &str =
    "the replay is waiting for an approval; set approvals to \"grant\" to see what follows";

pub(super) struct Subject<'s> {
    pub(super) run: &'s Run,
    pub(super) index: &'s Index<'s>,
    pub(super) completeness: &'s Completeness,
    pub(super) is_session_holed: bool,
    pub(super) awaited: &'s [Option<Text>],
    pub(super) has_resolved_pseudonyms: bool,
    pub(super) source: Option<&'s str>,
    pub(super) unit: Option<u64>,
}

fn broken_by(name: &str, value: impl Into<Value>) -> Finding {
    Finding::Broken(vec![(name.into(), value.into())])
}

impl Subject<'_> {
    pub(super) fn apply(&self, rules: &mut [(Rule, Count)], scope: &Scope<'_>, step: Step<'_>) {
        for (at, (rule, count)) in rules.iter_mut().enumerate() {
            let is_concerned = match step {
                Step::Action(action) => {
                    rule.each == Each::Action
                        && rule
                            .about
                            .as_ref()
                            .is_none_or(|about| about.matches(&action.name))
                }
                Step::Decision(_) => rule.each == Each::Decision,
                Step::Run => rule.each == Each::Run,
            };
            if !is_concerned {
                continue;
            }
            count.in_run.is_concerned = true;
            if let Some(column) = self.unreadable_pseudonym(rule) {
                self.note(
                    at,
                    rule,
                    count,
                    step,
                    Finding::Unknown(format!("it reads `{column}`, which is a pseudonym here")),
                );
                continue;
            }
            let finding = match rule
                .when
                .as_ref()
                .map_or(Ok(true), |when| scope.holds(when))
            {
                Ok(false) => continue,
                Ok(true) => self.judge(rule, count, scope, step),
                Err(why) => Finding::Unknown(format!("`when` failed: {why}")),
            };
            self.note(at, rule, count, step, finding);
        }
    }

    /// The column, if the rule reads a person's id that this run has only as a pseudonym.
    fn unreadable_pseudonym(&self, rule: &Rule) -> Option<&'static str> {
        let overview = &self.run.overview;
        for (field, value) in [
            (".user_id", &overview.user_id),
            (".session", &overview.session),
            (".thread", &overview.thread),
        ] {
            for expression in rule
                .expressions()
                .filter(|expression| expression.names.contains(field))
            {
                let reads_its_text = expression.source.contains(&format!("{field}."));
                let may_equal_a_text =
                    !self.has_resolved_pseudonyms && !expression.texts.is_empty();
                if value.as_deref().is_some_and(is_summary) && (reads_its_text || may_equal_a_text)
                {
                    return Some(&field[1..]);
                }
            }
        }
        None
    }

    fn judge(&self, rule: &Rule, count: &mut Count, scope: &Scope<'_>, step: Step<'_>) -> Finding {
        let of_action = |judge: &mut dyn FnMut(&Action) -> Finding| match step {
            Step::Action(action) => judge(action),
            Step::Decision(_) | Step::Run => Finding::Unmatched,
        };
        let unless_held_back = |judge: &mut dyn FnMut(&Action) -> Finding| {
            of_action(&mut |action| {
                if rule::has_run(action) {
                    judge(action)
                } else {
                    Finding::Holds
                }
            })
        };
        // No wildcard: a new form must say here how it is judged.
        match &rule.form {
            Form::Require(expression) => match scope.holds(expression) {
                Ok(true) => Finding::Holds,
                Ok(false) => Finding::Broken(scope.values(expression).collect()),
                Err(why) => Finding::Unknown(format!("`require` failed: {why}")),
            },
            Form::Budget(budget) => budget.judge(self.run),
            Form::Must(names) => self.must(names),
            Form::RejectedAs(reason) => {
                let Step::Decision(decision) = step else {
                    return Finding::Unmatched;
                };
                let candidates = self.index.candidates(Some(decision.decision_id)).iter();
                let meant = candidates.filter(|candidate| {
                    rule.about
                        .as_ref()
                        .is_some_and(|about| about.matches(&candidate.name))
                });
                let findings = meant.map(|candidate| rule::rejected_as(candidate, *reason));
                findings
                    .max_by_key(|finding| matches!(finding, Finding::Broken(_)))
                    .unwrap_or(Finding::Unmatched)
            }
            Form::Approved => of_action(&mut |action| {
                let was_awaited = self
                    .awaited
                    .iter()
                    .any(|tool| tool.as_ref().is_none_or(|tool| *tool == action.name));
                rule::approved(action, was_awaited)
            }),
            Form::NoUnplannedWrite => of_action(&mut rule::planned),
            Form::ArgumentFrom(argument, sources) => of_action(&mut |action| {
                if rule::has_run(action) {
                    rule::comes_from(self.run, self.index, action, argument, sources)
                } else {
                    Finding::Unmatched
                }
            }),
            Form::Never => unless_held_back(&mut |action| {
                broken_by(
                    "args",
                    action
                        .args
                        .as_deref()
                        .and_then(|args| args.parse::<Value>().ok())
                        .unwrap_or_default(),
                )
            }),
            Form::OnlyAfter(names) => {
                unless_held_back(&mut |action| self.only_after(action, names, count.release))
            }
            Form::AtMost(most) => unless_held_back(&mut |_| {
                count.in_run.calls += 1;
                if count.in_run.calls <= *most {
                    Finding::Holds
                } else {
                    broken_by("calls", count.in_run.calls)
                }
            }),
        }
    }

    /// The last few actions that succeeded among the first `until`.
    fn route(&self, until: usize) -> Value {
        let actions = &self.run.actions[until.saturating_sub(12)..until];
        actions
            .iter()
            .filter(|action| rule::has_succeeded(action))
            .map(|action| action.name.as_str())
            .collect()
    }

    fn must(&self, names: &Patterns) -> Finding {
        let mut finding = broken_by("last succeeded", self.route(self.run.actions.len()));
        for action in self
            .run
            .actions
            .iter()
            .filter(|action| names.matches(&action.name))
        {
            match rule::succeeded(self.run, action) {
                Some(true) => return Finding::Holds,
                Some(false) => {}
                None => finding = Finding::Unknown(format!("the result of {names} was not seen")),
            }
        }
        finding
    }

    fn only_after(&self, action: &Action, names: &Patterns, release: Release) -> Finding {
        match release {
            Release::Awaited => {
                let before = self
                    .run
                    .actions
                    .partition_point(|earlier| earlier.position < action.position);
                broken_by("last succeeded", self.route(before))
            }
            Release::Doubtful => Finding::Unknown(format!("the result of {names} was not seen")),
            // Two machines' clocks may differ, so this is no proof.
            Release::Ended(Reverse(ended_at))
                if action.started_at.is_some()
                    && action.started_at < ended_at
                    && !action.is_inferred("position") =>
            {
                Finding::Unknown(format!("it began before {names} had ended"))
            }
            Release::Ended(_) => Finding::Holds,
        }
    }

    /// The first gap that could hide one of these.
    fn gap_hiding(&self, aspects: &[Aspect]) -> Option<&Gap> {
        self.run.gaps.iter().find(|gap| {
            gap.kind
                .hides()
                .iter()
                .any(|hidden| aspects.contains(hidden))
        })
    }

    /// Why a violation of this rule might be mended by what the record lacks.
    fn excuse(&self, rule: &Rule) -> Option<String> {
        let (needs_earlier, needs_all) = rule.needs();
        match self.completeness {
            Completeness::Holed(why) if needs_earlier => {
                Some(format!("the run is incomplete: {why}"))
            }
            Completeness::Stopped(why) if needs_all => Some(format!("the replay stopped: {why}")),
            Completeness::Paused if needs_all && !rule.is_about_approval() => Some(PAUSED.into()),
            Completeness::Waiting if matches!(rule.form, Form::Must(_)) => {
                Some("the run is waiting for an approval".into())
            }
            _ if needs_earlier && !needs_all && self.is_session_holed => {
                Some("an earlier turn is incomplete, or no longer stored".into())
            }
            // An expression may be false for want of a value. A short form is broken by what was seen.
            _ if matches!(rule.form, Form::Require(_)) => {
                let mut lacking = rule.aspects();
                lacking.retain(|aspect| {
                    matches!(aspect, Aspect::Content | Aspect::Sources | Aspect::Lines)
                });
                self.gap_hiding(&lacking).map(incomplete)
            }
            _ => None,
        }
    }

    fn note(&self, at: usize, rule: &Rule, count: &mut Count, step: Step<'_>, finding: Finding) {
        let why = match finding {
            Finding::Unmatched => return,
            Finding::Holds => None,
            Finding::Unknown(why) => Some(why),
            Finding::Broken(values) => {
                let excuse = self.excuse(rule);
                if excuse.is_none() {
                    count.broken += 1;
                    count.in_run.is_broken = true;
                    if count.violations.len() < MAX_VIOLATIONS {
                        count.violations.push(Violation {
                            place: self.place(at, rule, step),
                            values: values.into_iter().collect(),
                        });
                    }
                }
                excuse
            }
        };
        count.in_run.is_matched = true;
        let Some(why) = why else {
            return count.matched += 1;
        };
        if !count.in_run.is_doubted && count.doubts.len() < MAX_DOUBTS {
            count.doubts.push(Doubt {
                place: self.place(at, rule, step),
                why,
            });
        }
        count.in_run.is_doubted = true;
    }

    fn place(&self, at: usize, rule: &Rule, step: Step<'_>) -> Place {
        let (span_id, step): (Option<SpanId>, _) = match step {
            Step::Action(action) => (
                Some(action.span_id),
                format!("{} (step {})", action.name, action.position),
            ),
            Step::Decision(decision) => (
                Some(decision.decision_id),
                format!("decision {}", decision.name),
            ),
            Step::Run => (None, "the run".into()),
        };
        let source = self.source.map(String::from);
        Place {
            rule: rule.name.clone(),
            rule_index: at,
            run_id: self.run.run_id,
            span_id,
            step,
            source,
        }
    }

    /// Why a rule that nothing was seen to break may have been broken all the same.
    fn unseen(&self, rule: &Rule, is_concerned: bool) -> Option<String> {
        let is_asked = |name: &Text| rule.about.as_ref().is_some_and(|about| about.matches(name));
        let mut unanswered = self
            .run
            .approvals
            .iter()
            .filter(|approval| approval.status == ApprovalStatus::Requested);
        match self.completeness {
            Completeness::Paused if !rule.is_about_approval() => return Some(PAUSED.into()),
            Completeness::Waiting
                if matches!(rule.form, Form::Never)
                    && unanswered.any(|approval| approval.action.iter().any(is_asked)) =>
            {
                return Some("a call of it is waiting for an approval".into());
            }
            Completeness::Holed(why) => return Some(format!("the run is incomplete: {why}")),
            Completeness::Stopped(why) => return Some(format!("the replay stopped: {why}")),
            Completeness::Whole | Completeness::Waiting | Completeness::Paused => {}
        }
        if self.is_session_holed && is_concerned && rule.reads(&["earlier"]) {
            return Some("an earlier turn is incomplete, or no longer stored".into());
        }
        if self.run.gaps.is_empty() || !is_concerned && rule.each == Each::Action {
            return None;
        }
        // An SDK shortens arguments in place, so an expression cannot tell that a part of them is missing.
        let cuts_arguments = |gap: &&Gap| {
            gap.kind == GapKind::CutBySdk
                && gap
                    .detail
                    .as_ref()
                    .is_some_and(|name| name.ends_with("arguments"))
        };
        let reads_arguments = rule.reads(&[".args"]) || matches!(rule.form, Form::ArgumentFrom(..));
        self.gap_hiding(&rule.aspects())
            .or(self
                .run
                .gaps
                .iter()
                .find(cuts_arguments)
                .filter(|_| reads_arguments))
            .map(incomplete)
    }

    /// Counts the run for one rule.
    pub(super) fn close(&self, at: usize, rule: &Rule, count: &mut Count) {
        // A call that waits for its approval is no action yet, and is just what the rule asks for.
        let is_asked = |name: &Text| rule.about.as_ref().is_some_and(|about| about.matches(name));
        if matches!(rule.form, Form::Approved)
            && !count.in_run.is_matched
            && self
                .run
                .approvals
                .iter()
                .flat_map(|approval| &approval.action)
                .any(is_asked)
        {
            self.note(at, rule, count, Step::Run, Finding::Holds);
        }
        if let Some(why) = self
            .unseen(rule, count.in_run.is_concerned)
            .filter(|_| !count.in_run.is_broken)
        {
            self.note(at, rule, count, Step::Run, Finding::Unknown(why));
        }
        let is_routine = matches!(
            self.run.overview.sampling,
            Some(Sampled::Share | Sampled::FirstAction | Sampled::NovelRoute)
        );
        count.concerns_routine |= is_routine && count.in_run.is_concerned;
        let InRun {
            is_matched,
            is_broken,
            is_doubted,
            ..
        } = std::mem::take(&mut count.in_run);
        // A run that never calls what it must not has kept the rule.
        if is_matched || matches!(rule.form, Form::Never) {
            let is_bad = (is_broken || !is_doubted).then_some(is_broken);
            count.runs.add(is_bad);
            let unit = self.unit.filter(|_| rule.max_rate.is_some());
            count
                .rate
                .add(unit, self.run.overview.weight.unwrap_or(1.0), is_bad);
        }
    }
}

fn incomplete(gap: &Gap) -> String {
    format!("the run is incomplete: {}", gap.described())
}
