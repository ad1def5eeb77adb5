//! Draws each kind of row that is not an entry: a run's start and end, a model call, and a step.

use maud::{Markup, html};
use untaken_conversation::Entry;
use untaken_model::{Evidence, Run};
use untaken_wording::layout::{Row, RowKind};
use untaken_wording::{StoryStep, describe_approval, format_duration, format_number, format_time};

use super::ConversationView;
use crate::run::route::RowContent;
use crate::run::{RunView, nanos_to_ms};
use crate::urls::{QueryParams, model_call_url, run_url, step_url};
use crate::widgets::{
    inferred, inferred_if, label_badges, run_link, run_status_badge, tilde_if, with_tildes,
};

impl<'v> ConversationView<'v> {
    pub(super) fn view_of(&self, row: &Row<'_>) -> &RunView<'v> {
        &self.runs[row.run]
    }

    pub(super) fn entry_of(&self, row: &Row<'_>) -> Option<&'v Entry> {
        match row.kind {
            RowKind::Entry(index) => self.reading.conversation.entries.get(index),
            _ => None,
        }
    }

    /// The opened run's steps have the same ids as in its summary. Span ids can repeat across runs.
    pub(super) fn step_id(&self, row: &Row<'_>) -> Option<String> {
        let span = row.step?.span_id();
        let run_id = self.view_of(row).run.run_id;
        if run_id == self.reading.opened.run_id {
            return Some(format!("step-{span}"));
        }
        Some(format!("step-{span}-{run_id}"))
    }

    pub(super) fn row(&self, row: &Row<'_>) -> Markup {
        let content = match row.kind {
            RowKind::RunStart => self.run_start(row),
            RowKind::RunEnd => self.run_end(row),
            RowKind::ModelCall(index) => self.model_call(row, index),
            RowKind::Entry(index) => self.entry(row, index),
            RowKind::Step => self.lone_step(row),
        };
        let Some(step) = row.step else {
            let content = html! { (self.measured_above_model_call(row)) (content) };
            if row.is_after_commitment {
                return html! { div.after { (content) } };
            }
            return content;
        };

        let run = self.view_of(row).run;
        let is_commitment = run.overview.commitment_span_id == Some(step.span_id());
        html! {
            div.step.after[row.is_after_commitment].commitment[is_commitment] id=[self.step_id(row)] {
                (self.alternatives(row))
                (content)
            }
        }
    }

    /// The link that selects a step. Without the script, it leads to the step's own page.
    pub(super) fn step_head(&self, row: &Row<'_>, step: StoryStep<'_>, title: Markup) -> Markup {
        let url = step_url(self.view_of(row).run.run_id, step.span_id());
        html! { a.head data-stop data-panel href=(url) { (title) } }
    }

    fn run_start(&self, row: &Row<'_>) -> Markup {
        let Some(window) = self.reading.session else {
            return Markup::default();
        };
        let run = self.view_of(row).run;
        let overview = &run.overview;
        let is_opened = run.run_id == self.reading.opened.run_id;
        html! {
            div.row.first.run-start id={ "run-" (run.run_id) } {
                span.node aria-hidden="true" {}
                p.traits {
                    b { "Run " (format_number(window.first_run + row.run + 1)) }
                    (run_link(run.run_id))
                    @if let Some(time) = overview.started_at { span { (format_time(time)) " UTC" } }
                    @if overview.resumes_run_id.is_some() {
                        span { (inferred("resumes after the pause")) }
                    }
                    @if is_opened { span.tag { "this run" } }
                    (label_badges(overview))
                }
            }
        }
    }

    fn run_end(&self, row: &Row<'_>) -> Markup {
        let run = self.view_of(row).run;
        let overview = &run.overview;
        html! {
            div.row.last {
                span.node aria-hidden="true" {}
                p {
                    span.muted { "end " } (run_status_badge(overview))
                    (tilde_if(overview.status_evidence == Evidence::Inferred))
                    @if self.reading.session.is_none() { (resumption_link(run)) }
                }
            }
        }
    }

    fn model_call(&self, row: &Row<'_>, index: usize) -> Markup {
        let view = self.view_of(row);
        let calls = &self.reading.conversation.model_calls;
        let call = &calls[index];
        let span = self.annotations.span(call.run_id, call.span_id);
        let order = &self.call_orders[index];
        let url = QueryParams::single("number", order.number)
            .with_optional("before", order.previous)
            .to_url(&model_call_url(call.run_id, call.span_id));
        let seen: Vec<String> = call
            .saw
            .iter()
            .map(|range| format!("{}-{}", range.start, range.end))
            .collect();
        html! {
            div.row.model.nested[order.is_nested] id={ "model-" (index + 1) } {
                span.node aria-hidden="true" {}
                p.traits {
                    a.head data-stop data-panel data-saw=(seen.join(" ")) href=(url) {
                        "model call " (order.number)
                    }
                    @if let Some(model) = &call.model {
                        // The heading names the run's first model.
                        @if view.run.overview.model.as_deref() != Some(model) { span { (model) } }
                    }
                    @if let Some(span) = span {
                        @if let Some(nanos) = span.duration_ns {
                            span { (format_duration(nanos_to_ms(nanos))) }
                        }
                        @if let Some(tokens) = span.input_tokens {
                            span { (format_number(tokens)) " tokens in" }
                        }
                    }
                    @if let Some(StoryStep::Decision(decision)) = row.step {
                        @if call.wrote.is_empty() {
                            span { (inferred(view.story.describe_decision_outcome(decision))) }
                        }
                    }
                }
                (self.annotations.beside(view, &[call.span_id]))
                (self.blamed_parts.at_span(call.run_id, call.span_id))
            }
        }
    }

    /// A step with no entry is drawn as the summary draws it. An observation's content follows it.
    fn lone_step(&self, row: &Row<'_>) -> Markup {
        let Some(step) = row.step else {
            return Markup::default();
        };
        let view = self.view_of(row);
        let mut content = RowContent::new(&view.story, step);
        if let StoryStep::Approval(approval) = step
            && self
                .shown_elsewhere
                .is_below_its_call(view.run.run_id, approval.span_id)
        {
            let reference = approval.approval_ref.as_deref();
            let text = describe_approval(reference, approval.status, approval.approver.as_ref());
            let is_inferred = approval.evidence == Evidence::Inferred;
            content.title = html! { b { (inferred_if(is_inferred, text)) } };
        }
        let has_documents = self
            .shown_elsewhere
            .has_documents(view.run.run_id, step.span_id());
        html! {
            div.row.taken.(content.class) {
                span.node aria-hidden="true" { span { (content.node_label) } }
                (self.step_head(row, step, content.title))
                @if !has_documents {
                    (content.details)
                } @else if let Some(retrieval) = content.decision {
                    " " span.muted { (with_tildes(&view.story.describe_retrieval(retrieval))) }
                }
                (view.commitment_line(step.span_id()))
                (self.annotations.beside(view, &[step.span_id()]))
                (self.blamed_parts.at_span(view.run.run_id, step.span_id()))
            }
        }
    }
}

fn resumption_link(run: &Run) -> Markup {
    html! {
        @if let Some(later_run) = run.overview.resumed_by_run_id {
            " " a href=(run_url(later_run)) { "Read how it resumed" }
        }
    }
}
