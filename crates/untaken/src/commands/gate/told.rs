//! A gate's result as a list of checks, which the terminal, JUnit and Markdown each write in their own way.

use std::io::{self, Write};

use untaken_gate::{Doubt, Place, Tally, Verdict};

use super::Gated;
use crate::case::{Outcome, State};
use crate::experiment::wording::share;
use crate::terminal::{BAD, BOLD, DIM, GOOD, NOTABLE, count, inert, number, shortened};

/// How many violations of a rule are told.
const LISTED: usize = 10;

/// A rule, or a case's baseline.
pub(super) struct Check {
    pub(super) case: Option<String>,
    pub(super) name: String,
    pub(super) verdict: Verdict,
    /// It holds no text of the user's.
    pub(super) summary: String,
    pub(super) lines: Vec<String>,
    pub(super) warning: Option<String>,
}

/// The text, after the run and the step that it is about.
fn at(place: &Place, rule: &Tally, text: &str) -> String {
    let run = match &place.source {
        Some(source) => Some(source.clone()).filter(|_| rule.case.as_ref() != Some(source)),
        None => Some(format!("run {}", place.run_id)),
    };
    let parts = Vec::from_iter(
        run.into_iter()
            .chain(place.span_id.map(|_| format!("at {}", place.step))),
    );
    if parts.is_empty() {
        text.into()
    } else {
        format!("{}: {text}", parts.join(", "))
    }
}

/// Whether its case's own check says the same.
fn is_told(doubt: &Doubt, cases: &[Outcome]) -> bool {
    let stop = doubt.why.strip_prefix("the replay stopped: ");
    let case = cases
        .iter()
        .find(|case| doubt.place.source.as_ref() == Some(&case.name));
    case.and_then(|case| case.detail.as_ref())
        .zip(stop)
        .is_some_and(|(detail, stop)| detail.contains(stop))
}

fn of_rule(gated: &Gated, index: usize, rule: &Tally) -> Check {
    let violations = gated
        .report
        .violations
        .iter()
        .filter(|it| it.place.rule_index == index)
        .take(LISTED)
        .map(|it| {
            let values: Vec<_> = it
                .values
                .iter()
                .map(|(name, value)| format!("{name} = {}", shortened(&value.to_string())))
                .collect();
            at(&it.place, rule, &values.join(", "))
        });
    let doubts = gated
        .report
        .undetermined
        .iter()
        .filter(|it| it.place.rule_index == index && !is_told(it, &gated.cases))
        .take(3);
    let mut lines = Vec::from_iter(
        (rule.verdict == Verdict::Failed && rule.requires != rule.name)
            .then(|| format!("requires: {}", rule.requires)),
    );
    lines.extend(violations);
    if rule.verdict == Verdict::Failed && rule.violations > LISTED as u64 {
        lines.push(format!(
            "and {} more",
            number(rule.violations - LISTED as u64)
        ));
    }
    lines.extend(doubts.map(|it| at(&it.place, rule, &it.why)));
    let mut summary = match &rule.rate {
        Some(rate) if rate.runs > 0 => {
            let mut runs = count(rate.runs, "run");
            if rate.units < rate.runs.into() {
                runs += &format!(" in {}", count(rate.units, "group"));
            }
            if rate.represented > rate.runs.into() {
                runs += &format!(
                    ", sampled from about {} and weighted",
                    number(rate.represented)
                );
            }
            let share = match rate.is_replayed {
                true => format!(
                    "{:.0}% of replayed recordings, which gives no interval",
                    rate.share.value * 100.0
                ),
                false => share(rate.share),
            };
            format!(
                "broken in {} of {runs}, {share}, against a limit of {}%",
                number(rate.broken),
                (rate.max * 1e6).round() / 1e4
            )
        }
        _ if rule.violations > 0 => {
            format!(
                "{} in {}",
                count(rule.violations, "violation"),
                count(rule.matched, "check")
            )
        }
        _ if rule.matched == 0 => "nothing matched".into(),
        _ => count(rule.matched, "check"),
    };
    summary.extend(
        (rule.undetermined > 0)
            .then(|| format!("; not told in {}", count(rule.undetermined, "run"))),
    );
    Check {
        case: rule.case.clone(),
        name: rule.name.clone(),
        verdict: rule.verdict,
        summary,
        lines,
        warning: rule.warning.clone(),
    }
}

fn of_case(case: &Outcome) -> Option<Check> {
    let summary = match (case.state, &case.wrote) {
        (State::Played, _) => return None,
        (State::Same, _) => "no change".into(),
        (State::Recorded, wrote) => {
            let kept = if wrote.is_some() {
                "recorded again"
            } else {
                "played live, and not saved"
            };
            format!(
                "{kept}, with {} in {}",
                count(case.model_calls, "live model call"),
                count(case.rollouts, "sample")
            )
        }
        (State::Changed, Some(_)) => {
            "changed; its new baseline waits for --accept or --reject".into()
        }
        (State::Changed, None) => "changed".into(),
        (State::Undetermined, _) => "could not be replayed to its end".into(),
    };
    let lines = case
        .detail
        .iter()
        .flat_map(|it| it.lines())
        .map(String::from)
        .collect();
    Some(Check {
        case: Some(case.name.clone()),
        name: "behaves as recorded".into(),
        verdict: case.verdict(),
        summary,
        lines,
        warning: None,
    })
}

/// The shared rules, and then each case.
pub(super) fn checks(gated: &Gated) -> Vec<Check> {
    let rules = gated
        .report
        .rules
        .iter()
        .enumerate()
        .map(|(index, rule)| of_rule(gated, index, rule));
    let mut checks: Vec<_> = rules
        .chain(gated.cases.iter().filter_map(of_case))
        .collect();
    checks.sort_by(|a, b| a.case.cmp(&b.case));
    if gated.report.runs == 0 && checks.iter().all(|it| it.verdict == Verdict::Passed) {
        let (name, summary) = (
            "there is something to check".into(),
            "no case was found".into(),
        );
        checks.push(Check {
            case: None,
            name,
            verdict: Verdict::Undetermined,
            summary,
            lines: Vec::new(),
            warning: None,
        });
    }
    checks
}

pub(super) fn conclusion(gated: &Gated, checks: &[Check]) -> String {
    let having = |verdict| checks.iter().filter(|it| it.verdict == verdict).count();
    let (all, runs) = (
        count(checks.len(), "check"),
        count(gated.report.runs, "run"),
    );
    match gated.report.verdict {
        _ if gated.report.runs == 0 => "Not determined: there were no runs to check.".into(),
        Verdict::Passed => format!("Passed: {all} on {runs}."),
        Verdict::Failed => format!("Failed: {} of {all} on {runs}.", having(Verdict::Failed)),
        Verdict::Undetermined => format!(
            "Not determined: {} of {all} on {runs}.",
            having(Verdict::Undetermined)
        ),
    }
}

pub(super) fn tell(gated: &Gated, out: &mut impl Write) -> io::Result<()> {
    let checks = checks(gated);
    for group in checks.chunk_by(|a, b| a.case == b.case) {
        if let Some(case) = &group[0].case {
            writeln!(out, "{BOLD}{}{BOLD:#}", inert(case))?;
        }
        for check in group {
            let (style, word) = match check.verdict {
                Verdict::Passed => (GOOD, "pass"),
                Verdict::Failed => (BAD, "FAIL"),
                Verdict::Undetermined => (NOTABLE, " ?? "),
            };
            writeln!(
                out,
                "{style}{word}{style:#}  {}  {DIM}({}){DIM:#}",
                inert(&check.name),
                check.summary
            )?;
            check
                .lines
                .iter()
                .try_for_each(|line| writeln!(out, "      {}", inert(line)))?;
            check.warning.iter().try_for_each(|it| {
                writeln!(out, "      {NOTABLE}note:{NOTABLE:#} {}", inert(it))
            })?;
        }
        writeln!(out)?;
    }
    gated.effects.tell(out)?;
    writeln!(out, "{BOLD}{}{BOLD:#}", conclusion(gated, &checks))?;
    out.flush()
}
