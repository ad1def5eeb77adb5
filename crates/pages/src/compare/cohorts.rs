//! Two cohorts, measure by measure.

use maud::{Markup, html};
use untaken_reports::cohort::{Measure, Report};
use untaken_wording::cohorts as words;

use crate::marks::{self, heads, scrolling};
use crate::{Page, Query, chart};

pub fn page(query: &Query, report: &Report) -> Page {
    let (different, quiet) = words::measures(report);
    super::framed(
        query,
        html! {
            section.card {
                h2.verdict { @if report.runs.contains(&0) { "A cohort has no finished run of its own." } @else { (words::headline(report)) } }
                ul.facts {
                    @for (at, side) in ["a", "b"].into_iter().enumerate() { li { b { (side.to_uppercase()) } " " code { (query.get(side).unwrap_or_default()) } " " (words::size(report, at)) } }
                    @if query.fields().any(|(_, it)| it.contains("since=") || it.contains("until=")) { li { "A run with no times, such as a transcript, counts from its arrival." } }
                @for line in words::left_out(report) { li { (line) } }
                }
            }
            @if !report.runs.contains(&0) { (table("Beyond noise", &different)) (table("Within noise", &quiet)) p.muted { (words::method(report)) } }
        },
    )
}

fn table(title: &str, measures: &[&Measure]) -> Markup {
    html! { @if !measures.is_empty() { section.card { h2 { (title) } (scrolling(title, html! {
        (heads(&["For each run", "#A", "#B", "#B − A", "Against zero", "Example"]))
        tbody { @for it in measures { tr {
            td.long { (words::name(it)) }
            @for figure in words::figures(it) { td.num { (figure) } }
            td.wide { @if let Some(by) = it.difference {
                @let reach = [it.a.mean, it.b.mean, Some(by.low.abs()), Some(by.high.abs())].into_iter().flatten().fold(f64::MIN_POSITIVE, f64::max);
                (chart::interval(by, reach, it.different))
            } }
            td.tight { @if let Some((side, run)) = words::example(it) { (side) " " (marks::run(run)) } }
        } } }
    })) } } }
}
