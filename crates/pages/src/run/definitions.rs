//! The rows of the definition lists that show the details of a step.

use maud::{Markup, html};

use crate::markup::ToMarkup;
use crate::widgets::or_not_recorded;

/// A row for a value that is always there.
pub(super) fn row(name: &str, value: impl ToMarkup) -> Markup {
    html! {
        div {
            dt { (name) }
            dd { (value.to_markup()) }
        }
    }
}

/// A row for a value that should have been recorded. If it was not, the row says so.
pub(super) fn expected_row(name: &str, value: Option<impl ToMarkup>) -> Markup {
    row(name, or_not_recorded(value))
}

/// A row for a value that most steps do not have. Without the value, the row is left out.
pub(super) fn optional_row(name: &str, value: Option<impl ToMarkup>) -> Markup {
    match value {
        Some(value) => row(name, value),
        None => Markup::default(),
    }
}

pub(super) fn as_code(value: impl ToMarkup) -> Markup {
    html! { code { (value.to_markup()) } }
}
