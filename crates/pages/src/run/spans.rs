//! Shows every span of a run as a tree, with a bar for when it ran.

use std::collections::HashMap;

use maud::{Markup, html};
use untaken_model::{Overview, Role, Run, Span, SpanId};
use untaken_wording::{LabelledRun, format_duration, format_summary, pluralize};

use super::{RunView, nanos_to_ms};
use crate::chart::percent;
use crate::page::{Page, Viewer};
use crate::urls::payloads_url;
use crate::widgets::{Tone, badge, or_dash};

/// Deeper spans are not indented any further.
const MAX_INDENT: usize = 12;
/// The browser lays out this many spans at a time, as they scroll into view.
const SPANS_PER_CHUNK: usize = 100;
/// These shares of the width keep the bar of a very short or very late span visible.
const MIN_BAR_WIDTH: f64 = 0.005;
const MAX_BAR_START: f64 = 0.995;

pub fn spans_page(run: &Run, viewer: &Viewer) -> Page {
    let labelled = LabelledRun::new(run);
    let content = html! {
        (spans_card(&labelled.run))
        @if viewer.may_open_payloads && !run.spans.is_empty() {
            form data-in-place method="post" action=(payloads_url(run.run_id)) {
                button { "Open the raw payloads" } " "
                span.muted { "The ledger notes who did." }
            }
        }
    };
    RunView::new(&labelled, Some(viewer)).page_with_heading(content)
}

pub(super) fn spans_card(run: &Run) -> Markup {
    let nodes = in_tree_order(&run.spans);
    html! {
        section.card.spans {
            h2 { (pluralize(run.spans.len(), "span")) }
            @for (index, chunk) in nodes.chunks(SPANS_PER_CHUNK).enumerate() {
                div.stretch.far[index > 0] {
                    @for node in chunk {
                        (span_row(node, &run.overview))
                    }
                }
            }
        }
    }
}

struct TreeNode<'s> {
    span: &'s Span,
    depth: usize,
}

/// Orders the spans depth first. Spans whose parents form a cycle come last, without indentation.
fn in_tree_order(spans: &[Span]) -> Vec<TreeNode<'_>> {
    let mut children_by_parent: HashMap<SpanId, Vec<&Span>> = spans
        .iter()
        .map(|span| (span.span_id, Vec::new()))
        .collect();
    let mut stack = Vec::new();
    // The order is reversed here, so that siblings come off the stack in their original order.
    for span in spans.iter().rev() {
        if let Some(parent) = span.parent_span_id
            && let Some(siblings) = children_by_parent.get_mut(&parent)
        {
            siblings.push(span);
        } else {
            stack.push(TreeNode { span, depth: 0 });
        }
    }

    let mut nodes = Vec::with_capacity(spans.len());
    while let Some(node) = stack.pop() {
        let children = children_by_parent.remove(&node.span.span_id);
        for child in children.unwrap_or_default() {
            stack.push(TreeNode {
                span: child,
                depth: node.depth + 1,
            });
        }
        nodes.push(node);
    }

    for span in spans {
        let is_unvisited = children_by_parent.contains_key(&span.span_id);
        if is_unvisited {
            nodes.push(TreeNode { span, depth: 0 });
        }
    }
    nodes
}

fn span_row(node: &TreeNode<'_>, overview: &Overview) -> Markup {
    let span = node.span;
    let indent = "· ".repeat(node.depth.min(MAX_INDENT));
    let duration = span.duration_ns.map(nanos_to_ms).map(format_duration);
    html! {
        details {
            summary data-stop {
                span.name {
                    span.muted aria-hidden="true" { (indent) }
                    (span.name)
                    @if span.role != Role::Other { " " span.tag { (span.role) } }
                    @if span.error { " " (badge(Tone::Bad, "✕", "error")) }
                }
                svg.meter height="8" aria-hidden="true" {
                    (time_bar(span, overview).unwrap_or_default())
                }
                span.num { (or_dash(duration)) }
            }
            p {
                code { (span.span_id) }
                @if let Some(service) = &span.service { " · " (service) }
                @if let Some(model) = &span.model { " · " (model) }
            }
            @if let Some(attributes) = &span.attributes {
                p {
                    code { (format_summary(attributes)) }
                }
            }
        }
    }
}

/// Draws the part of the run's duration that the span covers, if the times are known.
fn time_bar(span: &Span, overview: &Overview) -> Option<Markup> {
    let run_duration_ms = overview.duration_ms.unwrap_or(0.0);
    let offset_ns = span.started_at?.0.saturating_sub(overview.started_at?.0);
    let start = nanos_to_ms(offset_ns) / run_duration_ms;
    let width = nanos_to_ms(span.duration_ns?) / run_duration_ms;

    let x = percent(start.min(MAX_BAR_START));
    let width = percent(width.max(MIN_BAR_WIDTH));
    Some(html! { rect.s-decide x=(x) width=(width) height="8" rx="2" {} })
}
