//! The pages of one run: the conversation, the summary, a single step or model call, the spans and
//! the raw payloads.
//!
//! Each child module adds the methods of [`RunView`] that render one part of a page.

mod answers;
mod conversation;
mod definitions;
mod documents;
mod envelope;
mod experiments;
mod heading;
mod lab;
mod model_call;
mod notes;
mod payloads;
mod plan;
mod route;
mod short_labels;
mod spans;
mod step_panel;
mod stepping;
mod timeline;
mod views;

use maud::{Markup, html};
use untaken_model::{Decision, Run, SpanId};
use untaken_wording::{LabelledRun, ShortLabels, Story, StoryStep};

pub use self::conversation::{
    PartError, Reading, SessionWindow, blamed_model_calls, continue_conversation, conversation_page,
};
pub use self::lab::{ExperimentForms, experiments_page, job_page, plan_page};
pub use self::model_call::model_call_page;
pub use self::notes::notes_page;
pub use self::payloads::payloads_page;
pub use self::spans::spans_page;
pub use self::views::NoConversation;
use crate::chart;
use crate::markup::ToMarkup;
use crate::page::{Page, Viewer};
use crate::widgets::short_id;

/// A served page contains the details of every step if they are at most this large, counted in rows
/// of candidates. Otherwise its script fetches the details of a step when that step is selected.
const MAX_EMBEDDED_ROWS: usize = 250;
/// The details of one step, without its candidates, count as this many rows.
const ROWS_PER_STEP: usize = 10;

/// The summary of a run. `viewer` is `None` if the page is to be saved as a file.
pub fn page(run: &Run, viewer: Option<&Viewer>) -> Page {
    RunView::new(&LabelledRun::new(run), viewer).summary_page(None)
}

/// The summary, for a reader who would have got the conversation if there were one.
pub fn page_without_conversation(run: &Run, viewer: &Viewer, reason: &NoConversation) -> Page {
    RunView::new(&LabelledRun::new(run), Some(viewer)).summary_page(Some(reason))
}

/// A page with the details of one step. Returns `None` if the run has no such step.
pub fn step_page(run: &Run, span: SpanId, viewer: &Viewer) -> Option<Page> {
    let labelled = LabelledRun::new(run);
    let view = RunView::new(&labelled, Some(viewer));
    let &step = view.steps.iter().find(|step| step.span_id() == span)?;
    let content = html! {
        section.card data-part { (view.step_details(step)) }
    };
    Some(view.page_with_heading(content))
}

/// A run, prepared for rendering.
struct RunView<'v> {
    /// Its texts have short labels, so a link must go through `labels`.
    run: &'v Run,
    labels: &'v ShortLabels,
    story: Story<'v>,
    steps: Vec<StoryStep<'v>>,
    /// `None` for a saved file, which has no server behind it.
    viewer: Option<&'v Viewer>,
}

impl<'v> RunView<'v> {
    fn new(labelled: &'v LabelledRun, viewer: Option<&'v Viewer>) -> Self {
        let LabelledRun { run, labels } = labelled;
        let story = Story::new(run);
        let steps = story.steps();
        Self {
            run,
            labels,
            story,
            steps,
            viewer,
        }
    }

    /// False if the page is being saved as a file.
    fn is_served(&self) -> bool {
        self.viewer.is_some()
    }

    fn workflow_name(&self) -> &str {
        self.run.overview.workflow.as_deref().unwrap_or("trace")
    }

    fn page_with_heading(&self, content: Markup) -> Page {
        let title = format!("{} {}", self.workflow_name(), short_id(self.run.run_id));
        let body = html! {
            (self.heading())
            (content)
        };
        Page {
            title,
            section: Some("/runs"),
            body,
        }
    }

    /// Links to another page. A saved file has nowhere to link to, so it shows only the content.
    fn link_if_served(&self, url: &str, content: impl ToMarkup) -> Markup {
        if self.is_served() {
            html! { a href=(url) { (content.to_markup()) } }
        } else {
            content.to_markup()
        }
    }

    fn summary_page(&self, reason: Option<&NoConversation>) -> Page {
        let content = if let Some(removal) = self.story.describe_removal() {
            html! { p.card { (removal) } }
        } else if !self.run.overview.is_agent {
            html! {
                p.card { "None of its spans is an agent’s." }
                (spans::spans_card(self.run))
            }
        } else {
            html! {
                (self.above_summary(reason))
                (self.agent_run())
            }
        };
        self.page_with_heading(content)
    }

    fn agent_run(&self) -> Markup {
        html! {
            (chart::hatch_patterns())
            (self.answers())
            div.stage {
                (self.route_card())
                (self.sidebar())
            }
            (self.experiments_card())
            div.pair {
                (self.notes_card())
                (self.gaps_card())
            }
            (self.short_labels_card())
            @if self.embeds_step_details() {
                @for &step in &self.steps {
                    template id={ "of-" (step.span_id()) } { (self.step_details(step)) }
                }
            }
        }
    }

    fn sidebar(&self) -> Markup {
        html! {
            div.side tabindex="0" role="group" aria-label="Plan, timeline and the selected step" {
                (self.plan_card())
                (self.timeline_card())
                // The script fills this panel with the details of the selected step.
                section.card #panel hidden aria-label="The selected step" aria-live="polite" {}
                @if !self.steps.is_empty() {
                    p.hint { "Select a step for its fourteen parts and its whole envelope." }
                }
            }
        }
    }

    fn gaps_card(&self) -> Markup {
        let gaps = self.story.describe_gaps();
        html! {
            @if !gaps.is_empty() {
                section.card #gaps {
                    h2 { "Gaps in the record" }
                    ul.lines {
                        @for gap in gaps {
                            li { (gap) }
                        }
                    }
                }
            }
        }
    }

    /// A saved file cannot fetch anything, so it always contains the details.
    fn embeds_step_details(&self) -> bool {
        let rows = ROWS_PER_STEP * self.steps.len() + self.run.candidates.len();
        !self.is_served() || rows <= MAX_EMBEDDED_ROWS
    }
}

/// A link within the page, which the script turns into a selection of the step.
fn step_link(span: SpanId, content: impl ToMarkup) -> Markup {
    html! { a href={ "#step-" (span) } { (content.to_markup()) } }
}

/// Returns the span of a step, followed by the span of its decision if that is a different one.
fn spans_of_step(step: StoryStep<'_>, decision: Option<&Decision>) -> Vec<SpanId> {
    let mut spans = vec![step.span_id()];
    if let Some(decision) = decision
        && decision.decision_id != step.span_id()
    {
        spans.push(decision.decision_id);
    }
    spans
}

fn nanos_to_ms(nanos: i64) -> f64 {
    nanos as f64 / 1e6
}
