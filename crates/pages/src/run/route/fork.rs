//! Shows the candidates that a decision did not take, as branches off the route.

use maud::{Markup, html};
use untaken_model::{
    Candidate, Decision, DecisionKind, Evidence, Measurement, RejectionReason, SpanId, Text,
};
use untaken_wording::{
    RejectedCandidates, Story, describe_frequency, describe_rejection_briefly, format_number,
    in_words, join_first_few, measured_choices,
};

use crate::widgets::tilde_if;

/// Further closed candidates are folded away, unless there is only one more.
const MAX_SHOWN_BRANCHES: usize = 6;

/// Returns `None` if the decision was never made again, and rejected no candidate that an earlier
/// step has not listed.
pub(super) fn render(story: &Story<'_>, decision: &Decision) -> Option<Markup> {
    render_rejected(story, decision, story.new_rejections(decision))
}

/// Like [`render`], for only some of the decision's rejected candidates.
pub(in crate::run) fn render_rejected(
    story: &Story<'_>,
    decision: &Decision,
    mut rejected: RejectedCandidates<'_>,
) -> Option<Markup> {
    if decision.is_retrieval() {
        rejected.closed.append(&mut rejected.not_chosen);
    }
    let measured = measured_choices(story.run, decision.decision_id);
    let is_measured = |name: &Text| measured.iter().any(|choice| choice.subject == *name);
    rejected
        .not_chosen
        .retain(|candidate| !is_measured(&candidate.name));
    let closed = &rejected.closed;
    let not_chosen_names = join_first_few(
        rejected
            .not_chosen
            .iter()
            .map(|candidate| candidate.name.to_string()),
    );
    if closed.is_empty() && not_chosen_names.is_none() && measured.is_empty() {
        return None;
    }

    let shown_count = if closed.len() > MAX_SHOWN_BRANCHES + 1 {
        MAX_SHOWN_BRANCHES
    } else {
        closed.len()
    };
    let (shown, folded) = closed.split_at(shown_count);
    let is_inferred = decision.evidence == Evidence::Inferred;
    Some(html! {
        @if !is_inferred || decision.is_retrieval() {
            (caption(decision))
        }
        ul.branches.guessed[is_inferred] {
            (branches(shown))
            @if let Some(names) = not_chosen_names {
                li.lost {
                    span { "offered, not chosen: " (names) (tilde_if(is_inferred)) }
                }
            }
        }
        @if !folded.is_empty() {
            details {
                summary { (format_number(folded.len())) " more closed" }
                ul.branches.guessed[is_inferred] { (branches(folded)) }
            }
        }
        @if !measured.is_empty() {
            (measured_branches(&measured))
        }
    })
}

/// For a step that has no decision. Returns `None` unless a replay has made its choice again.
pub(in crate::run) fn render_measured(story: &Story<'_>, span: SpanId) -> Option<Markup> {
    let measured = measured_choices(story.run, span);
    (!measured.is_empty()).then(|| measured_branches(&measured))
}

fn measured_branches(choices: &[&Measurement]) -> Markup {
    html! {
        ul.branches.sampled {
            @for choice in choices {
                li {
                    @if choice.subject == Measurement::REPLY {
                        "it replies in words here "
                    } @else {
                        "it chooses " code { (choice.subject) } " here "
                    }
                    span.measured { (describe_frequency(choice)) }
                }
            }
        }
    }
}

fn caption(decision: &Decision) -> Markup {
    html! {
        p.muted {
            (decision.name)
            @if decision.kind != DecisionKind::Tool { " · " (in_words(decision.kind)) }
            @if let Some(version) = &decision.policy_version { " · policy " (version) }
        }
    }
}

fn branches(candidates: &[&Candidate]) -> Markup {
    html! {
        @for candidate in candidates {
            li.lost[candidate.reason == Some(RejectionReason::Outranked)] {
                code { (candidate.name) } " "
                span { (describe_rejection_briefly(candidate)) }
                @if let Some(name) = &candidate.constraint_name { " " span.tag { (name) } }
                @if candidate.selected { " " span.tag { "not enforced" } }
            }
        }
    }
}
