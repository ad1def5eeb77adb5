//! Describes how two cohorts of runs differ.

use untaken_model::RunId;
use untaken_reports::cohort::{CohortMeasure, CohortReport, MeasureFamily};

use crate::format::{format_number, pluralize, shorten};

/// Avoids a division by zero when an interval has no width.
const MIN_INTERVAL_WIDTH: f64 = 1e-9;

pub fn headline(report: &CohortReport) -> String {
    let different = report
        .measures
        .iter()
        .filter(|measure| measure.different)
        .count();
    if different > 0 {
        format!("The cohorts differ in {}.", pluralize(different, "measure"))
    } else if report.tested == 0 {
        "No measure varies in enough runs to be tested.".into()
    } else {
        "Every difference is within noise.".into()
    }
}

/// Says how many runs a cohort has, how many independent groups they form, and how many runs they
/// stand for. `cohort` is 0 for A and 1 for B.
pub fn describe_size(report: &CohortReport, cohort: usize) -> String {
    let runs = report.runs[cohort];
    let units = report.units[cohort];
    let represented = report.represented[cohort];

    let mut text = pluralize(runs, "run");
    if units < runs {
        text += &format!(" in {} by {}", pluralize(units, "group"), report.group_by);
    }
    if represented > runs {
        let represented = format_number(represented);
        text += &format!(", sampled from about {represented} and weighted");
    }
    text
}

/// Returns a sentence for each reason why runs were left out of the comparison.
pub fn describe_exclusions(report: &CohortReport) -> Vec<String> {
    let mut lines = Vec::new();
    if report.in_both > 0 {
        let runs = pluralize(report.in_both, "run");
        lines.push(format!("Left out: {runs} in both cohorts."));
    }
    if report.open > 0 {
        let runs = pluralize(report.open, "run");
        lines.push(format!("Left out: {runs} still open."));
    }
    lines
}

pub fn describe_method(report: &CohortReport) -> String {
    let unit = &report.group_by;
    let tested = pluralize(report.tested, "measure");
    let error_percent = report.error_rate * 100.0;
    format!(
        "Intervals are 95%, each on its own. \"Beyond noise\" comes from a separate rank test, \
         which counts runs with the same {unit} as one sample.\n\
         If the cohorts really behave alike, there is at most a {error_percent:.0}% chance that \
         any of the {tested} tested is marked beyond noise."
    )
}

/// The measures of a report, split by whether their difference is beyond noise.
pub struct GroupedMeasures<'r> {
    pub beyond_noise: Vec<&'r CohortMeasure>,
    /// These are ordered by how likely they are to matter: outcomes and totals come first, and then
    /// the differences that are largest compared with their intervals.
    pub within_noise: Vec<&'r CohortMeasure>,
}

pub fn group_measures(report: &CohortReport) -> GroupedMeasures<'_> {
    let (beyond_noise, mut within_noise): (Vec<_>, Vec<_>) = report
        .measures
        .iter()
        .partition(|measure| measure.different);
    within_noise.sort_by(|left, right| {
        let by_family = is_outcome_or_total(right).cmp(&is_outcome_or_total(left));
        let by_difference = relative_difference(right).total_cmp(&relative_difference(left));
        by_family.then(by_difference)
    });
    GroupedMeasures {
        beyond_noise,
        within_noise,
    }
}

fn is_outcome_or_total(measure: &CohortMeasure) -> bool {
    matches!(
        measure.family,
        MeasureFamily::Outcome | MeasureFamily::Total
    )
}

/// Returns the size of the difference as a multiple of the width of its interval.
fn relative_difference(measure: &CohortMeasure) -> f64 {
    let Some(difference) = measure.difference else {
        return 0.0;
    };
    let interval_width = (difference.high - difference.low).max(MIN_INTERVAL_WIDTH);
    difference.value.abs() / interval_width
}

/// For example, "calls of get_order".
pub fn measure_name(measure: &CohortMeasure) -> String {
    let prefix = match measure.family {
        MeasureFamily::Outcome => "ends as",
        MeasureFamily::Route => "route",
        MeasureFamily::Calls => "calls of",
        MeasureFamily::Writes => "writes by",
        MeasureFamily::Rejections => "rejections,",
        MeasureFamily::Total => "total",
    };
    let suffix = if measure.estimated {
        " (estimated)"
    } else {
        ""
    };
    format!("{prefix} {}{suffix}", shorten(&measure.name))
}

/// Formats the three cells of a table row: A's mean, B's mean, and their difference.
pub fn format_measure(measure: &CohortMeasure) -> [String; 3] {
    [
        format_mean(measure.a.mean, measure),
        format_mean(measure.b.mean, measure),
        format_mean_difference(measure),
    ]
}

fn format_mean(mean: Option<f64>, measure: &CohortMeasure) -> String {
    match mean {
        Some(mean) => format_value(mean, measure),
        None => "-".into(),
    }
}

fn format_mean_difference(measure: &CohortMeasure) -> String {
    let Some(difference) = measure.difference else {
        return "-".into();
    };
    let plus = if difference.value < 0.0 { "" } else { "+" };
    let value = format_value(difference.value, measure);
    let low = format_value(difference.low, measure);
    let high = format_value(difference.high, measure);
    format!("{plus}{value} ({low} to {high})")
}

/// All numbers of one measure get the same number of decimals, which depends on the larger mean.
fn format_value(value: f64, measure: &CohortMeasure) -> String {
    if matches!(
        measure.family,
        MeasureFamily::Outcome | MeasureFamily::Route
    ) {
        return format!("{:.0}%", value * 100.0);
    }
    let larger_mean = f64::max(measure.a.mean.unwrap_or(0.0), measure.b.mean.unwrap_or(0.0));
    let is_cost = measure.family == MeasureFamily::Total && measure.name == "cost";
    let decimals = if larger_mean >= 100.0 {
        0
    } else if larger_mean >= 0.1 {
        2
    } else if is_cost {
        4
    } else {
        3
    };
    format!("{value:.decimals$}")
}

/// Returns the letter of the cohort with the higher mean, and an example run from that cohort.
pub fn example_run(measure: &CohortMeasure) -> Option<(&'static str, RunId)> {
    if measure.b.mean > measure.a.mean {
        Some(("B", measure.b.example?))
    } else {
        Some(("A", measure.a.example?))
    }
}
