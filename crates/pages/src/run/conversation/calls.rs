//! Draws the row of a call: its arguments and their sources, how it ended, and who allowed it.

use std::collections::HashMap;

use maud::{Markup, html};
use untaken_conversation::{Call, CallState, EntryBody, SourceFinding};
use untaken_model::{Action, ActionKind, Evidence, SpanId, Status};
use untaken_wording::layout::Row;
use untaken_wording::{
    Story, StoryStep, describe_policy_outcome, format_duration, in_words, is_paused,
};

use super::ConversationView;
use super::entries::sections_of;
use crate::content::{Provenance, weight};
use crate::run::route::{permission_line, rationale_line};
use crate::widgets::{Tone, badge, inferred_if, status_badge, tilde, tilde_if};

/// Heavier arguments start folded.
const MAX_OPEN_ARGUMENTS_BYTES: usize = 4000;
/// The name of a document is cut to this many bytes in the label of an argument.
const MAX_LABEL_BYTES: usize = 28;
/// A longer rationale is shown as its row has it, which is cut.
const MAX_RATIONALE_BYTES: usize = 2000;

impl<'v> ConversationView<'v> {
    pub(super) fn call_class(&self, row: &Row<'_>) -> &'static str {
        match row.step {
            Some(StoryStep::Action(action)) if action.status == Status::Failed => {
                "taken call failed"
            }
            Some(StoryStep::Action(action)) if action.effect.is_write() => "taken call write",
            Some(StoryStep::Action(_)) => "taken call",
            _ => "taken call choice",
        }
    }

    pub(super) fn call(&self, row: &Row<'_>, index: usize, call: &Call) -> Markup {
        let view = self.view_of(row);
        let action = self.action_of(index);
        let title = html! {
            @if let Some(action) = action { span.unseen { "Step " (action.position) ": " } }
            b { (call.name) }
        };
        let sections = sections_of(&self.reading.conversation.entries[index]);
        html! {
            span.node.small[action.is_some_and(|action| action.position > 999)] aria-hidden="true" {
                span { @if let Some(action) = action { (action.position) } }
            }
            p.traits {
                @if let Some(step) = row.step {
                    (self.step_head(row, step, title))
                } @else {
                    a.head data-stop href={ "#entry-" (index) } { (title) }
                }
                @if let Some(action) = action {
                    (action_marks(&view.story, action))
                    (action_facts(&view.story, action))
                } @else {
                    (state_badge(call.state))
                }
                @if call.arguments.is_none() { span { "its arguments were not recorded" } }
            }
            @if weight(&sections) > MAX_OPEN_ARGUMENTS_BYTES {
                (self.fold(index, html! { span.outcome { "arguments" } }))
            } @else {
                div.content.arguments { (self.renderer(index).render(&sections)) }
            }
            @if let Some(step) = row.step {
                (view.commitment_line(step.span_id()))
                (self.verdict(row, step))
            }
        }
    }

    /// Why the call was chosen, and what allowed or stopped it.
    fn verdict(&self, row: &Row<'_>, step: StoryStep<'_>) -> Markup {
        let view = self.view_of(row);
        let story = &view.story;
        let mut spans = vec![step.span_id()];
        let lines = match step {
            StoryStep::Action(action) => {
                // What is known of a model call is drawn in that call's own row.
                let decision = story.decision_of(action);
                if let Some(decision) = decision.filter(|row| row.evidence == Evidence::Recorded) {
                    spans.push(decision.decision_id);
                }
                let rationale = self.rationale(row, &spans, action.rationale.as_deref());
                html! { (permission_line(action)) (rationale) }
            }
            StoryStep::Decision(decision) => html! {
                @if let Some(outcome) = decision.policy_outcome {
                    p.permit.held {
                        (describe_policy_outcome(outcome))
                        @if let Some(version) = &decision.policy_version { " by policy " (version) }
                    }
                }
                (self.rationale(row, &spans, decision.rationale.as_deref()))
            },
            StoryStep::Observation(_) | StoryStep::Approval(_) => Markup::default(),
        };
        spans.dedup();
        html! { (lines) (self.annotations.beside(view, &spans)) }
    }

    /// The first of the spans' rationales as it was sent, or else the masked one of the step's row.
    fn rationale(&self, row: &Row<'_>, spans: &[SpanId], masked: Option<&str>) -> Markup {
        let run_id = self.view_of(row).run.run_id;
        let sent = spans
            .iter()
            .find_map(|&span| self.rationales.get(&(run_id, span)));
        rationale_line(
            sent.copied()
                .filter(|text| text.len() <= MAX_RATIONALE_BYTES)
                .or(masked),
        )
    }

    pub(super) fn provenance(&self, call: &'v Call) -> HashMap<&'v str, Provenance<'v>> {
        let mut by_argument = HashMap::new();
        for source in &call.sources {
            let label = match (source.finding, source.entries.first()) {
                (SourceFinding::Found, Some(&first)) => self.name_of_source(first),
                (SourceFinding::NoSource, _) => "no source".into(),
                (SourceFinding::WrittenByModel, _) => "the model wrote it".into(),
                (SourceFinding::CannotTell, _) => "source unknown".into(),
                (SourceFinding::TooCommon | SourceFinding::Found, _) => continue,
            };
            by_argument.insert(source.argument.as_str(), Provenance { source, label });
        }
        by_argument
    }

    fn name_of_source(&self, index: usize) -> String {
        let Some(entry) = self.reading.conversation.entries.get(index) else {
            return "earlier".into();
        };
        if let Some(action) = self.action_of(index)
            && self.runs.len() == 1
        {
            return format!("step {}", action.position);
        }
        let name = match &entry.body {
            EntryBody::Instructions { .. } => "instructions",
            EntryBody::User { .. } if entry.is_nested => "task",
            EntryBody::User { .. } => "user",
            EntryBody::Reply { .. } => "reply",
            EntryBody::Call(call) => &call.name,
            EntryBody::Result(result) => result.name.as_deref().unwrap_or("a result"),
            EntryBody::Document(document) => &document.name,
            EntryBody::Missing { .. } => "earlier",
        };
        if name.len() <= MAX_LABEL_BYTES {
            return name.into();
        }
        format!("{}…", &name[..name.floor_char_boundary(MAX_LABEL_BYTES)])
    }
}

/// Whether the call was a write, and how it ended unless it succeeded.
pub(super) fn action_marks(story: &Story<'_>, action: &Action) -> Markup {
    html! {
        @if action.effect.is_write() {
            span {
                (badge(Tone::Warning, "✎", "write"))
                (tilde_if(action.is_inferred("effect")))
            }
        }
        @if is_paused(action) {
            (badge(Tone::Warning, "‖", "paused for approval"))
        } @else if action.status != Status::Success {
            span { (status_badge(action.status)) (tilde_if(action.is_inferred("status"))) }
        }
        @if story.may_have_committed(action) {
            span { (badge(Tone::Warning, "◇", "may have committed")) (tilde()) }
        }
    }
}

fn action_facts(story: &Story<'_>, action: &Action) -> Markup {
    let first_action = story.run.actions.first();
    let is_by_other_agent = first_action.is_some_and(|first| first.agent != action.agent);
    html! {
        @match action.kind {
            ActionKind::Handoff => span.tag { "hand-off" },
            ActionKind::SubAgent => span.tag { "sub-agent" },
            ActionKind::Tool => {}
        }
        @if let Some(class) = action.error_class {
            span { (inferred_if(action.is_inferred("error_class"), in_words(class))) }
        }
        @if let Some(agent) = &action.agent {
            @if is_by_other_agent { span { "by " (agent) } }
        }
        @if let Some(failed_span) = action.recovers_span_id {
            @let recovery = format!("recovers from {}", story.name_of_span(failed_span));
            span { (inferred_if(action.is_inferred("recovers_span_id"), recovery)) }
        }
        @if action.plan_position.as_deref() == Some("unplanned") { span.tag { "unplanned" } }
        @if let Some(upstream_ms) = action.upstream_ms { span { (format_duration(upstream_ms)) } }
    }
}

pub(super) fn state_badge(state: CallState) -> Markup {
    match state {
        CallState::Stopped => badge(Tone::Bad, "⊘", "stopped"),
        CallState::Requested => badge(Tone::Neutral, "…", "not seen to run"),
        CallState::Attempted | CallState::Retold => Markup::default(),
    }
}
