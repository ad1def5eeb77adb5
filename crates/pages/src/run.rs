//! The page of one run.

mod answers;
mod flow;
mod measured;
mod notes;
mod plan;
mod route;
pub mod spans;
mod step;
mod timeline;

use maud::{Markup, html};
use untaken_model::*;
use untaken_wording::{Step, Story, duration, number, time};

use crate::link::{self, by};
use crate::shown::Shown;
use crate::{Page, Viewer, chart, marks};

/// With more steps and candidates than this, a served page fetches a step when it is selected.
const EMBEDDED: usize = 250;

struct View<'v> {
    run: &'v Run,
    story: Story<'v>,
    steps: Vec<Step<'v>>,
    /// `None` for a saved file, which has no server behind it.
    viewer: Option<&'v Viewer>,
}

pub fn page(run: &Run, viewer: Option<&Viewer>) -> Page {
    let view = View::new(run, viewer);
    let is_embedded = viewer.is_none() || 10 * view.steps.len() + run.candidates.len() <= EMBEDDED;
    let gaps = view.story.gaps();
    let body = html! {
        (view.heading())
        @if let Some(fate) = view.story.fate() { p.card { (fate) } }
        @else if !run.overview.is_agent { p.card { "None of its spans is an agent’s." } (spans::table(run)) }
        @else {
            (chart::patterns())
            (view.answers())
            div.stage {
                (view.route())
                div.side tabindex="0" role="group" aria-label="Plan, timeline and the selected step" {
                    (view.plan())
                    (view.timeline())
                    section.card #panel hidden aria-label="The selected step" aria-live="polite" {}
                    @if !view.steps.is_empty() { p.hint { "Select a step for its fourteen parts and its whole envelope." } }
                }
            }
            (view.measured())
            div.pair {
                (view.notes())
                @if !gaps.is_empty() { section.card { h2 { "Gaps in the record" } ul.lines { @for gap in gaps { li { (gap) } } } } }
            }
            @if is_embedded { @for &step in &view.steps { template id={ "of-" (step.span_id()) } { (view.step(step)) } } }
        }
    };
    view.page(body)
}

/// One step, by itself. `None` if the run has no such step.
pub fn step(run: &Run, span: SpanId, viewer: &Viewer) -> Option<Page> {
    let view = View::new(run, Some(viewer));
    let &step = view.steps.iter().find(|it| it.span_id() == span)?;
    Some(view.page(html! { (view.heading()) section.card data-part { (view.step(step)) } }))
}

impl<'v> View<'v> {
    fn new(run: &'v Run, viewer: Option<&'v Viewer>) -> Self {
        let story = Story::new(run);
        Self {
            run,
            steps: story.steps(),
            story,
            viewer,
        }
    }

    fn name(&self) -> &str {
        self.run.overview.workflow.as_deref().unwrap_or("trace")
    }

    fn page(&self, body: Markup) -> Page {
        Page {
            title: format!("{} {}", self.name(), marks::short(self.run.run_id)),
            section: "/runs",
            body,
        }
    }

    /// A saved file has nowhere to link to.
    fn link(&self, href: String, content: impl Shown) -> Markup {
        html! { @if self.viewer.is_some() { a href=(href) { (content.shown()) } } @else { (content.shown()) } }
    }

    /// The script selects the step.
    fn to_step(&self, span: SpanId, content: impl Shown) -> Markup {
        html! { a href={ "#step-" (span) } { (content.shown()) } }
    }

    fn heading(&self) -> Markup {
        let (id, run) = (self.run.run_id, &self.run.overview);
        let is_short = self
            .run
            .gaps
            .iter()
            .any(|gap| gap.kind == GapKind::TokensMissing);
        let tokens = |tokens: Option<i64>, way| {
            tokens.map(|it| {
                format!(
                    "{}{} tokens {way}",
                    if is_short { "at least " } else { "" },
                    number(it)
                )
            })
        };
        let facts = [
            run.started_at.map(|at| time(at) + " UTC"),
            run.duration_ms.map(duration),
            run.model.as_deref().map(String::from),
            tokens(run.input_tokens, "in"),
            tokens(run.output_tokens, "out"),
            run.cost.map(|cost| format!("cost {cost:.4}")),
            run.release
                .as_ref()
                .map(|release| format!("release {release}")),
            run.sampling
                .filter(|it| it.is_kept())
                .map(|it| format!("kept because {}", it.meaning())),
            (self.run.spans.is_empty() && self.story.fate().is_none())
                .then(|| "read from the cold tier".into()),
        ];
        let links = [
            ("resumes", run.resumes_run_id),
            ("resumed in", run.resumed_by_run_id),
        ];
        html! { header.title {
            div {
                h1 { (self.name()) }
                (marks::status(run.status)) (marks::inferred(run.status_evidence == Evidence::Inferred))
                @if !run.labels.is_empty() { a.plain href="#notes" { (marks::labels(run)) } }
            }
            @if self.viewer.is_some() { nav.actions aria-label="This run" {
                @if let Some(workflow) = &run.workflow { a.button href=(by("workflow", workflow).at("/overview")) { "Overview" } }
                a.button href=(by("a", id).at("/compare")) { "Compare" }
                a.button href={ (link::run(id)) "/spans" } { "Spans" }
                a.button href={ (link::run(id)) "/export" } download { "Save as HTML" }
            } }
            ul.facts {
                li { code { (self.link(link::run(id), id)) } }
                @for fact in facts.iter().flatten() { li { (fact) } }
                @if let Some(session) = &run.session { li { "conversation " (self.link(by("session", session).runs(), session)) } }
                @for (how, other) in links { @if let Some(other) = other {
                    li { (how) " " (marks::fact(true, self.link(link::run(other), marks::short(other)))) }
                } }
            }
        } }
    }
}
