//! Shows how two cohorts differ in each measure.

use maud::{Markup, html};
use untaken_reports::cohort::{CohortMeasure, CohortReport};
use untaken_stats::Estimate;
use untaken_wording::cohorts as wording;

use super::page_with_form;
use crate::chart;
use crate::page::Page;
use crate::table::{Header, scrolling_table};
use crate::urls::QueryParams;
use crate::widgets::run_link;

pub fn cohorts_page(query: &QueryParams, report: &CohortReport) -> Page {
    let has_empty_cohort = report.runs.contains(&0);
    let selects_by_time = query
        .fields()
        .any(|(_, selector)| selector.contains("since=") || selector.contains("until="));
    let measures = wording::group_measures(report);
    let content = html! {
        section.card {
            h2.verdict {
                @if has_empty_cohort {
                    "A cohort has no finished run of its own."
                } @else {
                    (wording::headline(report))
                }
            }
            ul.facts {
                @for (cohort, param) in ["a", "b"].into_iter().enumerate() {
                    li {
                        b { (param.to_uppercase()) } " "
                        code { (query.get(param).unwrap_or_default()) } " "
                        (wording::describe_size(report, cohort))
                    }
                }
                @if selects_by_time {
                    li { "A run with no times, such as a transcript, counts from its arrival." }
                }
                @for line in wording::describe_exclusions(report) {
                    li { (line) }
                }
            }
        }
        @if !has_empty_cohort {
            (measures_card("Beyond noise", &measures.beyond_noise))
            (measures_card("Within noise", &measures.within_noise))
            p.muted { (wording::describe_method(report)) }
        }
    };
    page_with_form(query, content)
}

fn measures_card(title: &str, measures: &[&CohortMeasure]) -> Markup {
    if measures.is_empty() {
        return Markup::default();
    }
    let headers = [
        Header::Text("For each run"),
        Header::Number("A"),
        Header::Number("B"),
        Header::Number("B − A"),
        Header::Text("Against zero"),
        Header::Text("Example"),
    ];
    let body = html! {
        tbody {
            @for measure in measures {
                (measure_row(measure))
            }
        }
    };
    html! {
        section.card {
            h2 { (title) }
            (scrolling_table(title, &headers, body))
        }
    }
}

fn measure_row(measure: &CohortMeasure) -> Markup {
    html! {
        tr {
            td.long { (wording::measure_name(measure)) }
            @for cell in wording::format_measure(measure) {
                td.num { (cell) }
            }
            td.wide {
                @if let Some(estimate) = measure.difference {
                    (chart::interval(estimate, axis_limit(measure, estimate), measure.different))
                }
            }
            td.tight {
                @if let Some((cohort, run_id)) = wording::example_run(measure) {
                    (cohort) " " (run_link(run_id))
                }
            }
        }
    }
}

/// The axis covers both means as well as the interval, so that a small difference looks small.
fn axis_limit(measure: &CohortMeasure, estimate: Estimate) -> f64 {
    let magnitudes = [
        measure.a.mean.unwrap_or(0.0),
        measure.b.mean.unwrap_or(0.0),
        estimate.low.abs(),
        estimate.high.abs(),
    ];
    magnitudes.into_iter().fold(f64::MIN_POSITIVE, f64::max)
}
