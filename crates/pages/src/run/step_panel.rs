//! The details of one step, which the side panel shows when the step is selected.

use maud::{Markup, html};
use untaken_model::{Action, Approval, Decision, Evidence, Observation, SpanId, Status, Text};
use untaken_wording::{
    StoryStep, describe_approval, describe_checks, describe_policy_verdict, describe_rationale,
    format_duration, format_summary, format_time, identity_name, in_words,
};

use super::definitions::{as_code, expected_row, optional_row, row};
use super::documents::documents_envelope;
use super::envelope::envelope;
use super::{RunView, spans_of_step};
use crate::markup::ToMarkup;
use crate::page::Viewer;
use crate::urls::{QueryParams, payloads_url};
use crate::widgets::{inferred_if, or_not_recorded, status_badge, tilde_if, with_tildes};

impl<'v> RunView<'v> {
    pub(super) fn step_details(&self, step: StoryStep<'v>) -> Markup {
        let decision = self.decision_of_step(step);
        let spans = spans_of_step(step, decision);
        let rows = match step {
            StoryStep::Action(action) => self.action_rows(action),
            StoryStep::Observation(observation) => self.observation_rows(observation),
            StoryStep::Approval(approval) => self.approval_rows(approval),
            // The envelope shows all there is to a decision.
            StoryStep::Decision(_) => Markup::default(),
        };
        html! {
            header {
                h2 { (self.story.name_of_span(step.span_id())) }
                button.quiet type="button" data-close aria-keyshortcuts="Escape" {
                    "Close " kbd { "Esc" }
                }
            }
            dl.parts.fourteen[matches!(step, StoryStep::Action(_))] { (rows) }
            (self.data_flow(step, &spans))
            @if let Some(decision) = decision {
                @if decision.is_retrieval() {
                    (documents_envelope(&self.story, decision))
                } @else {
                    (envelope(decision, self.story.candidates(decision)))
                }
            }
            @if let StoryStep::Action(action) = step && action.call_id.is_some() {
                (self.experiments_link(action.span_id))
            }
            @if let Some(viewer) = self.viewer {
                h3 { "Raw payload" }
                (self.payload_form(viewer, &spans))
                @if viewer.may_add_notes {
                    h3 { "Note on this step" }
                    (self.note_form(Some(step.span_id())))
                }
            }
        }
    }

    fn decision_of_step(&self, step: StoryStep<'v>) -> Option<&'v Decision> {
        match step {
            StoryStep::Action(action) => self.story.decision_of(action),
            StoryStep::Decision(decision) => Some(decision),
            StoryStep::Observation(observation) => self.story.retrieval_of(observation),
            StoryStep::Approval(approval) => self.story.decision_of_held_call(approval),
        }
    }

    /// Shows what the step used, and what used its result. `spans` are the spans of the step.
    fn data_flow(&self, step: StoryStep<'_>, spans: &[SpanId]) -> Markup {
        let result_use = match step {
            StoryStep::Action(action) => action.result_use,
            StoryStep::Observation(observation) => Some(observation.result_use),
            StoryStep::Decision(_) | StoryStep::Approval(_) => None,
        };
        let sources: Vec<String> = spans
            .iter()
            .flat_map(|&span| self.story.describe_sources(span))
            .collect();
        if sources.is_empty() && result_use.is_none() {
            return Markup::default();
        }

        let source_lines = html! {
            @for line in &sources {
                p { (with_tildes(line)) }
            }
        };
        let consumers = self.story.describe_consumers(step.span_id(), result_use);
        html! {
            h3 { "Data flow" }
            dl.parts {
                @if !sources.is_empty() {
                    (row("Used", source_lines))
                }
                (optional_row("Fed", consumers.as_deref().map(with_tildes)))
            }
        }
    }

    fn payload_form(&self, viewer: &Viewer, spans: &[SpanId]) -> Markup {
        if !viewer.may_open_payloads {
            return html! {
                p.muted {
                    "It needs the link that " code { "untaken open" } " prints, "
                    "or a token with the scope " code { "raw" } "."
                }
            };
        }
        html! {
            form data-in-place method="post" action=(payloads_url(self.run.run_id)) {
                @for span in spans {
                    input type="hidden" name="span" value=(span);
                }
                button { "Open it" } " "
                span.muted { "The ledger notes who did." }
            }
        }
    }

    /// The fourteen parts that the record of an action should have.
    fn action_rows(&self, action: &Action) -> Markup {
        let rationale = describe_rationale(action.rationale.as_deref(), action.rationale_author);
        let state = self.state_of(StoryStep::Action(action));
        let entities = column_value(action, "entities", self.entity_links(&action.entities));
        let plan_position = column_value(action, "plan_position", action.plan_position.as_ref());
        html! {
            (row("Name", name_part(action)))
            (expected_row("Arguments", arguments_part(action)))
            (expected_row("Rationale", rationale))
            (expected_row("State", state))
            (expected_row("Policy outcome", policy_part(action)))
            (expected_row("Approval", approval_part(action)))
            (row("Status", status_part(action)))
            (expected_row("Result", result_part(action)))
            (expected_row("Error class", error_part(action)))
            (expected_row("Entities", entities))
            (expected_row("Plan position", plan_position))
            (row("Latency", latency_part(action)))
            (row("Span, parent", span_ids_part(action)))
            (row("Run", as_code(self.run.run_id)))
        }
    }

    fn observation_rows(&self, observation: &Observation) -> Markup {
        html! {
            (expected_row("Result", observation.result_summary.as_deref().map(summary_as_code)))
            (expected_row("Entities", self.entity_links(&observation.entities)))
            (optional_row("Site", observation.site.as_ref().map(as_code)))
            (row("Span", as_code(observation.span_id)))
        }
    }

    /// Links each entity to the list of runs that refer to it. Returns `None` if there are none.
    fn entity_links(&self, entities: &[Text]) -> Option<Markup> {
        if entities.is_empty() {
            return None;
        }
        Some(html! {
            @for entity in entities {
                @let url = QueryParams::single("entity", self.labels.to_stored(entity)).to_list_url();
                code { (self.link_if_served(&url, entity)) } " "
            }
        })
    }

    fn approval_rows(&self, approval: &Approval) -> Markup {
        let step = StoryStep::Approval(approval);
        let status = inferred_if(approval.evidence == Evidence::Inferred, approval.status);
        html! {
            (row("Status", status))
            (expected_row("Approver", approval.approver.as_ref().map(identity_name)))
            (expected_row("Reference", approval.approval_ref.as_ref().map(as_code)))
            (expected_row("Action", approval.action.as_ref().map(as_code)))
            (expected_row("Arguments", approval.args.as_deref().map(summary_as_code)))
            (expected_row("Rationale", self.story.rationale(step)))
            (expected_row("State", self.state_of(step)))
            (expected_row("Asked", approval.requested_at.map(format_time)))
            (expected_row("Answered", approval.answered_at.map(format_time)))
        }
    }

    pub(super) fn state_of(&self, step: StoryStep<'_>) -> Option<Markup> {
        let state = self.story.known_state(step)?;
        Some(inferred_if(state.is_inferred, state.text))
    }
}

fn summary_as_code(json: &str) -> Markup {
    as_code(format_summary(json))
}

/// Shows the value of one of the action's columns, marked as inferred if that column is.
fn column_value(action: &Action, column: &str, value: Option<impl ToMarkup>) -> Option<Markup> {
    Some(inferred_if(action.is_inferred(column), value?))
}

fn name_part(action: &Action) -> Markup {
    html! {
        code { (action.name) } " · "
        (inferred_if(action.is_inferred("effect"), action.effect))
        @if let Some(agent) = &action.agent { " · by " (agent) }
    }
}

fn arguments_part(action: &Action) -> Option<Markup> {
    let arguments = action.args.as_ref()?;
    Some(html! {
        (summary_as_code(arguments))
        @if let Some(proposed) = &action.proposed_args {
            p.muted { "proposed as " (summary_as_code(proposed)) }
        }
    })
}

fn result_part(action: &Action) -> Option<Markup> {
    let summary = action.result_summary.as_deref().map(format_summary);
    let Some(message) = action.error_message.as_deref() else {
        return summary.map(as_code);
    };
    Some(html! {
        (as_code(message))
        @if let Some(summary) = summary.filter(|summary| summary != message) {
            p.muted { (as_code(summary)) }
        }
    })
}

fn policy_part(action: &Action) -> Option<Markup> {
    let verdict = describe_policy_verdict(action)?;
    Some(html! {
        (with_tildes(&verdict))
        @if let Some(checks) = &action.policy_checks {
            @for check in describe_checks(checks) {
                p.muted { (check) }
            }
        }
    })
}

fn approval_part(action: &Action) -> Option<Markup> {
    let reference = action.approval_ref.as_deref();
    let description = match action.approval_status {
        Some(status) => describe_approval(reference, status, action.approver.as_ref()),
        None => reference?.to_owned(),
    };
    Some(inferred_if(
        action.is_inferred("approval_status"),
        description,
    ))
}

fn status_part(action: &Action) -> Markup {
    html! {
        (status_badge(action.status))
        (tilde_if(action.is_inferred("status")))
        @if let Some(mutation_id) = &action.mutation_id { " mutation " code { (mutation_id) } }
    }
}

fn error_part(action: &Action) -> Option<Markup> {
    if let Some(class) = action.error_class {
        return Some(html! {
            (inferred_if(action.is_inferred("error_class"), in_words(class)))
            @if let Some(error_type) = &action.error_type { " · " code { (error_type) } }
        });
    }
    // A successful action has no error class to record.
    if action.status == Status::Success {
        return Some(html! { span.absent { "none" } });
    }
    None
}

fn latency_part(action: &Action) -> Markup {
    let deciding = column_value(
        action,
        "decision_ms",
        action.decision_ms.map(format_duration),
    );
    let upstream = column_value(
        action,
        "upstream_ms",
        action.upstream_ms.map(format_duration),
    );
    html! {
        "deciding " (or_not_recorded(deciding)) " · upstream " (or_not_recorded(upstream))
    }
}

fn span_ids_part(action: &Action) -> Markup {
    html! {
        code { (inferred_if(action.is_inferred("span_id"), action.span_id)) } ", "
        (or_not_recorded(action.parent_span_id.map(as_code)))
    }
}
