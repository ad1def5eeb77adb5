//! The four questions that every run must answer, and the three that only this record can.

use maud::{Markup, html};
use untaken_model::*;
use untaken_wording::{self as wording, share, spoken};

use super::View;
use super::measured::estimate;
use crate::marks::{self, fact, or_absent, sentence};

impl View<'_> {
    /// The action that a reader came for: where it committed, or else its last write, failure or step.
    fn pivot(&self) -> Option<&Action> {
        let last = |test: fn(&&Action) -> bool| self.run.actions.iter().rev().find(test);
        let committed = self
            .run
            .overview
            .commitment_span_id
            .and_then(|span| self.story.action(span));
        committed
            .or_else(|| last(|it| it.effect.is_write()))
            .or_else(|| last(|it| it.status == Status::Failed))
            .or_else(|| last(|_| true))
    }

    pub(super) fn answers(&self) -> Markup {
        let (story, pivot) = (&self.story, self.pivot());
        // A run that was refused everything has its reasons on a decision.
        let decision = self.run.decisions.last().filter(|_| pivot.is_none());
        let at = pivot.map(|it| self.to_step(it.span_id, story.name(it.span_id)));
        let why = pivot
            .map(|it| (&it.rationale, it.rationale_author))
            .or(decision.map(|it| (&it.rationale, it.rationale_author)));
        let why = why.and_then(|(line, author)| wording::rationale(line.as_deref(), author));
        let knew = pivot.and_then(|it| {
            Some(fact(
                it.is_inferred("state_summary"),
                it.state_summary.as_deref()?,
            ))
        });
        let knew = knew.or_else(|| Some(fact(false, decision?.state_summary.as_deref()?)));
        html! { section.answers aria-label="Answers" {
            div {
                h2 { "What happened" }
                p.lead { (story.did()) }
                @if let Some(route) = &self.run.overview.route { p { (marks::route(route)) } }
            }
            div {
                h2 { "Why" }
                p.lead { (or_absent(why.as_ref())) }
                @if let Some(at) = at.as_ref().filter(|_| why.is_some()) { p { "said of " (at) } }
                @match story.why() {
                    Some(why) if why == "not recorded" => p { "An SDK or an adapter records a reason for each action." },
                    Some(why) => p { "A reason is " (why) "." },
                    None => {},
                }
            }
            div {
                h2 { "What it knew" }
                p.lead { (or_absent(knew.as_ref())) }
                @if let Some(at) = at.as_ref().filter(|_| knew.is_some()) { p { "before " (at) } }
                @if let Some(results) = story.results() { p { "Results: " (sentence(&results)) } }
            }
            div { h2 { "What was permitted" } p.lead { (sentence(&story.permitted())) } }
            div.ours { h2 { "What else it could have done" } p { (sentence(&story.passed_over())) } }
            div.ours { h2 { "Where it committed" } p {
                @if let Some(span) = self.run.overview.commitment_span_id {
                    i.diamond aria-hidden="true" { "◆ " } (self.to_step(span, sentence(&story.committed())))
                } @else { (sentence(&story.committed())) }
            } }
            div.ours { h2 { "Which step mattered" } (self.mattered()) }
        } }
    }

    fn mattered(&self) -> Markup {
        let findings = self.blame();
        let of = |measure| findings.iter().filter(move |it| it.measure == measure);
        html! {
            @for cause in findings.iter().filter(|it| it.is_cause) {
                p { a href="#measured" { (cause.subject) } " " span.measured { (spoken(cause.measure)) " " (wording::difference(estimate(cause))) } }
            }
            @if findings.is_empty() {
                p { span.absent { "Not measured." } " " code { "untaken blame" } " replays your code to find it." }
            } @else if !findings.iter().any(|it| it.is_cause) {
                p { a href="#measured" { "No step was confirmed" } "."
                    @for baseline in of(Measure::Baseline) { " From the start, " span.measured { (share(estimate(baseline))) } " of rollouts are bad." }
                }
            }
        }
    }
}
