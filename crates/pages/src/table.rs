//! The frame and the header row of a table.

use maud::{Markup, html};

/// The title of a column. A column of numbers is aligned to the right.
#[derive(Clone, Copy)]
pub(crate) enum Header<'h> {
    Text(&'h str),
    Number(&'h str),
}

pub(crate) fn table_head(headers: &[Header<'_>]) -> Markup {
    html! {
        thead {
            tr {
                @for header in headers {
                    @let (Header::Text(title) | Header::Number(title)) = header;
                    th.num[matches!(header, Header::Number(_))] { (title) }
                }
            }
        }
    }
}

/// A table that scrolls sideways if it is wider than the page. `body` is its `tbody` element.
pub(crate) fn scrolling_table(label: &str, headers: &[Header<'_>], body: Markup) -> Markup {
    html! {
        div.scroll tabindex="0" role="group" aria-label=(label) {
            table {
                (table_head(headers))
                (body)
            }
        }
    }
}
