//! Shows JSON as a tree. `serde_json` reads at most 128 levels, which bounds the recursion here.

use maud::{Markup, html};
use serde_json::Value;
use untaken_conversation::{ArgumentSource, SourceFinding};
use untaken_wording::pluralize;

use super::Renderer;
use super::preview::{Child, children, preview_of_json};

/// A list or an object of plain values is shown on one line if they have at most this many bytes.
const MAX_INLINE_BYTES: usize = 96;
/// A number, a boolean or null counts as this many bytes of a line.
const SCALAR_BYTES: usize = 6;
/// Deeper levels start folded.
const MAX_OPEN_DEPTH: usize = 4;

impl Renderer<'_> {
    pub(super) fn json(&mut self, value: &Value) -> Markup {
        if count_children(value) == 0 {
            return self.leaf(value);
        }
        self.children_from(value, 0)
    }

    /// Finds the value at the end of `path`, and notes its name as an argument.
    pub(super) fn descend<'v>(&mut self, root: &'v Value, path: &[usize]) -> Option<&'v Value> {
        let mut value = root;
        for &index in path {
            let child = children(value).nth(index)?;
            self.extend_argument(&child);
            value = child.value;
        }
        Some(value)
    }

    pub(super) fn children_from(&mut self, parent: &Value, first: usize) -> Markup {
        let mut shown = Vec::new();
        for child in children(parent).skip(first) {
            if self.budget == 0 {
                let rest = pluralize(count_children(parent) - child.index, "more item");
                shown.push(self.link_to_rest(child.index, &rest));
                break;
            }
            shown.push(self.within(&child, Self::field));
        }
        html! { @for field in shown { (field) } }
    }

    /// Calls `render` with the renderer's place moved to the child.
    fn within(&mut self, child: &Child<'_>, render: fn(&mut Self, &Child<'_>) -> Markup) -> Markup {
        let parent_length = self.argument.len();
        self.extend_argument(child);
        self.path.push(child.index);
        self.spend(child.key.map_or(0, str::len));

        let markup = render(self, child);

        self.path.pop();
        self.argument.truncate(parent_length);
        markup
    }

    fn extend_argument(&mut self, child: &Child<'_>) {
        let Some(key) = child.key else {
            self.argument += &format!("[{}]", child.index);
            return;
        };
        if !self.argument.is_empty() {
            self.argument.push('.');
        }
        self.argument += key;
    }

    fn field(&mut self, child: &Child<'_>) -> Markup {
        let value = child.value;
        let name = html! {
            @if let Some(key) = child.key {
                span.name { (key) }
            } @else {
                span.index data-index=(child.index) {}
            }
        };
        if count_children(value) == 0 {
            return html! { div.field { (name) " " (self.leaf(value)) } };
        }
        if fits_on_a_line(value) {
            return html! { div.field { (name) " " (self.inline(value)) } };
        }
        html! {
            details open[self.path.len() <= MAX_OPEN_DEPTH] {
                summary data-preview=(preview_of_json(value)) { (name) }
                (self.children_from(value, 0))
            }
        }
    }

    fn inline(&mut self, parent: &Value) -> Markup {
        let is_list = parent.is_array();
        html! {
            @if is_list { "[" } @else { "{ " }
            @for child in children(parent) {
                @if child.index > 0 { ", " }
                (self.within(&child, Self::inline_field))
            }
            @if is_list { "]" } @else { " }" }
        }
    }

    fn inline_field(&mut self, child: &Child<'_>) -> Markup {
        html! {
            @if let Some(key) = child.key { span.name { (key) } " " }
            (self.leaf(child.value))
        }
    }

    /// A value with no children. If it is an argument, it links to its first source.
    fn leaf(&mut self, value: &Value) -> Markup {
        let markup = match value {
            Value::String(text) => html! { span.string { (self.text(text)) } },
            _ => html! { span.literal { (value) } },
        };
        let Some(provenance) = self.provenance.get(self.argument.as_str()) else {
            return markup;
        };
        let source = provenance.source;
        let indexes: Vec<String> = source.entries.iter().map(usize::to_string).collect();
        let target = indexes.first().map(|index| format!("#entry-{index}"));
        html! {
            span.argument
                .unsourced[matches!(source.finding, SourceFinding::NoSource | SourceFinding::WrittenByModel)]
                .untraced[source.finding == SourceFinding::CannotTell]
                data-argument=(self.argument) data-entries=(indexes.join(" "))
            {
                (markup)
                a.origin href=(target.as_deref().unwrap_or("#panel")) title=(explain(source)) {
                    (provenance.label)
                }
            }
        }
    }
}

fn explain(source: &ArgumentSource) -> &'static str {
    match source.finding {
        SourceFinding::Found if source.is_capped => {
            "It had appeared in many places. These are the earliest and the latest."
        }
        SourceFinding::Found => "It had appeared before this call, in:",
        SourceFinding::NoSource => {
            "Nothing the model had seen holds this value. It may be a constant, or have been worked out, \
             reworded or made up."
        }
        SourceFinding::WrittenByModel => {
            "The model wrote this value in its reply beside the call. Nothing that it had seen holds it."
        }
        SourceFinding::CannotTell => {
            "Nothing that was recorded holds this value, but some earlier content is missing."
        }
        SourceFinding::TooCommon => "This value is too common to trace.",
    }
}

fn count_children(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        _ => 0,
    }
}

fn fits_on_a_line(parent: &Value) -> bool {
    let mut bytes = 0;
    for child in children(parent) {
        bytes += child.key.map_or(1, str::len);
        bytes += child.value.as_str().map_or(SCALAR_BYTES, str::len);
        if bytes > MAX_INLINE_BYTES || count_children(child.value) > 0 {
            return false;
        }
    }
    true
}
