//! One step in full: an action's fourteen parts, and its whole envelope.

use maud::{Markup, html};
use untaken_model::*;
use untaken_wording::{self as wording, Step, count, duration, spoken, summary};

use super::View;
use crate::link::{self, by};
use crate::marks::{self, badge, fact, heads, or_absent, or_dash, scrolling, sentence};
use crate::shown::Shown;

fn part(name: &str, value: Option<impl Shown>) -> Markup {
    html! { div { dt { (name) } dd { (or_absent(value)) } } }
}

/// One that most steps do not have, and whose absence is no gap.
fn extra(name: &str, value: Option<impl Shown>) -> Markup {
    html! { @if value.is_some() { (part(name, value)) } }
}

fn code(text: Option<impl Shown>) -> Option<Markup> {
    text.map(|text| html! { code { (text.shown()) } })
}

impl View<'_> {
    pub(super) fn step(&self, step: Step<'_>) -> Markup {
        let (story, span) = (&self.story, step.span_id());
        let (parts, decision, result_use) = match step {
            Step::Action(it) => (
                self.fourteen_parts(it),
                story.decision_of(it),
                it.result_use,
            ),
            Step::Observation(it) => (self.observation(it), None, Some(it.result_use)),
            Step::Decision(it) => (html! {}, Some(it), None),
            Step::Approval(it) => (approval(it), None, None),
        };
        let spans = Vec::from_iter(
            [
                Some(span),
                decision.map(|it| it.decision_id).filter(|&it| it != span),
            ]
            .into_iter()
            .flatten(),
        );
        let used = Vec::from_iter(spans.iter().flat_map(|&span| story.sources(span)));
        html! {
            header { h2 { (story.name(span)) } button.quiet type="button" data-close aria-keyshortcuts="Escape" { "Close " kbd { "Esc" } } }
            dl.parts.fourteen[matches!(step, Step::Action(_))] { (parts) }
            @if !used.is_empty() || result_use.is_some() {
                h3 { "Data flow" }
                dl.parts {
                    (extra("Used", (!used.is_empty()).then(|| html! { @for line in &used { p { (sentence(line)) } } })))
                    (extra("Fed", story.fed(span, result_use).as_deref().map(sentence)))
                }
            }
            @if let Some(decision) = decision { (self.envelope(decision)) }
            @if let Some(viewer) = self.viewer {
                h3 { "Raw payload" }
                @if viewer.may_open_payloads {
                    form data-in-place method="post" action={ (link::run(self.run.run_id)) "/payloads" } {
                        @for span in &spans { input type="hidden" name="span" value=(span); }
                        button { "Open it" } " " span.muted { "The ledger notes who did." }
                    }
                } @else { p.muted { "It needs the link that " code { "untaken open" } " prints, or a token with the scope " code { "raw" } "." } }
                @if viewer.may_note { h3 { "Note on this step" } (self.note_form(Some(span))) }
            }
        }
    }

    fn entities(&self, entities: &[Text]) -> Option<Markup> {
        (!entities.is_empty())
            .then(|| html! { @for it in entities { code { (self.link(by("entity", it).runs(), it)) } " " } })
    }

    fn fourteen_parts(&self, it: &Action) -> Markup {
        let marked =
            |column, value: Option<Markup>| value.map(|value| fact(it.is_inferred(column), value));
        let plain =
            |column, value: Option<String>| marked(column, value.map(|value| html! { (value) }));
        let checks = it
            .policy_checks
            .as_deref()
            .map(wording::checks)
            .unwrap_or_default();
        let policy = wording::permission(&Action {
            approval_status: None,
            ..it.clone()
        });
        let approval = it.approval_status.map(|status| {
            wording::approval(it.approval_ref.as_deref(), status, it.approver.as_ref())
        });
        let latency = |column, ms: Option<f64>| or_absent(plain(column, ms.map(duration)));
        let no_error = html! { span.absent { "none" } };
        html! {
            (part("Name", Some(html! { code { (it.name) } " · " (fact(it.is_inferred("effect"), it.effect)) @if let Some(agent) = &it.agent { " · by " (agent) } })))
            (part("Arguments", code(it.args.as_deref().map(summary)).map(|args| html! {
                (args) @if let Some(proposed) = &it.proposed_args { p.muted { "proposed as " code { (summary(proposed)) } } }
            })))
            (part("Rationale", wording::rationale(it.rationale.as_deref(), it.rationale_author)))
            (part("State", plain("state_summary", it.state_summary.as_deref().map(String::from))))
            (part("Policy outcome", policy.map(|words| html! { (sentence(&words)) @for check in &checks { p.muted { (check) } } })))
            (part("Approval", plain("approval_status", approval.or(it.approval_ref.as_deref().map(String::from)))))
            (part("Status", Some(html! { (marks::status(it.status)) (marks::inferred(it.is_inferred("status"))) @if let Some(id) = &it.mutation_id { " mutation " code { (id) } } })))
            (part("Result", code(it.result_summary.as_deref().map(summary))))
            (part("Error class", plain("error_class", it.error_class.map(spoken))
                .map(|class| html! { (class) @if let Some(kind) = &it.error_type { " · " code { (kind) } } })
                .or((it.status == Status::Success).then_some(no_error))))
            (part("Entities", marked("entities", self.entities(&it.entities))))
            (part("Plan position", plain("plan_position", it.plan_position.as_deref().map(String::from))))
            (part("Latency", Some(html! { "deciding " (latency("decision_ms", it.decision_ms)) " · upstream " (latency("upstream_ms", it.upstream_ms)) })))
            (part("Span, parent", Some(html! { code { (fact(it.is_inferred("span_id"), it.span_id)) } ", " (or_absent(code(it.parent_span_id))) })))
            (part("Run", code(Some(self.run.run_id))))
        }
    }

    fn observation(&self, it: &Observation) -> Markup {
        html! {
            (part("Result", code(it.result_summary.as_deref().map(summary))))
            (part("Entities", self.entities(&it.entities)))
            (extra("Site", code(it.site.as_ref())))
            (part("Span", code(Some(it.span_id))))
        }
    }

    fn envelope(&self, it: &Decision) -> Markup {
        let candidates = self.story.candidates(it);
        let has = |test: fn(&&Candidate) -> bool| candidates.iter().any(test);
        let has_figures = has(|it| {
            it.rank.is_some()
                || it
                    .score
                    .or(it.expected_latency_ms)
                    .or(it.estimated_cost)
                    .is_some()
        });
        let columns = ["Candidate", "#Rank", "#Score", "#Latency", "#Cost"];
        html! {
            h3 { (fact(it.evidence == Evidence::Inferred, "Envelope")) ": " (count(candidates.len(), "candidate")) }
            @if !candidates.is_empty() { (scrolling("Candidates", html! {
                (heads(&columns[..if has_figures { 5 } else { 1 }]))
                tbody.candidates { @for it in candidates { tr.selected[it.selected] {
                    td {
                        code { (it.name) } " "
                        @if it.selected { (badge("good", "✓", "selected")) " " }
                        @if !it.selected || it.reason.is_some() { span.reason { (wording::rejection(it)) } }
                        @if let Some(available) = it.available { " " span.tag { @if available { "available" } @else { "unavailable" } } }
                        @if let Some(fields) = &it.fields { p.muted { (summary(fields)) } }
                    }
                    @if has_figures {
                        td.num { (or_dash(it.rank)) } td.num { (or_dash(it.score)) }
                        td.num { (or_dash(it.expected_latency_ms.map(duration))) } td.num { (or_dash(it.estimated_cost)) }
                    }
                } } }
            })) }
            dl.parts {
                (part("Decision", Some(html! { (it.name) " · " (it.kind) @if let Some(picker) = it.picker { " · picked by " (picker) } })))
                (extra("Rationale", wording::rationale(it.rationale.as_deref(), it.rationale_author).filter(|_| it.actions == 0)))
                (extra("State", it.state_summary.as_ref().filter(|_| it.actions == 0)))
                (extra("Policy outcome", it.policy_outcome.map(wording::policy)))
                (part("Iteration", it.iteration))
                (part("Policy", it.policy_version.as_ref().map(|version| html! { (version) @if let Some(mode) = it.policy_mode { " · " (mode) } })))
                (part("Model", it.model.as_ref()))
                (part("State reference", code(it.state_ref.as_ref())))
                (extra("Site", code(it.site.as_ref())))
            }
        }
    }
}

fn approval(it: &Approval) -> Markup {
    html! {
        (part("Status", Some(fact(it.evidence == Evidence::Inferred, it.status))))
        (part("Approver", it.approver.as_ref().map(wording::identity)))
        (part("Reference", code(it.approval_ref.as_ref())))
        (part("Action", code(it.action.as_ref())))
        (part("Arguments", code(it.args.as_deref().map(summary))))
        (part("Asked", it.requested_at.map(wording::time)))
        (part("Answered", it.answered_at.map(wording::time)))
    }
}
