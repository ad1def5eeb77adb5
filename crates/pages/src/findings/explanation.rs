//! The page that ranks what sets a selection of runs apart.

use maud::{Markup, html};
use untaken_findings::Finding;
use untaken_reports::explanation::{
    ASSOCIATION_CAVEAT, ExplainedFactor, Explanation, FactorRate, FactorTiming,
};
use untaken_stats::Estimate;
use untaken_wording::explanation::{describe_comparison, format_percent, format_points};
use untaken_wording::{format_number, pluralize};

use crate::chart::{interval, meter};
use crate::page::{Page, Viewer};
use crate::urls::{
    EXPLANATION_PATH, FINDINGS_PATH, GATE_PATH, QueryParams, experiments_url, explanation_url,
    finding_url,
};
use crate::widgets::{Tone, badge, error_box, run_link};

/// What each selector picks, and the selector.
const EXAMPLES: [(&str, &str); 4] = [
    ("Runs marked wrong", "labels=wrong"),
    ("Runs that failed", "status=failed"),
    ("Runs with a failed call", "run.failed_actions > 0"),
    ("Runs that committed", "run.commitment_span_id != null"),
];

/// `result` is `None` until a selector has been given. `finding` is the one that it names, if any.
pub fn explanation_page(
    query: &QueryParams,
    finding: Option<&Finding>,
    result: Option<Result<&Explanation, &str>>,
    viewer: &Viewer,
) -> Page {
    let body = html! {
        header.title {
            h1 { "What do these runs share?" }
            @if let Some(Ok(explanation)) = result && explanation.selected.runs > 0 {
                nav.actions aria-label="These runs" {
                    a.button href=(query.to_url(GATE_PATH)) { "Make a gate" }
                }
            }
            @if let Some(finding) = finding {
                p.facts { a href=(finding_url(&finding.id)) { (finding.title) } }
            }
        }
        (selector_form(query))
        @match result {
            None => (introduction(false)),
            Some(Err(message)) => { (error_box(message)) (introduction(false)) }
            Some(Ok(explanation)) => (report(explanation, viewer)),
        }
    };
    Page {
        title: "What do these runs share?".into(),
        section: Some(FINDINGS_PATH),
        body,
    }
}

fn selector_form(query: &QueryParams) -> Markup {
    html! {
        form.filters action=(EXPLANATION_PATH) {
            label.grow {
                "Runs to explain"
                input.mono name="selector" value=[query.get("selector")] required autocomplete="off"
                    placeholder="labels=wrong, action=TOOL, or CEL";
            }
            label {
                "Workflow"
                input name="workflow" value=[query.get("workflow")] placeholder="any";
            }
            label {
                "Only among"
                input.mono name="where" value=[query.get("where")] autocomplete="off"
                    placeholder="since=7d";
            }
            button.primary { "Explain" }
        }
    }
}

pub(super) fn introduction(has_form: bool) -> Markup {
    html! {
        section.card #explain {
            h2 { "Explain a set of runs" }
            p {
                "Pick runs with a selector, and see what sets them apart from comparable ones: "
                "a document, a result, an error, a constraint, a step or a version."
            }
            @if has_form { (selector_form(&QueryParams::default())) }
            div.actions {
                @for (title, selector) in EXAMPLES {
                    a.chip href=(explanation_url(selector)) title=(selector) { (title) }
                }
            }
        }
    }
}

fn report(explanation: &Explanation, viewer: &Viewer) -> Markup {
    html! {
        section.card #conclusion {
            h2.verdict { (explanation.headline) }
            @if let Some(comparison) = describe_comparison(explanation) {
                p.muted { (comparison) }
            }
            @if !explanation.factors.is_empty() { p { (ASSOCIATION_CAVEAT) } }
            ul.lines.muted {
                @for limit in &explanation.limits { li { (limit) } }
            }
        }
        @for (index, factor) in explanation.factors.iter().enumerate() {
            (factor_card(factor, explanation.counted(), index == 0, viewer))
        }
        @if explanation.factors.is_empty() { (introduction(false)) }
    }
}

fn factor_card(
    factor: &ExplainedFactor,
    noun: &str,
    is_strongest: bool,
    viewer: &Viewer,
) -> Markup {
    html! {
        section.card.factor {
            header {
                h2 { (factor.title) }
                div { span.tag { (factor.kind) } " " (timing_badge(factor.timing)) }
            }
            div.rates {
                (rate("These runs", factor.selected, noun))
                (rate("The others", factor.others, noun))
                (difference(factor.difference))
            }
            @if factor.unknown > 0 {
                p.muted {
                    "The record of " (pluralize(factor.unknown, noun))
                    " cannot tell. They are in neither rate."
                }
            }
            @if !factor.folded.is_empty() {
                details {
                    summary { "Goes with " (pluralize(factor.folded.len(), "other factor")) }
                    ul.lines { @for title in &factor.folded { li { (title) } } }
                }
            }
            (next_steps(factor, is_strongest, viewer))
        }
    }
}

fn timing_badge(timing: FactorTiming) -> Markup {
    let Some(phrase) = timing.phrase() else {
        return Markup::default();
    };
    match timing {
        FactorTiming::Before | FactorTiming::Unplaced => badge(Tone::Neutral, "←", phrase),
        FactorTiming::At => badge(Tone::Warning, "◆", phrase),
        FactorTiming::After => badge(Tone::Warning, "→", phrase),
    }
}

fn rate(label: &str, rate: FactorRate, noun: &str) -> Markup {
    html! {
        div {
            span.muted { (label) }
            p {
                b { (format_percent(rate.share)) } " "
                span.muted { (format_number(rate.count)) " of " (pluralize(rate.of, noun)) }
            }
            (meter(rate.share))
        }
    }
}

fn difference(estimate: Estimate) -> Markup {
    let [value, low, high] = format_points(estimate);
    html! {
        div {
            span.muted { "Difference, with its 95% interval" }
            p {
                b { (value) } " "
                span.muted { "points (" (low) " to " (high) ")" }
            }
            (interval(estimate, 1.0, true))
        }
    }
}

fn next_steps(factor: &ExplainedFactor, is_strongest: bool, viewer: &Viewer) -> Markup {
    html! {
        @if let Some(&example) = factor.examples.first() {
            div.actions {
                @if viewer.may_open_payloads && factor.command.is_some() {
                    a.button.primary[is_strongest] data-stop href=(experiments_url(example)) {
                        "Test it on an example"
                    }
                }
                span.muted { "Examples:" }
                @for &run_id in &factor.examples { (run_link(run_id)) " " }
            }
        }
        @if let Some(command) = &factor.command { pre { (command) } }
    }
}
