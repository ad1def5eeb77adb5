//! What a helper can be handed: markup, or a value to escape. `maud::Render` cannot be given to the model's types.

use maud::{Markup, html};
use untaken_model::*;

pub(crate) trait Shown {
    fn shown(&self) -> Markup;
}

impl Shown for Markup {
    fn shown(&self) -> Markup {
        self.clone()
    }
}

impl<T: Shown + ?Sized> Shown for &T {
    fn shown(&self) -> Markup {
        T::shown(self)
    }
}

macro_rules! as_text {
    ($($type:ty),+) => {$(
        impl Shown for $type {
            fn shown(&self) -> Markup {
                html! { (self) }
            }
        }
    )+};
}
as_text!(
    str,
    String,
    Text,
    i64,
    f64,
    RunId,
    SpanId,
    ApprovalStatus,
    Effect,
    ErrorClass
);
