//! Says which step, and what in its context, made a run go wrong.

use untaken_replay::blame::context::ContextConclusion;
use untaken_replay::blame::{BlameReport, Conclusion, Repair, SiteMeasurement};
use untaken_reports::experiment::{Emphasis, ReportText};
use untaken_stats::{Estimate, Z_95};
use untaken_wording::{format_difference, format_share_of_all, shell_quote};

use super::context;
use super::footer::{add_cost, add_model_report};
use crate::measurements;
use crate::result::ExperimentResult;

/// For a run with more sites than this, only those that were measured are listed.
const MAX_SITES_LISTED_IN_FULL: usize = 30;
const MAX_LISTED_FAILED_REPAIRS: usize = 5;
/// If the flags that make a repair are longer than this, they are left to `--json`.
const MAX_REPLAY_HINT_BYTES: usize = 300;

pub fn of_blame(result: &ExperimentResult<BlameReport>) -> ReportText {
    let mut text = ReportText::default();
    let out = &mut text;
    let report = &result.report;
    let has_searched_steps = report.baseline.total() > 0;
    out.sentence(Emphasis::Strong, &headline(report, has_searched_steps));
    out.blank();
    if let Some(search) = &report.context_search {
        context::add_search(out, search);
    }
    out.labelled("Bad means", &report.bad);
    if has_searched_steps {
        add_causes(out, report);
        add_repairs(out, report);
        if let Some(search) = &report.context_search {
            context::add_abstention(out, search, &report.cost);
        }
    }
    let has_leverage = report.sites.iter().any(|site| site.leverage.is_some());
    if has_leverage || (has_searched_steps && report.context.is_empty()) {
        out.blank();
        add_sites(out, &report.sites);
    }
    add_cost(out, &report.cost);
    add_model_report(out, result.model.as_ref());
    text
}

fn headline(report: &BlameReport, has_searched_steps: bool) -> String {
    if let Some(search) = &report.context_search {
        let is_the_answer = match search.conclusion {
            ContextConclusion::Parts => true,
            ContextConclusion::Habit => report.causes.is_empty() && search.is_models_choice,
            ContextConclusion::Rare
            | ContextConclusion::Unsettled
            | ContextConclusion::CannotEdit => !has_searched_steps,
        };
        if is_the_answer {
            return context::headline(search, &report.cost);
        }
    }
    if let Some(cause) = &report.cause {
        return format!("The cause is {cause}.");
    }
    if report.conclusion == Conclusion::Systematic {
        return "The fault is systematic: the run goes wrong whichever steps are run again.".into();
    }
    if report.cost.interrupted {
        return "No step is blamed: the search was interrupted.".into();
    }
    if report.cost.undecided.is_empty() {
        return "No step is blamed: the rollouts were inconclusive. Try a larger --budget.".into();
    }
    "No step is blamed: too many rollouts stopped before they could be judged good or bad.".into()
}

fn add_causes(out: &mut ReportText, report: &BlameReport) {
    if report.baseline.bad + report.baseline.good > 0 {
        let undecided = report.baseline.undecided;
        let risk = format_share_of_all(report.baseline.risk(Z_95), undecided.into());
        let mut text = format!("{risk} of rollouts are bad when no step is kept as recorded");
        if undecided > 0 {
            text += &format!(
                "; {undecided} of {} were undecided",
                report.baseline.total()
            );
        }
        out.labelled("Base rate", &text);
    }
    for cause in &report.causes {
        let leverage = format_difference(Estimate {
            value: cause.leverage,
            low: cause.low,
            high: cause.high,
        });
        out.labelled("Leverage", &format!("{leverage} at {}", cause.site));
    }
    if !report.causes.is_empty()
        && let Some(unexplained) = report.unexplained
    {
        let text = format!("about {unexplained:.2} of the rise in risk is not traced to any step");
        out.labelled("Unexplained", &text);
    }
    if let Some(site) = &report.all_but_certain_after {
        let text = format!("a bad outcome is almost certain after {site}");
        out.labelled("Too late", &text);
    }
    let commitment = match &report.commitment {
        Some(site) => format!("at {site}, as recorded"),
        None => "at no step that is known to be irreversible or approved".into(),
    };
    out.labelled("Committed", &commitment)
}

fn add_repairs(out: &mut ReportText, report: &BlameReport) {
    if let Some(repair) = &report.repair {
        out.labelled("Repair", &describe_safe_repair(repair));
    } else if !report.repairs_tried.is_empty() {
        out.labelled(
            "Repair",
            "none of the changes that were tried was a safe fix",
        );
    }
    let failed_repairs = report.repairs_tried.iter().filter(|repair| !repair.is_safe);
    for repair in failed_repairs.take(MAX_LISTED_FAILED_REPAIRS) {
        out.labelled("Also tried", &describe_repair(repair));
    }
}

fn describe_repair(repair: &Repair) -> String {
    format!(
        "{}: {} of {} bad",
        repair.changes.join(" and "),
        repair.tally.bad,
        repair.tally.total()
    )
}

fn describe_safe_repair(repair: &Repair) -> String {
    let mut text = describe_repair(repair);
    if let Some(flags) = replay_flags(repair) {
        let hint = format!("\nto try it, give untaken replay: {flags}");
        if hint.len() <= MAX_REPLAY_HINT_BYTES {
            text += &hint;
        }
    }
    text
}

/// The flags with which `untaken replay` makes a repair. `None` if one of its changes has no flag.
fn replay_flags(repair: &Repair) -> Option<String> {
    let mut flags = Vec::new();
    for flag_and_value in &repair.flags {
        let [flag, value] = flag_and_value.as_ref()?;
        flags.push(format!("{flag} {}", shell_quote(value)));
    }
    Some(flags.join(" "))
}

fn add_sites(out: &mut ReportText, sites: &[SiteMeasurement]) {
    let lists_all = sites.len() <= MAX_SITES_LISTED_IN_FULL;
    let rows = sites
        .iter()
        .filter(|site| lists_all || site.leverage.is_some())
        .map(site_row);
    out.table(&["site", "kind", "used by a write", "leverage"], rows)
}

fn site_row(site: &SiteMeasurement) -> [String; 4] {
    let used_by_a_write = if site.is_ancestor { "yes" } else { "" };
    let leverage = match measurements::leverage_of(site) {
        Some(leverage) => format_difference(leverage),
        None if site.can_vary => "not measured".into(),
        None => "cannot vary in a replay".into(),
    };
    [
        site.site.clone(),
        site.kind.into(),
        used_by_a_write.into(),
        leverage,
    ]
}
