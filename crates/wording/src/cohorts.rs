//! How two cohorts differ.

use untaken_model::RunId;
use untaken_reports::cohort::{Family, Measure, Report, Side};

use crate::{count, number, shortened};

/// The figures of one line have the same number of places.
fn figure(value: f64, it: &Measure) -> String {
    match (
        it.family,
        it.a.mean.into_iter().chain(it.b.mean).fold(0.0, f64::max),
    ) {
        (Family::Outcome | Family::Route, _) => format!("{:.0}%", value * 100.0),
        (_, 100.0..) => format!("{value:.0}"),
        (Family::Total, ..0.1) if it.name == "cost" => format!("{value:.4}"),
        (_, ..0.1) => format!("{value:.3}"),
        _ => format!("{value:.2}"),
    }
}

/// A's mean, B's, and their difference with its interval.
pub fn figures(it: &Measure) -> [String; 3] {
    let mean = |side: &Side| side.mean.map_or("-".into(), |mean| figure(mean, it));
    let difference = it.difference.map_or("-".into(), |by| {
        let [value, low, high] = [by.value, by.low, by.high].map(|value| figure(value, it));
        format!(
            "{}{value} ({low} to {high})",
            if by.value < 0.0 { "" } else { "+" }
        )
    });
    [mean(&it.a), mean(&it.b), difference]
}

/// A run from the side that has more.
pub fn example(it: &Measure) -> Option<(&'static str, RunId)> {
    let (side, more) = if it.b.mean > it.a.mean {
        ("B", &it.b)
    } else {
        ("A", &it.a)
    };
    more.example.map(|run| (side, run))
}

pub fn name(it: &Measure) -> String {
    let what = match it.family {
        Family::Outcome => "ends as",
        Family::Route => "route",
        Family::Calls => "calls of",
        Family::Writes => "writes by",
        Family::Rejections => "rejections,",
        Family::Total => "total",
    };
    format!("{what} {}", shortened(&it.name))
}

pub fn headline(report: &Report) -> String {
    match report.measures.iter().filter(|it| it.different).count() {
        0 if report.tested == 0 => "No measure varies in enough runs to be tested.".into(),
        0 => "Every difference is within noise.".into(),
        found => format!("The cohorts differ in {}.", count(found, "measure")),
    }
}

/// How many runs a side has, what they stand for, and how many of them are independent.
pub fn size(report: &Report, side: usize) -> String {
    let mut text = count(report.runs[side], "run");
    if report.units[side] < report.runs[side] {
        text += &format!(
            " in {} by {}",
            count(report.units[side], "group"),
            report.group_by
        );
    }
    if report.represented[side] > report.runs[side] {
        text += &format!(
            ", sampled from about {} and weighted",
            number(report.represented[side])
        );
    }
    text
}

pub fn left_out(report: &Report) -> impl Iterator<Item = String> {
    let left_out = [
        (report.in_both, "in both cohorts"),
        (report.open, "still open"),
    ]
    .into_iter()
    .filter(|it| it.0 > 0);
    left_out.map(|(runs, why)| format!("Left out: {} {why}.", count(runs, "run")))
}

/// Those beyond noise, and the rest with the likeliest to matter first.
pub fn measures(report: &Report) -> (Vec<&Measure>, Vec<&Measure>) {
    let (different, mut quiet): (Vec<_>, Vec<_>) =
        report.measures.iter().partition(|it| it.different);
    let in_margins = |it: &Measure| {
        it.difference
            .map_or(0.0, |by| by.value.abs() / (by.high - by.low).max(1e-9))
    };
    let is_headline = |it: &Measure| matches!(it.family, Family::Outcome | Family::Total);
    quiet.sort_by(|a, b| {
        is_headline(b)
            .cmp(&is_headline(a))
            .then(in_margins(b).total_cmp(&in_margins(a)))
    });
    (different, quiet)
}

pub fn method(report: &Report) -> String {
    format!(
        "Each interval is 95% by itself. Noise is judged by the ranks of the runs, dealt out by {}, and not by those intervals.\n\
         Cohorts that behave alike get any of the {} tested called beyond noise at most {:.0}% of the time.",
        report.group_by,
        count(report.tested, "measure"),
        report.error_rate * 100.0
    )
}
