//! The answers at the top of a run's page. Four are to questions that every run should answer, and
//! three to questions that need a record of decisions.

use maud::{Markup, html};
use untaken_model::{Action, Decision, Measure, Status};
use untaken_wording::{describe_rationale, format_difference, format_share, in_words};

use super::experiments::estimate_of;
use super::{RunView, step_link};
use crate::markup::ToMarkup;
use crate::widgets::{inferred_if, or_not_recorded, route_chain, with_tildes};

impl RunView<'_> {
    pub(super) fn answers(&self) -> Markup {
        let key_action = self.key_action();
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
                    (self.rationale_answer(key_action))
                }
                div {
                    h2 { "What it knew" }
                    (self.state_answer(key_action))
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

    /// Returns the action that a reader most likely came for: the one at which the run committed,
    /// or else its last write, its last failure or its last action.
    fn key_action(&self) -> Option<&Action> {
        if let Some(span) = self.run.overview.commitment_span_id
            && let Some(action) = self.story.action(span)
        {
            return Some(action);
        }
        let actions = &self.run.actions;
        let last_write = actions.iter().rfind(|action| action.effect.is_write());
        let last_failure = actions
            .iter()
            .rfind(|action| action.status == Status::Failed);
        last_write.or(last_failure).or(actions.last())
    }

    fn action_link(&self, action: &Action) -> Markup {
        step_link(action.span_id, self.story.name_of_span(action.span_id))
    }

    fn rationale_answer(&self, key_action: Option<&Action>) -> Markup {
        let rationale = self.key_rationale(key_action);
        html! {
            p.lead { (or_not_recorded(rationale.as_ref())) }
            @if let Some(action) = key_action {
                @if rationale.is_some() {
                    p { "said of " (self.action_link(action)) }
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

    /// A run in which every call was refused has no action, so its last decision is used.
    fn key_rationale(&self, key_action: Option<&Action>) -> Option<String> {
        if let Some(action) = key_action {
            return describe_rationale(action.rationale.as_deref(), action.rationale_author);
        }
        let decision = self.last_choice()?;
        describe_rationale(decision.rationale.as_deref(), decision.rationale_author)
    }

    fn last_choice(&self) -> Option<&Decision> {
        self.run
            .decisions
            .iter()
            .rfind(|row| row.chooses_next_step())
    }

    fn state_answer(&self, key_action: Option<&Action>) -> Markup {
        let state = self.key_state(key_action);
        html! {
            p.lead { (or_not_recorded(state.as_ref())) }
            @if let Some(action) = key_action {
                @if state.is_some() {
                    p { "before " (self.action_link(action)) }
                }
            }
            @if let Some(result_use) = self.story.describe_result_use() {
                p { "Results: " (with_tildes(&result_use)) }
            }
        }
    }

    /// Like [`Self::key_rationale`], but for the summary of the agent's state.
    fn key_state(&self, key_action: Option<&Action>) -> Option<Markup> {
        if let Some(action) = key_action {
            let state = action.state_summary.as_ref()?;
            return Some(inferred_if(action.is_inferred("state_summary"), state));
        }
        let state = self.last_choice()?.state_summary.as_ref()?;
        Some(state.to_markup())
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
        let findings = self.latest_blame();
        if findings.is_empty() {
            return html! {
                p {
                    span.absent { "Not measured." } " "
                    code { "untaken blame" } " replays your code to find it."
                }
            };
        }

        let causes: Vec<_> = findings.iter().filter(|finding| finding.is_cause).collect();
        if causes.is_empty() {
            let baselines = findings
                .iter()
                .filter(|finding| finding.measure == Measure::Baseline);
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
                    a href="#measured" { (cause.subject) } " "
                    span.measured {
                        (in_words(cause.measure)) " " (format_difference(estimate_of(cause)))
                    }
                }
            }
        }
    }
}
