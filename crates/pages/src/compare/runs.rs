//! Two runs, step beside step.

use maud::{Markup, html};
use untaken_model::Run;
use untaken_reports::diff::{Diff, Kind, Pair, Place, Write, Writes};
use untaken_wording::{Story, count, diff as words, summary, time};

use crate::marks::{self, badge, heads, scrolling};
use crate::{Page, Query, link};

/// More equal steps in a row than twice this are folded.
const CONTEXT: usize = 5;

struct Sides<'s> {
    stories: [Vec<Story<'s>>; 2],
    is_served: bool,
}

pub fn page(query: &Query, sides: [&[Run]; 2]) -> Page {
    let swapped = query
        .with_some("a", query.get("b"))
        .with_some("b", query.get("a"));
    let actions = html! { nav.actions aria-label="This comparison" {
        a.button href=(swapped.at("/compare")) { "Swap" } a.button href=(query.at("/compare/export")) download { "Save as HTML" }
    } };
    super::framed(query, comparison(sides, Some(actions)))
}

pub fn file(sides: [&[Run]; 2]) -> Page {
    Page {
        title: "Compare".into(),
        section: "",
        body: html! { header.title { h1 { "Compare" } } (comparison(sides, None)) },
    }
}

fn comparison(runs: [&[Run]; 2], actions: Option<Markup>) -> Markup {
    let (diff, writes) = (Diff::new(runs), Writes::new(runs));
    let sides = Sides {
        stories: runs.map(|runs| runs.iter().map(Story::new).collect()),
        is_served: actions.is_some(),
    };
    let first = diff
        .first_divergence
        .as_ref()
        .and_then(|it| diff.steps.get(it.index));
    let rows = |pairs: &[Pair]| html! { @for pair in pairs { (sides.row(pair, first.is_some_and(|first| std::ptr::eq(first, pair)))) } };
    html! {
        section.card {
            header { h2.verdict { (words::headline(&diff)) } @if let Some(actions) = actions { (actions) } }
            @for doubt in &diff.unknown { p { (badge("warn", "?", "not compared")) " " (doubt) } }
            div.diff {
                div.sides.top { @for (name, runs) in ["A", "B"].into_iter().zip(runs) { div { b { (name) } @for run in runs { " " (sides.about(run)) } } } }
                @for alike in diff.steps.chunk_by(|a, b| a.changes.is_empty() == b.changes.is_empty()) {
                    @let folded = alike.len().saturating_sub(2 * CONTEXT);
                    @if folded > 1 && alike[0].changes.is_empty() {
                        (rows(&alike[..CONTEXT]))
                        details { summary { (count(folded, "more step")) " alike" } (rows(&alike[CONTEXT..][..folded])) }
                        (rows(&alike[CONTEXT + folded..]))
                    } @else { @for (at, stretch) in alike.chunks(40).enumerate() { div.stretch.far[at > 0] { (rows(stretch)) } } }
                }
            }
        }
        section.card {
            h2 { (words::writes(&writes)) }
            @let all = [("only in A", "−", &writes.only_a), ("only in B", "+", &writes.only_b), ("in both", "=", &writes.both)];
            @if all.iter().any(|it| !it.2.is_empty()) { (scrolling("Writes", html! {
                (heads(&["Where", "Write", "#Step"]))
                tbody { @for (place, sign, list) in all { @for Write { name, args, certain, position, .. } in list { tr {
                    td.tight { (badge(if sign == "=" { "" } else { "warn" }, sign, place)) }
                    td { code { (name) "(" (args.as_deref().map(summary).unwrap_or_default()) ")" } @if !certain { ", which may have taken effect" } }
                    td.num { (position) }
                } } } }
            })) }
            @if !writes.unknown_effects.is_empty() { p.muted { "Left out until [actions] declares their effects: " (writes.unknown_effects.join(", ")) } }
        }
    }
}

impl Sides<'_> {
    fn about(&self, run: &Run) -> Markup {
        html! {
            @if self.is_served { (marks::run(run.run_id)) } @else { code { (run.run_id) } }
            " " (marks::status(run.overview.status))
            p.muted { (Vec::from_iter([run.overview.workflow.as_deref().map(String::from), run.overview.started_at.map(time), run.overview.release.as_ref().map(|it| format!("release {it}"))].into_iter().flatten()).join(" · ")) }
        }
    }

    fn row(&self, pair: &Pair, is_first: bool) -> Markup {
        let changes = Vec::from_iter(
            pair.changes
                .iter()
                .filter(|it| !matches!(it.kind, Kind::Added | Kind::Removed)),
        );
        html! { div.sides.differs[!pair.changes.is_empty()] {
            @if is_first { p.point { "First divergence" } }
            @for (side, place, lone) in [(0, &pair.a, "only in A"), (1, &pair.b, "only in B")] {
                div.void[place.is_none()] { @if let Some(place) = place {
                    (self.step(side, place))
                    @if pair.a.is_none() || pair.b.is_none() { " " (badge("warn", ["−", "+"][side], lone)) }
                    @for change in &changes { p.change { b { "≠ " (change.kind) } " " ([&change.a, &change.b][side]) } }
                } }
            }
        } }
    }

    fn step(&self, side: usize, place: &Place) -> Markup {
        let story = self.stories[side]
            .iter()
            .find(|it| it.run.run_id == place.run_id);
        let action = story
            .zip(place.span_id)
            .and_then(|(story, span)| story.action(span));
        let name = html! {
            span.muted { @if let Some(position) = place.position { (position) ". " } @else if place.kind != "outcome" { (place.kind) " " } }
            b { (place.name) }
        };
        html! {
            @if let Some(span) = place.span_id.filter(|_| self.is_served) { a.plain data-stop[side == 0] href={ (link::run(place.run_id)) "#step-" (span) } { (name) } } @else { (name) }
            @if let Some(story) = story.filter(|_| place.span_id.is_none()) { " " (marks::status(story.run.overview.status)) }
            @if let Some(action) = action {
                span.args { "(" (untaken_wording::shortened(&action.args.as_deref().map_or("…".into(), summary))) ")" } " " (marks::status(action.status))
            }
            @if story.is_some_and(|it| place.span_id.is_some() && it.run.overview.commitment_span_id == place.span_id) { " " (badge("warn", "◆", "commitment")) }
        }
    }
}
