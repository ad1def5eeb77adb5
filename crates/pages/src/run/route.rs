//! The picture of a run's route: the steps that it took, and the alternatives that it did not take.
//!
//! Each step is a row. Row 0 is the start of the run, so the first step is in row 1.

mod flow;
pub(super) mod fork;
mod row_content;

use std::collections::{BTreeMap, HashMap};

use maud::{Markup, html};
use untaken_model::{Evidence, Measure, Measurement, Origin, SpanId};
use untaken_wording::{StoryStep, format_difference, format_number, pluralize};

use self::flow::DataFlow;
pub(super) use self::row_content::{RowContent, permission_line, rationale_line};
use super::experiments::estimate_of;
use super::{RunView, spans_of_step};
use crate::urls::run_url;
use crate::widgets::{inferred, inferred_if, run_status_badge, tilde_if};

const START_ROW: usize = 0;
const FIRST_STEP_ROW: usize = 1;
/// The browser lays out this many steps at a time, as they scroll into view.
const STEPS_PER_CHUNK: usize = 6;
/// The most sources that a row names.
const MAX_NAMED_SOURCES: usize = 5;
/// A node whose label has more bytes than this gets a smaller font.
const MAX_NODE_LABEL_BYTES: usize = 3;

impl RunView<'_> {
    pub(super) fn route_card(&self) -> Markup {
        Route::new(self).render()
    }

    /// Empty unless the run committed at this span.
    pub(super) fn commitment_line(&self, span: SpanId) -> Markup {
        if self.run.overview.commitment_span_id != Some(span) {
            return Markup::default();
        }
        let commitments = self.story.commitments(span);
        let is_inferred = commitments
            .iter()
            .all(|commitment| commitment.evidence == Evidence::Inferred);
        html! { p.point { "◆ Point of commitment" (tilde_if(is_inferred)) } }
    }
}

struct Route<'r> {
    view: &'r RunView<'r>,
    flow: DataFlow,
    /// The measurements that are worth showing beside a step, by the span that each measured.
    notable_measurements: HashMap<SpanId, &'r Measurement>,
    /// The row of the step at which the run committed.
    commitment_row: Option<usize>,
}

/// Something whose data a step used. The fields are in the order by which sources are sorted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Source<'r> {
    action_position: Option<i64>,
    span: Option<SpanId>,
    origin: Origin,
    tool: Option<&'r str>,
    document: Option<&'r str>,
}

impl<'r> Route<'r> {
    fn new(view: &'r RunView<'r>) -> Self {
        let mut notable_measurements = HashMap::new();
        for measurement in view.latest_blame() {
            let is_notable = measurement.is_cause || measurement.low > 0.0;
            if measurement.measure == Measure::Leverage
                && is_notable
                && let Some(span) = measurement.span_id
            {
                notable_measurements.insert(span, measurement);
            }
        }
        let commitment_span = view.run.overview.commitment_span_id;
        let commitment_index = view
            .steps
            .iter()
            .position(|step| Some(step.span_id()) == commitment_span);
        Self {
            view,
            flow: DataFlow::new(&view.steps, &view.run.influences),
            notable_measurements,
            commitment_row: commitment_index.map(|index| FIRST_STEP_ROW + index),
        }
    }

    fn render(&self) -> Markup {
        let run = self.view.run;
        // The script appends a span id to this URL to fetch the details of a step.
        let steps_url = if self.view.is_served() {
            Some(run_url(run.run_id) + "/steps/")
        } else {
            None
        };
        let omitted_arrows = self.flow.omitted_sources();
        html! {
            section.card.route aria-labelledby="route" {
                header {
                    h2 #route { "Route" }
                    (legend())
                }
                div class={ "path lanes-" (self.flow.lane_count()) } data-steps=[steps_url] {
                    div.row.first {
                        (self.flow.draw_beside_step(START_ROW))
                        span.node aria-hidden="true" {}
                        p.muted { (self.start_label()) }
                    }
                    (self.step_rows())
                    @if self.view.steps.is_empty() { (self.model_call_rows()) }
                    div.row.last.after[self.commitment_row.is_some()] {
                        span.node aria-hidden="true" {}
                        p { span.muted { "end " } (run_status_badge(&run.overview)) }
                    }
                }
                @if omitted_arrows > 0 {
                    p.muted {
                        "There is no room for the arrows of " (pluralize(omitted_arrows, "result"))
                        ". Each step names all that it used."
                    }
                }
            }
        }
    }

    /// Names what the steps used that was already there when the run started.
    fn start_label(&self) -> &'static str {
        let influences = &self.view.run.influences;
        let uses = |origin| {
            influences
                .iter()
                .any(|influence| influence.source == origin)
        };
        match (uses(Origin::User), uses(Origin::History)) {
            (true, true) => "the user’s message, and earlier turns",
            (true, false) => "the user’s message",
            (false, true) => "earlier turns",
            (false, false) => "start",
        }
    }

    fn step_rows(&self) -> Markup {
        html! {
            @for (chunk_index, steps) in self.view.steps.chunks(STEPS_PER_CHUNK).enumerate() {
                @let first_row = FIRST_STEP_ROW + chunk_index * STEPS_PER_CHUNK;
                div.stretch.far[chunk_index > 0] {
                    @for (offset, &step) in steps.iter().enumerate() {
                        (self.step_row(step, first_row + offset))
                    }
                }
            }
        }
    }

    fn model_call_rows(&self) -> Markup {
        html! {
            @for call in self.view.story.describe_model_calls() {
                div.row.taken.choice {
                    span.node aria-hidden="true" { span {} }
                    p { b { (call.title) } " " span.muted { (call.facts) } }
                }
            }
        }
    }

    fn step_row(&self, step: StoryStep<'r>, row: usize) -> Markup {
        let story = &self.view.story;
        let span = step.span_id();
        let content = RowContent::new(story, step);
        let spans = spans_of_step(step, content.decision);
        let fork = match content.decision {
            Some(decision) => fork::render(story, decision),
            None => fork::render_measured(story, span),
        };

        let is_commitment = self.view.run.overview.commitment_span_id == Some(span);
        let is_after_commitment = self
            .commitment_row
            .is_some_and(|commitment_row| commitment_row < row);
        let has_long_label = content.node_label.len() > MAX_NODE_LABEL_BYTES;
        html! {
            div.step.after[is_after_commitment].commitment[is_commitment] id={ "step-" (span) }
                data-row=(row) data-sources=(self.flow.source_rows(row))
            {
                @if let Some(fork) = fork {
                    div.row.fork {
                        (self.flow.draw_beside_fork(row))
                        (fork)
                    }
                }
                div.row.taken.(content.class).unused[content.is_result_unused] {
                    (self.flow.draw_beside_step(row))
                    span.node.small[has_long_label] aria-hidden="true" {
                        span { (content.node_label) }
                    }
                    a.head data-stop href={ "#step-" (span) } { (content.title) }
                    (self.view.commitment_line(span))
                    (content.details)
                    (self.sources_line(&spans))
                    (self.leverage_lines(&spans))
                }
            }
        }
    }

    /// Names each source once. The details of the step say which argument came from which source.
    fn sources_line(&self, spans: &[SpanId]) -> Markup {
        let sources = self.sources_of(spans);
        if sources.is_empty() {
            return Markup::default();
        }
        let named = sources.iter().take(MAX_NAMED_SOURCES);
        html! {
            p.used {
                @for (index, (source, &is_inferred)) in named.enumerate() {
                    @if index > 0 { ", " }
                    (inferred_if(is_inferred, self.source_name(source)))
                }
                @if sources.len() > MAX_NAMED_SOURCES {
                    " and " (format_number(sources.len() - MAX_NAMED_SOURCES)) " more"
                }
            }
        }
    }

    /// Returns the sources that the spans used, each with whether all of its uses are inferred.
    fn sources_of(&self, spans: &[SpanId]) -> BTreeMap<Source<'r>, bool> {
        let story = &self.view.story;
        let mut sources = BTreeMap::new();
        for influence in spans.iter().flat_map(|&span| story.influences(span)) {
            let action = influence.from_span_id.and_then(|span| story.action(span));
            let source = Source {
                action_position: action.map(|action| action.position),
                span: influence.from_span_id,
                origin: influence.source,
                tool: influence.from_name.as_deref(),
                document: influence.document.as_deref(),
            };
            let all_inferred = sources.entry(source).or_insert(true);
            *all_inferred &= influence.evidence == Evidence::Inferred;
        }
        sources
    }

    fn source_name(&self, source: &Source<'_>) -> String {
        if let Some(span) = source.span {
            self.view.story.name_of_source(span, source.document)
        } else if source.origin == Origin::User {
            "the user’s message".into()
        } else {
            format!("{} in an earlier turn", source.tool.unwrap_or("a call"))
        }
    }

    fn leverage_lines(&self, spans: &[SpanId]) -> Markup {
        html! {
            @for measurement in spans.iter().filter_map(|span| self.notable_measurements.get(span)) {
                p {
                    span.measured {
                        @if measurement.is_cause { b { "the cause: " } }
                        "leverage " (format_difference(estimate_of(measurement)))
                    }
                }
            }
        }
    }
}

fn legend() -> Markup {
    html! {
        ul.key {
            li {
                svg.flow width="22" height="10" aria-hidden="true" {
                    line x2="22" y1="5" y2="5" {}
                }
                "recorded"
            }
            li {
                svg.flow width="22" height="10" aria-hidden="true" {
                    line.dashed x2="22" y1="5" y2="5" {}
                }
                (inferred("inferred"))
            }
            li { span.measured { "measured" } }
            li.keys { kbd { "j" } kbd { "k" } " select" }
        }
    }
}
