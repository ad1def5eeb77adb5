//! Shows the envelope of a decision: all of its candidates, and the circumstances of the choice.

use maud::{Markup, html};
use untaken_model::{Candidate, Decision, Evidence};
use untaken_wording::{
    describe_policy_outcome, describe_rationale, describe_rejection, format_duration,
    format_summary, pluralize,
};

use super::definitions::{as_code, expected_row, optional_row, row};
use crate::table::{Header, scrolling_table};
use crate::widgets::{Tone, badge, inferred_if, or_dash};

pub(super) fn envelope(decision: &Decision, candidates: &[&Candidate]) -> Markup {
    let title = inferred_if(decision.evidence == Evidence::Inferred, "Envelope");
    html! {
        h3 { (title) ": " (pluralize(candidates.len(), "candidate")) }
        @if !candidates.is_empty() {
            (candidates_table(candidates))
        }
        dl.parts { (decision_rows(decision)) }
    }
}

fn candidates_table(candidates: &[&Candidate]) -> Markup {
    let shows_numbers = candidates.iter().any(|candidate| has_numbers(candidate));
    let mut headers = vec![Header::Text("Candidate")];
    if shows_numbers {
        headers.extend(["Rank", "Score", "Latency", "Cost"].map(Header::Number));
    }
    let body = html! {
        tbody.candidates {
            @for candidate in candidates {
                tr.selected[candidate.selected] {
                    td { (candidate_description(candidate)) }
                    @if shows_numbers {
                        td.num { (or_dash(candidate.rank)) }
                        td.num { (or_dash(candidate.score)) }
                        td.num { (or_dash(candidate.expected_latency_ms.map(format_duration))) }
                        td.num { (or_dash(candidate.estimated_cost)) }
                    }
                }
            }
        }
    };
    scrolling_table("Candidates", &headers, body)
}

fn has_numbers(candidate: &Candidate) -> bool {
    candidate.rank.is_some()
        || candidate.score.is_some()
        || candidate.expected_latency_ms.is_some()
        || candidate.estimated_cost.is_some()
}

fn candidate_description(candidate: &Candidate) -> Markup {
    html! {
        code { (candidate.name) } " "
        @if candidate.selected { (badge(Tone::Good, "✓", "selected")) " " }
        // A policy that only observes can give a reason against the selected candidate too.
        @if !candidate.selected || candidate.reason.is_some() {
            span.reason { (describe_rejection(candidate)) }
        }
        @if let Some(is_available) = candidate.available {
            " " span.tag { @if is_available { "available" } @else { "unavailable" } }
        }
        @if let Some(fields) = &candidate.fields {
            p.muted { (format_summary(fields)) }
        }
    }
}

fn decision_rows(decision: &Decision) -> Markup {
    let description = html! {
        (decision.name) " · " (decision.kind)
        @if let Some(picker) = decision.picker { " · picked by " (picker) }
    };
    let rationale = describe_rationale(decision.rationale.as_deref(), decision.rationale_author);
    let policy = decision.policy_version.as_ref().map(|version| {
        html! {
            (version)
            @if let Some(mode) = decision.policy_mode { " · " (mode) }
        }
    });
    html! {
        (row("Decision", description))
        // If the decision led to an action, the rows of that action already show these two.
        @if decision.actions == 0 {
            (optional_row("Rationale", rationale))
            (optional_row("State", decision.state_summary.as_ref()))
        }
        (optional_row("Policy outcome", decision.policy_outcome.map(describe_policy_outcome)))
        (expected_row("Iteration", decision.iteration))
        (expected_row("Policy", policy))
        (expected_row("Model", decision.model.as_ref()))
        (expected_row("State reference", decision.state_ref.as_ref().map(as_code)))
        (optional_row("Site", decision.site.as_ref().map(as_code)))
    }
}
