//! The small signs that every page uses alike. Each has a shape or a word as well as a colour.

use maud::{Markup, html};
use untaken_model::{ClosedSet, Note, Overview, RunId, Status, Time};
use untaken_wording::{INFERRED, spoken, time};

use crate::link;
use crate::shown::Shown;

pub(crate) fn status(status: Status) -> Markup {
    let (tone, sign) = match status {
        Status::Success => ("good", "✓"),
        Status::Failed => ("bad", "✕"),
        Status::Partial => ("warn", "◐"),
        Status::AwaitingApproval => ("warn", "‖"),
        Status::Skipped => ("", "⊘"),
        Status::Open => ("", "…"),
        _ => ("", "?"),
    };
    badge(tone, sign, &spoken(status))
}

/// What its current notes say.
pub(crate) fn labels(run: &Overview) -> Markup {
    html! {
        @if run.is_marked_wrong() { " " (badge("bad", "⚑", "marked wrong")) }
        @for label in run.labels.iter().filter(|&it| it != Note::WRONG).take(2) { " " (badge("", "⚐", label)) }
    }
}

pub(crate) fn badge(tone: &str, sign: &str, words: &str) -> Markup {
    html! { span class={ "badge " (tone) } { i aria-hidden="true" { (sign) } (words) } }
}

pub(crate) fn inferred(is_inferred: bool) -> Markup {
    html! { @if is_inferred { abbr.tilde title="inferred" { (INFERRED) } } }
}

/// A value that is recorded, or else inferred.
pub(crate) fn fact(is_inferred: bool, value: impl Shown) -> Markup {
    html! { @if is_inferred { span.inferred { (value.shown()) } (inferred(true)) } @else { (value.shown()) } }
}

/// A sentence in which the wording has marked what is inferred.
pub(crate) fn sentence(text: &str) -> Markup {
    html! { @for (at, part) in text.split(INFERRED).enumerate() { (inferred(at > 0)) (part) } }
}

pub(crate) fn or_absent(value: Option<impl Shown>) -> Markup {
    html! { @if let Some(value) = value { (value.shown()) } @else { span.absent { "not recorded" } } }
}

pub(crate) fn or_dash(value: Option<impl Shown>) -> Markup {
    html! { @if let Some(value) = value { (value.shown()) } @else { span.absent title="not recorded" { "–" } } }
}

pub(crate) fn when(at: Option<Time>) -> Markup {
    or_dash(at.map(|at| html! { time { (time(at)) } }))
}

/// Ids that were minted together differ only at the end.
pub(crate) fn short(id: RunId) -> String {
    let hex = id.to_string();
    format!("{}…{}", &hex[..4], &hex[26..])
}

pub(crate) fn run(id: RunId) -> Markup {
    html! { a.id href=(link::run(id)) title=(id) { (short(id)) } }
}

pub(crate) fn route(route: &str) -> Markup {
    html! { span.chain { @for (at, name) in route.split(" → ").enumerate() { @if at > 0 { " → " } code { (name) } } } }
}

pub(crate) fn problem(message: &str) -> Markup {
    html! { div.problem role="alert" { i aria-hidden="true" { "✕" } pre { (message) } } }
}

/// A table that may be wider than the page.
pub(crate) fn scrolling(label: &str, table: Markup) -> Markup {
    html! { div.scroll tabindex="0" role="group" aria-label=(label) { table { (table) } } }
}

/// A name that begins with `#` heads a column of numbers.
pub(crate) fn heads(names: &[&str]) -> Markup {
    html! { thead { tr { @for name in names { th.num[name.starts_with('#')] { (name.trim_start_matches('#')) } } } } }
}

pub(crate) fn options<S: ClosedSet>(any: &str, chosen: Option<&str>) -> Markup {
    html! {
        option value="" { (any) }
        @for &it in S::ALL { option value=(it.as_str()) selected[chosen == Some(it.as_str())] { (spoken(it)) } }
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!(
        "{:.2}%",
        if share.is_finite() {
            share * 100.0
        } else {
            0.0
        }
    )
}
