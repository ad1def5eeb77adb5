//! Lets a function accept either finished markup or a plain value that still has to be escaped.
//!
//! `maud::Render` would do the same, but this crate cannot implement it for the model's types.

use maud::{Markup, html};
use untaken_model::{ApprovalStatus, Effect, ErrorClass, RunId, SpanId, Text};

pub(crate) trait ToMarkup {
    fn to_markup(&self) -> Markup;
}

impl ToMarkup for Markup {
    fn to_markup(&self) -> Markup {
        self.clone()
    }
}

impl<T: ToMarkup + ?Sized> ToMarkup for &T {
    fn to_markup(&self) -> Markup {
        T::to_markup(self)
    }
}

macro_rules! impl_as_escaped_text {
    ($($type:ty),+) => {$(
        impl ToMarkup for $type {
            fn to_markup(&self) -> Markup {
                html! { (self) }
            }
        }
    )+};
}

impl_as_escaped_text!(str, String, Text, i64, f64);
impl_as_escaped_text!(RunId, SpanId, ApprovalStatus, Effect, ErrorClass);
