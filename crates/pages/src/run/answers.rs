//! The answers at the top of a run's page. Four are to questions that every run should answer, and
//! three to questions that need a record of decisions.

use maud::{Markup, html};
use untaken_model::Measure;
use untaken_wording::{StoryStep, describe_subject, format_difference, format_share};

use super::experiments::estimate_of;
use super::{RunView, step_link};
use crate::widgets::{or_not_recorded, route_chain, with_tildes};

impl RunView<'_> {
    pub(super) fn answers(&self) -> Markup {
        let key_step = self.story.key_step();
        html! {
            section.answers aria-label="Answers" {
                div {
                    h2 { "What happened" }
                    p.lead { (self.story.describe_actions()) }
                    @if let Some(route) = &self.run.overview.route {
                        p { (route_chain(route)) }
                    }
                }
                div {
                    h2 { "Why" }
                    (self.rationale_answer(key_step))
                }
                div {
                    h2 { "What it knew" }
                    (self.state_answer(key_step))
                }
                div {
                    h2 { "What was permitted" }
                    p.lead { (with_tildes(&self.story.describe_permissions())) }
                }
                div.ours {
                    h2 { "What else it could have done" }
                    p { (with_tildes(&self.story.describe_alternatives())) }
                }
                div.ours {
                    h2 { "Where it committed" }
                    p { (self.commitment_answer()) }
                }
                div.ours {
                    h2 { "Which step mattered" }
                    (self.cause_answer())
                }
            }
        }
    }

    fn key_step_link(&self, step: StoryStep<'_>) -> Markup {
        step_link(step.span_id(), self.story.name_of_step(step))
    }

    fn rationale_answer(&self, key_step: Option<StoryStep<'_>>) -> Markup {
        let rationale = key_step.and_then(|step| self.story.rationale(step));
        html! {
            p.lead { (or_not_recorded(rationale.as_ref())) }
            @if let Some(step) = key_step.filter(is_call) {
                @if rationale.is_some() {
                    p { "said of " (self.key_step_link(step)) }
                }
            }
            @if let Some(coverage) = self.story.describe_rationales() {
                @if self.story.count_rationales() == 0 {
                    p { "An SDK or an adapter records a reason for each action." }
                } @else {
                    p { "A reason is " (coverage) "." }
                }
            }
        }
    }

    fn state_answer(&self, key_step: Option<StoryStep<'_>>) -> Markup {
        let state = key_step.and_then(|step| self.state_of(step));
        html! {
            p.lead { (or_not_recorded(state.as_ref())) }
            @if let Some(step) = key_step.filter(is_call) {
                @if state.is_some() {
                    p { "before " (self.key_step_link(step)) }
                }
            }
            @if let Some(result_use) = self.story.describe_result_use() {
                p { "Results: " (with_tildes(&result_use)) }
            }
        }
    }

    fn commitment_answer(&self) -> Markup {
        let description = with_tildes(&self.story.describe_commitment());
        let Some(span) = self.run.overview.commitment_span_id else {
            return description;
        };
        html! {
            i.diamond aria-hidden="true" { "◆ " }
            (step_link(span, description))
        }
    }

    pub(super) fn cause_answer(&self) -> Markup {
        let measurements = self.latest_blame();
        if measurements.is_empty() {
            return html! {
                p {
                    span.absent { "Not measured." } " "
                    code { "untaken blame" } " replays your code to find it."
                }
            };
        }

        let causes: Vec<_> = measurements
            .iter()
            .filter(|measurement| measurement.is_cause)
            .collect();
        let habit = measurements
            .iter()
            .find(|measurement| measurement.measure == Measure::Habit);
        if causes.is_empty()
            && let Some(habit) = habit
        {
            return html! {
                p {
                    a href="#measured" { "The model’s own habit" } ". With only what the call needs, "
                    span.measured { (format_share(estimate_of(habit))) }
                    " of rollouts are bad."
                }
            };
        }
        if causes.is_empty() {
            let baselines = measurements
                .iter()
                .filter(|measurement| measurement.measure == Measure::Baseline);
            return html! {
                p {
                    a href="#measured" { "No step was confirmed" } "."
                    @for baseline in baselines {
                        " From the start, "
                        span.measured { (format_share(estimate_of(baseline))) }
                        " of rollouts are bad."
                    }
                }
            };
        }

        html! {
            @for cause in causes {
                p {
                    a href="#measured" { (describe_subject(cause)) } " "
                    span.measured {
                        @if cause.measure == Measure::Leverage { "leverage " } @else { "effect " }
                        (format_difference(estimate_of(cause)))
                    }
                }
            }
        }
    }
}

fn is_call(step: &StoryStep<'_>) -> bool {
    matches!(step, StoryStep::Action(_) | StoryStep::Approval(_))
}
