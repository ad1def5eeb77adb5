//! Shows two runs side by side, with their steps aligned.

use maud::{Markup, html};
use untaken_model::{Overview, Run};
use untaken_reports::diff::{
    ChangeKind, RunDiff, StepChange, StepPair, StepRef, WriteCall, WriteDiff,
};
use untaken_wording::{
    ShortLabels, Story, diff as wording, format_summary, format_time, pluralize,
};

use super::page_with_form;
use crate::page::Page;
use crate::table::{Header, scrolling_table};
use crate::urls::{QueryParams, run_url};
use crate::widgets::{
    Tone, badge, call_arguments, label_badges, run_link, run_status_badge, status_badge,
};

/// A long stretch of equal steps is folded, except for this many steps at each end.
const CONTEXT_STEPS: usize = 5;
/// The browser lays out this many rows at a time, as they scroll into view.
const ROWS_PER_CHUNK: usize = 40;

/// Each of the two `sides` is a single run or the turns of a conversation.
pub fn runs_page(query: &QueryParams, sides: [&[Run]; 2]) -> Page {
    let swapped = query
        .with_optional("a", query.get("b"))
        .with_optional("b", query.get("a"));
    let buttons = html! {
        nav.actions aria-label="This comparison" {
            a.button href=(swapped.to_url("/compare")) { "Swap" }
            a.button href=(query.to_url("/compare/export")) download { "Save as HTML" }
        }
    };
    page_with_form(query, comparison(sides, Some(buttons)))
}

/// The same comparison without the form and the links, for saving as a file.
pub fn standalone_page(sides: [&[Run]; 2]) -> Page {
    let body = html! {
        header.title {
            h1 { "Compare" }
        }
        (comparison(sides, None))
    };
    Page {
        title: "Compare".into(),
        section: None,
        body,
    }
}

/// `buttons` is `None` for a saved file, which has no server to link to.
fn comparison(sides: [&[Run]; 2], buttons: Option<Markup>) -> Markup {
    let mut labels = ShortLabels::of_sides(sides);
    let mut diff = RunDiff::new(sides);
    labels.label_steps(&mut diff);
    let mut writes = WriteDiff::new(sides);
    labels.label_writes(&mut writes);
    let [runs_a, runs_b] =
        sides.map(|runs| -> Vec<Run> { runs.iter().map(|run| labels.label_run(run)).collect() });
    let view = DiffView {
        diff: &diff,
        leading_index: diff.leading_divergence().map(|leading| leading.index),
        stories_a: runs_a.iter().map(Story::new).collect(),
        stories_b: runs_b.iter().map(Story::new).collect(),
        has_links: buttons.is_some(),
    };
    html! {
        section.card {
            header {
                h2.verdict { (wording::headline(&diff)) }
                (buttons.unwrap_or_default())
            }
            @for reason in &diff.unknown {
                p { (badge(Tone::Warning, "?", "not compared")) " " (reason) }
            }
            (view.render())
        }
        (writes_card(&writes))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    A,
    B,
}

impl Side {
    fn step_in(self, pair: &StepPair) -> Option<&StepRef> {
        match self {
            Self::A => pair.a.as_ref(),
            Self::B => pair.b.as_ref(),
        }
    }

    fn text_of(self, change: &StepChange) -> &str {
        match self {
            Self::A => &change.a,
            Self::B => &change.b,
        }
    }

    /// The badge for a step or a write that only this side has.
    fn only_here_badge(self) -> Markup {
        match self {
            Self::A => badge(Tone::Warning, "−", "only in A"),
            Self::B => badge(Tone::Warning, "+", "only in B"),
        }
    }
}

struct DiffView<'d> {
    diff: &'d RunDiff,
    /// The index of the pair that the headline speaks of.
    leading_index: Option<usize>,
    stories_a: Vec<Story<'d>>,
    stories_b: Vec<Story<'d>>,
    has_links: bool,
}

impl DiffView<'_> {
    fn stories(&self, side: Side) -> &[Story<'_>] {
        match side {
            Side::A => &self.stories_a,
            Side::B => &self.stories_b,
        }
    }

    fn render(&self) -> Markup {
        let stretches = self
            .diff
            .steps
            .chunk_by(|left, right| left.changes.is_empty() == right.changes.is_empty());
        html! {
            div.diff {
                div.sides.top {
                    (self.side_heading("A", Side::A))
                    (self.side_heading("B", Side::B))
                }
                @for pairs in stretches {
                    (self.stretch(pairs))
                }
            }
        }
    }

    fn side_heading(&self, label: &str, side: Side) -> Markup {
        html! {
            div {
                b { (label) }
                @for story in self.stories(side) {
                    @let run = story.run;
                    " "
                    @if self.has_links {
                        (run_link(run.run_id))
                    } @else {
                        code { (run.run_id) }
                    }
                    " " (run_status_badge(&run.overview))
                    (label_badges(&run.overview))
                    p.muted { (describe_run(&run.overview)) }
                }
            }
        }
    }

    /// Shows consecutive pairs that either all differ or are all equal.
    fn stretch(&self, pairs: &[StepPair]) -> Markup {
        let foldable = pairs.len().saturating_sub(2 * CONTEXT_STEPS);
        let are_equal = pairs[0].changes.is_empty();
        if are_equal && foldable > 1 {
            let (before, rest) = pairs.split_at(CONTEXT_STEPS);
            let (folded, after) = rest.split_at(foldable);
            return html! {
                (self.rows(before))
                details {
                    summary { (pluralize(folded.len(), "more step")) " alike" }
                    (self.rows(folded))
                }
                (self.rows(after))
            };
        }
        html! {
            @for (index, chunk) in pairs.chunks(ROWS_PER_CHUNK).enumerate() {
                div.stretch.far[index > 0] { (self.rows(chunk)) }
            }
        }
    }

    fn rows(&self, pairs: &[StepPair]) -> Markup {
        html! {
            @for pair in pairs {
                div.sides.differs[!pair.changes.is_empty()] {
                    @if self.is_first_divergence(pair) {
                        p.point { "First divergence" }
                    }
                    (self.cell(pair, Side::A))
                    (self.cell(pair, Side::B))
                }
            }
        }
    }

    fn is_first_divergence(&self, pair: &StepPair) -> bool {
        self.leading_index
            .is_some_and(|index| std::ptr::eq(pair, &self.diff.steps[index]))
    }

    fn cell(&self, pair: &StepPair, side: Side) -> Markup {
        let step = side.step_in(pair);
        let is_unpaired = pair.a.is_none() || pair.b.is_none();
        // The badge already says that a step was added or removed.
        let changes = pair
            .changes
            .iter()
            .filter(|change| !matches!(change.kind, ChangeKind::Added | ChangeKind::Removed));
        html! {
            div.void[step.is_none()] {
                @if let Some(step) = step {
                    (self.step_title(step, side))
                    (self.step_details(step, side))
                    @if is_unpaired { " " (side.only_here_badge()) }
                    @for change in changes {
                        p.change {
                            b { "≠ " (change.kind) } " "
                            (side.text_of(change))
                        }
                    }
                }
            }
        }
    }

    fn step_title(&self, step: &StepRef, side: Side) -> Markup {
        let title = html! {
            span.muted {
                @if let Some(position) = step.position {
                    (position) ". "
                } @else if step.kind != "outcome" {
                    (step.kind) " "
                }
            }
            b { (step.name) }
        };
        if self.has_links
            && let Some(span) = step.span_id
        {
            let url = format!("{}#step-{span}", run_url(step.run_id));
            // The keys `j` and `k` move down one side only.
            return html! { a.plain data-stop[side == Side::A] href=(url) { (title) } };
        }
        title
    }

    fn step_details(&self, step: &StepRef, side: Side) -> Markup {
        let stories = self.stories(side);
        let Some(story) = stories.iter().find(|story| story.run.run_id == step.run_id) else {
            return Markup::default();
        };
        let overview = &story.run.overview;
        // The only step without a span is the outcome of the run.
        let Some(span) = step.span_id else {
            return html! { " " (run_status_badge(overview)) };
        };
        html! {
            @if let Some(action) = story.action(span) {
                span.args { (call_arguments(action.args.as_deref())) } " "
                (status_badge(action.status))
            }
            @if overview.commitment_span_id == Some(span) {
                " " (badge(Tone::Warning, "◆", "commitment"))
            }
        }
    }
}

/// For example, "refund · 2026-03-01 14:05:09 · release 1.4".
fn describe_run(overview: &Overview) -> String {
    let mut parts = Vec::new();
    if let Some(workflow) = &overview.workflow {
        parts.push(workflow.to_string());
    }
    if let Some(started_at) = overview.started_at {
        parts.push(format_time(started_at));
    }
    if let Some(release) = &overview.release {
        parts.push(format!("release {release}"));
    }
    parts.join(" · ")
}

fn writes_card(writes: &WriteDiff) -> Markup {
    let has_writes =
        !writes.only_a.is_empty() || !writes.only_b.is_empty() || !writes.both.is_empty();
    let headers = [
        Header::Text("Where"),
        Header::Text("Write"),
        Header::Number("Step"),
    ];
    let body = html! {
        tbody {
            (write_rows(&writes.only_a, &Side::A.only_here_badge()))
            (write_rows(&writes.only_b, &Side::B.only_here_badge()))
            (write_rows(&writes.both, &badge(Tone::Neutral, "=", "in both")))
        }
    };
    html! {
        section.card {
            h2 { (wording::writes_headline(writes)) }
            @if has_writes {
                (scrolling_table("Writes", &headers, body))
            }
            @if !writes.unknown_effects.is_empty() {
                p.muted {
                    "Left out because their effects are unknown (declare them under [actions]): "
                    (writes.unknown_effects.join(", "))
                }
            }
        }
    }
}

fn write_rows(writes: &[WriteCall], side_badge: &Markup) -> Markup {
    html! {
        @for write in writes {
            @let arguments = write.args.as_deref().map(format_summary).unwrap_or_default();
            tr {
                td.tight { (side_badge) }
                td {
                    code { (write.name) "(" (arguments) ")" }
                    @if !write.certain { ", which may have taken effect" }
                }
                td.num { (write.position) }
            }
        }
    }
}
