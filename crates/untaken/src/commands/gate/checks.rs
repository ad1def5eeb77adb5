//! Puts a gate's result into words, as a list of checks that every output format shares.

use untaken_cases::{CaseOutcome, CaseState, SuiteReport};
use untaken_gate::{
    RuleResult, StepLocation, UndeterminedCheck, Verdict, Violation, ViolationRate,
};
use untaken_wording::{format_number, format_share_of_all, join, pluralize, shorten};

/// The most violations, and the most undetermined checks, that are listed for one rule.
const MAX_LISTED_VIOLATIONS: usize = 10;
const MAX_LISTED_UNDETERMINED: usize = 3;

/// The result of a rule, or of comparing a case with its baseline.
pub(super) struct Check {
    pub(super) case: Option<String>,
    pub(super) name: String,
    pub(super) verdict: Verdict,
    /// It holds no text of the user's except a plain name, so it needs no escaping.
    pub(super) summary: String,
    pub(super) details: Vec<String>,
    pub(super) warning: Option<String>,
}

/// The checks of the shared rules, and then those of each case.
pub(super) fn list_checks(report: &SuiteReport) -> Vec<Check> {
    let mut checks = Vec::new();
    for (rule_index, rule) in report.gate.rules.iter().enumerate() {
        checks.push(Check {
            case: rule.case.clone(),
            name: rule.name.clone(),
            verdict: rule.verdict,
            summary: summarise_rule(rule),
            details: rule_details(report, rule_index, rule),
            warning: rule.warning.clone(),
        });
    }
    checks.extend(report.cases.iter().filter_map(baseline_check));
    checks.sort_by(|a, b| a.case.cmp(&b.case));

    // A gate that checked nothing must not look like a pass in a viewer of reports.
    if report.gate.runs == 0 && count_with_verdict(&checks, Verdict::Passed) == checks.len() {
        checks.push(Check {
            case: None,
            name: "there is something to check".into(),
            verdict: Verdict::Undetermined,
            summary: "no case was found".into(),
            details: Vec::new(),
            warning: None,
        });
    }
    checks
}

pub(super) fn count_with_verdict(checks: &[Check], verdict: Verdict) -> usize {
    checks
        .iter()
        .filter(|check| check.verdict == verdict)
        .count()
}

/// The whole result in one sentence.
pub(super) fn conclusion(report: &SuiteReport, checks: &[Check]) -> String {
    if report.gate.runs == 0 {
        return "Not determined: there were no runs to check.".into();
    }
    let all_checks = pluralize(checks.len(), "check");
    let runs = pluralize(report.gate.runs, "run");
    let count = count_with_verdict(checks, report.gate.verdict);
    let verdict = match report.gate.verdict {
        Verdict::Passed => format!("Passed: {all_checks} on {runs}."),
        Verdict::Failed => format!("Failed: {count} of {all_checks} on {runs}."),
        Verdict::Undetermined => format!("Not determined: {count} of {all_checks} on {runs}."),
    };
    if report.models.is_empty() {
        return verdict;
    }
    format!("{verdict} This tested the model, and not the agent's code.")
}

fn summarise_rule(rule: &RuleResult) -> String {
    let mut parts = Vec::new();
    if let Some(rate) = &rule.rate
        && rate.runs > 0
    {
        parts.push(summarise_rate(rate, rule.undetermined));
    } else if rule.matched > 0 {
        parts.push(summarise_counts(rule));
    } else if let Some(action) = &rule.never_called {
        parts.push(describe_never_called(action));
    } else if rule.undetermined == 0 {
        parts.push("the rule never applied".into());
    }
    if rule.undetermined > 0 {
        let runs = pluralize(rule.undetermined, "run");
        parts.push(format!("undetermined in {runs}"));
    }
    parts.join("; ")
}

/// For example, "broken once, held 3 times".
fn summarise_counts(rule: &RuleResult) -> String {
    let mut parts = Vec::new();
    if rule.violations > 0 {
        parts.push(format!("broken {}", format_times(rule.violations)));
    }
    let held_count = rule.matched.saturating_sub(rule.violations);
    if held_count > 0 {
        parts.push(format!("held {}", format_times(held_count)));
    }
    parts.join(", ")
}

fn format_times(count: u64) -> String {
    if count == 1 {
        return "once".into();
    }
    pluralize(count, "time")
}

/// Only a plain name is quoted. A glob or a list would read badly, and a summary is not escaped.
fn describe_never_called(action: &str) -> String {
    let is_plain_name = action
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "_-".contains(character));
    if is_plain_name {
        format!("{action} was never called")
    } else {
        "no matching tool was called".into()
    }
}

fn summarise_rate(rate: &ViolationRate, undetermined: u64) -> String {
    let mut runs = pluralize(rate.runs, "run");
    if rate.units < u64::from(rate.runs) {
        runs += &format!(" in {}", pluralize(rate.units, "group"));
    }
    if rate.represented > u64::from(rate.runs) {
        let represented = format_number(rate.represented);
        runs += &format!(", sampled from about {represented} and weighted");
    }
    let share = if undetermined >= u64::from(rate.runs) || (rate.is_replayed && undetermined > 0) {
        "at a rate that is not known".into()
    } else if rate.is_replayed {
        let percent = rate.share.value * 100.0;
        format!("{percent:.0}% of replayed recordings, which gives no interval")
    } else {
        format_share_of_all(rate.share, undetermined)
    };
    // Rounded to four places, or a limit of 0.07 would print as 7.000000000000001%.
    let limit_percent = (rate.max * 1e6).round() / 1e4;
    let broken = format_number(rate.broken);
    format!("broken in {broken} of {runs}, {share}, against a limit of {limit_percent}%")
}

/// What a rule requires, where it was broken, and where that could not be told.
fn rule_details(report: &SuiteReport, rule_index: usize, rule: &RuleResult) -> Vec<String> {
    let mut lines = Vec::new();
    let has_failed = rule.verdict == Verdict::Failed;
    if has_failed && rule.requires != rule.name {
        lines.push(format!("requires: {}", rule.requires));
    }

    let violations = report.gate.violations.iter();
    let violations = violations.filter(|violation| violation.location.rule_index == rule_index);
    for violation in violations.take(MAX_LISTED_VIOLATIONS) {
        let values = format_values(violation);
        lines.push(with_location(&violation.location, rule, &values));
    }
    let unlisted = rule.violations.saturating_sub(MAX_LISTED_VIOLATIONS as u64);
    if has_failed && unlisted > 0 {
        lines.push(format!("and {} more", format_number(unlisted)));
    }

    let undetermined = report.gate.undetermined.iter().filter(|check| {
        check.location.rule_index == rule_index && !is_explained_by_case(check, &report.cases)
    });
    // Rollouts often stop for one reason, which must not crowd out the others.
    let mut reasons = Vec::new();
    for check in undetermined {
        let reason = with_location(&check.location, rule, &check.why);
        if reasons.len() < MAX_LISTED_UNDETERMINED && !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    lines.extend(reasons);
    lines
}

fn format_values(violation: &Violation) -> String {
    let values = violation.values.iter();
    join(
        values.map(|(name, value)| format!("{name} = {}", shorten(&value.to_string()))),
        ", ",
    )
}

/// Puts the run and the step that a text is about before it.
fn with_location(location: &StepLocation, rule: &RuleResult, text: &str) -> String {
    let mut parts = Vec::new();
    match &location.source {
        // A case's own rules are listed under its name already.
        Some(source) if rule.case.as_ref() == Some(source) => {}
        Some(source) => parts.push(source.clone()),
        None => parts.push(format!("run {}", location.run_id)),
    }
    if location.span_id.is_some() {
        parts.push(format!("at {}", location.step));
    }
    if parts.is_empty() {
        return text.into();
    }
    format!("{}: {text}", parts.join(", "))
}

/// True if a check is undetermined because a replay stopped, and its case's own check says why.
fn is_explained_by_case(check: &UndeterminedCheck, cases: &[CaseOutcome]) -> bool {
    let Some(stop) = &check.replay_stop else {
        return false;
    };
    let source = check.location.source.as_ref();
    let Some(case) = cases.iter().find(|case| Some(&case.name) == source) else {
        return false;
    };
    case.detail
        .as_ref()
        .is_some_and(|detail| detail.contains(stop))
}

/// `None` if the case has no baseline to be compared with.
fn baseline_check(case: &CaseOutcome) -> Option<Check> {
    let summary = match case.state {
        CaseState::Played => return None,
        CaseState::Same => "no change".into(),
        CaseState::Recorded => summarise_recording(case),
        CaseState::Changed if case.wrote.is_some() => {
            "changed; use --accept to keep the new behaviour, or --reject to discard it".into()
        }
        CaseState::Changed => "changed".into(),
        CaseState::Undetermined => "could not be replayed to its end".into(),
    };
    let detail = case.detail.as_deref().unwrap_or_default();
    // A new recording may well differ from the old one, and the details then say how.
    let name = match case.state {
        CaseState::Recorded => "its new recording passes the rules",
        _ => "behaves as recorded",
    };
    Some(Check {
        case: Some(case.name.clone()),
        name: name.into(),
        verdict: case.verdict(),
        summary,
        details: detail.lines().map(String::from).collect(),
        warning: None,
    })
}

fn summarise_recording(case: &CaseOutcome) -> String {
    let what_happened = if case.wrote.is_some() {
        "recorded again"
    } else {
        "played live, and not saved"
    };
    let model_calls = pluralize(case.model_calls, "live model call");
    let samples = pluralize(case.rollouts, "sample");
    format!("{what_happened}, with {model_calls} in {samples}")
}
