//! Small elements that all pages share. None of them relies on colour alone: each also has a symbol
//! or a word.

use maud::{Markup, html};
use untaken_model::{Note, Overview, RunId, Status, Time};
use untaken_wording::{FINISHED, INFERRED_MARK, format_summary, format_time, in_words, shorten};

use crate::markup::ToMarkup;
use crate::urls::run_url;

/// The most labels that are shown beside a run, apart from "marked wrong".
const MAX_LABELS: usize = 2;

/// The colour of a badge.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Neutral,
    Good,
    Warning,
    Bad,
}

pub(crate) fn badge(tone: Tone, symbol: &str, text: &str) -> Markup {
    let tone_class = match tone {
        Tone::Neutral => "",
        Tone::Good => "good",
        Tone::Warning => "warn",
        Tone::Bad => "bad",
    };
    html! {
        span class={ "badge " (tone_class) } {
            i aria-hidden="true" { (symbol) }
            (text)
        }
    }
}

pub(crate) fn status_badge(status: Status) -> Markup {
    let text = in_words(status);
    match status {
        Status::Success => badge(Tone::Good, "✓", &text),
        Status::Failed => badge(Tone::Bad, "✕", &text),
        Status::Partial => badge(Tone::Warning, "◐", &text),
        Status::AwaitingApproval => badge(Tone::Warning, "‖", &text),
        Status::Skipped => badge(Tone::Neutral, "⊘", &text),
        Status::Open => badge(Tone::Neutral, "…", &text),
        _ => badge(Tone::Neutral, "?", &text),
    }
}

/// Like [`status_badge`], but a success that was only inferred reads "finished".
pub(crate) fn run_status_badge(overview: &Overview) -> Markup {
    if overview.has_only_finished() {
        return badge(Tone::Neutral, "■", FINISHED);
    }
    status_badge(overview.status)
}

pub(crate) fn failures_badge(failures: i64) -> Markup {
    badge(Tone::Bad, "✕", &format!("{failures} failed"))
}

/// Shows the labels of a run's current notes.
pub(crate) fn label_badges(overview: &Overview) -> Markup {
    let other_labels = overview.labels.iter().filter(|&label| label != Note::WRONG);
    html! {
        @if overview.is_marked_wrong() {
            " " (label_badge(Note::WRONG))
        }
        @for label in other_labels.take(MAX_LABELS) {
            " " (label_badge(label))
        }
    }
}

pub(crate) fn label_badge(label: &str) -> Markup {
    if label == Note::WRONG {
        return badge(Tone::Bad, "⚑", "marked wrong");
    }
    badge(Tone::Neutral, "⚐", label)
}

/// The tilde that follows an inferred fact.
pub(crate) fn tilde() -> Markup {
    html! { abbr.tilde title="inferred" { (INFERRED_MARK) } }
}

pub(crate) fn tilde_if(is_inferred: bool) -> Markup {
    if is_inferred {
        tilde()
    } else {
        Markup::default()
    }
}

/// Shows a value in the style of an inferred fact.
pub(crate) fn inferred(content: impl ToMarkup) -> Markup {
    html! {
        span.inferred { (content.to_markup()) }
        (tilde())
    }
}

pub(crate) fn inferred_if(is_inferred: bool, content: impl ToMarkup) -> Markup {
    if is_inferred {
        inferred(content)
    } else {
        content.to_markup()
    }
}

/// Shows a sentence from `untaken_wording`, with each of its inference marks as a [`tilde`].
pub(crate) fn with_tildes(sentence: &str) -> Markup {
    html! {
        @for (index, part) in sentence.split(INFERRED_MARK).enumerate() {
            @if index > 0 { (tilde()) }
            (part)
        }
    }
}

pub(crate) fn or_not_recorded(content: Option<impl ToMarkup>) -> Markup {
    match content {
        Some(content) => content.to_markup(),
        None => html! { span.absent { "not recorded" } },
    }
}

/// A shorter form of [`or_not_recorded`], for table cells.
pub(crate) fn or_dash(content: Option<impl ToMarkup>) -> Markup {
    match content {
        Some(content) => content.to_markup(),
        None => html! { span.absent title="not recorded" { "–" } },
    }
}

pub(crate) fn time_or_dash(moment: Option<Time>) -> Markup {
    or_dash(moment.map(|moment| html! { time { (format_time(moment)) } }))
}

/// Shows the start and the end of an id. Ids that were created together differ only at the end.
pub(crate) fn short_id(id: RunId) -> String {
    let hex = id.to_string();
    format!("{}…{}", &hex[..4], &hex[hex.len() - 6..])
}

pub(crate) fn run_link(id: RunId) -> Markup {
    html! { a.id href=(run_url(id)) title=(id) { (short_id(id)) } }
}

/// Shows a route such as "get_order → issue_refund", with each name as code.
pub(crate) fn route_chain(route: &str) -> Markup {
    html! {
        span.chain {
            @for (index, name) in route.split(" → ").enumerate() {
                @if index > 0 { " → " }
                code { (name) }
            }
        }
    }
}

/// The message is not capitalised, because it may start with a path or an id.
pub(crate) fn error_box(message: &str) -> Markup {
    html! {
        div.problem role="alert" {
            i aria-hidden="true" { "✕" }
            pre { (message) }
        }
    }
}

/// A link that looks like a button, and that is highlighted while its choice is the current one.
pub(crate) fn toggle_link(url: &str, is_current: bool, label: impl ToMarkup) -> Markup {
    html! {
        a.button href=(url) aria-current=[is_current.then_some("true")] { (label.to_markup()) }
    }
}

/// Formats the summary of a call's arguments in parentheses, or "(…)" if there is none.
pub(crate) fn call_arguments(json: Option<&str>) -> String {
    match json {
        Some(json) => format!("({})", shorten(&format_summary(json))),
        None => "(…)".into(),
    }
}
