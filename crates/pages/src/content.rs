//! Shows content that anyone may have written: Markdown, plain text, JSON, images and other bytes.
//!
//! Content of any size loads in parts. When a response has used up its budget, it ends each
//! unfinished text or list with a link to the rest, whose address holds a [`Cursor`].

mod cursor;
mod folds;
mod json;
mod markdown;
mod media;
mod preview;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashMap;

use maud::{Markup, html};
use serde_json::Value;
use untaken_conversation::{ArgumentSource, Block, Media};
use untaken_model::RunId;
use untaken_wording::{format_bytes, pluralize};

pub(crate) use self::cursor::Cursor;
use self::cursor::Form;
pub(crate) use self::folds::{Fold, FoldList};
use self::media::Attachment;
pub use self::media::Image;
use self::preview::wordiest_field;
pub(crate) use self::preview::{preview_of_json, preview_of_text, weight_of_json};
use crate::page::Page;
use crate::urls::run_url;
use crate::widgets::short_id;

/// The bytes of one message or result that come with its page.
pub(crate) const FIRST_BUDGET: usize = 48 * 1024;
/// The bytes that each link to the rest adds.
const LATER_BUDGET: usize = 256 * 1024;
/// Each element counts as this many bytes, besides its text.
const ELEMENT_BYTES: usize = 48;
/// A text gets this many bytes even if the budget is used up, so that no id or name is split.
const MIN_TEXT_BYTES: usize = 256;
/// A heavier section that has a label starts folded.
const MAX_UNFOLDED_BYTES: usize = 600;

pub(crate) enum Content<'c> {
    Markdown(&'c str),
    Text(&'c str),
    Json(Cow<'c, Value>),
    Media(&'c Media),
}

/// One block of a message, or one attribute of a span.
pub(crate) struct Section<'c> {
    pub(crate) label: Option<String>,
    pub(crate) content: Content<'c>,
}

impl<'c> Section<'c> {
    pub(crate) fn new(content: Content<'c>) -> Self {
        Self {
            label: None,
            content,
        }
    }

    pub(crate) fn labelled(label: impl Into<String>, content: Content<'c>) -> Self {
        Self {
            label: Some(label.into()),
            content,
        }
    }

    /// `as_text` is [`Content::of_prose`], [`Content::of_typed`] or [`Content::Text`].
    pub(crate) fn of_block(block: &'c Block, as_text: fn(&'c str) -> Content<'c>) -> Self {
        let label = |what: &str, name: Option<&str>, id: &Option<String>| {
            let words = [Some(what), name, id.as_deref()];
            words.into_iter().flatten().collect::<Vec<_>>().join(" ")
        };
        match block {
            Block::Text { text } => Self::new(as_text(text)),
            Block::Media(media) => Self::new(Content::Media(media)),
            Block::ToolCall {
                id,
                name,
                arguments,
            } => Self::labelled(label("call", Some(name), id), Content::of_value(arguments)),
            Block::ToolResult {
                id,
                name,
                content,
                is_error,
            } => {
                let what = if *is_error { "error" } else { "result" };
                Self::labelled(label(what, name.as_deref(), id), Content::of_value(content))
            }
            Block::Other { value } => {
                Self::labelled("a block of an unknown kind", Content::of_value(value))
            }
        }
    }
}

impl<'c> Content<'c> {
    /// A message or a document may be JSON as well as prose.
    pub(crate) fn of_prose(text: &'c str) -> Self {
        Self::parse_json(text).unwrap_or(Self::Markdown(text))
    }

    /// What a person typed is not Markdown: `2*3*4` must keep its stars.
    pub(crate) fn of_typed(text: &'c str) -> Self {
        Self::parse_json(text).unwrap_or(Self::Text(text))
    }

    /// Returns `None` unless the text is a list or an object.
    pub(crate) fn parse_json(text: &str) -> Option<Self> {
        if !text.starts_with(['{', '[']) {
            return None;
        }
        Some(Self::Json(Cow::Owned(text.parse().ok()?)))
    }

    pub(crate) fn of_value(value: &'c Value) -> Self {
        match value {
            Value::String(text) if !text.is_empty() => Self::Text(text),
            _ => Self::Json(Cow::Borrowed(value)),
        }
    }
}

/// Roughly the bytes that the sections take in a page, if none of them is left for later.
pub(crate) fn weight(sections: &[Section<'_>]) -> usize {
    let weights = sections.iter().map(|section| match &section.content {
        Content::Markdown(text) | Content::Text(text) => ELEMENT_BYTES + text.len(),
        Content::Json(value) => weight_of_json(value),
        Content::Media(_) => ELEMENT_BYTES,
    });
    weights.sum()
}

/// The start of the first section, on one line.
pub(crate) fn preview(sections: &[Section<'_>]) -> String {
    match sections.first().map(|section| &section.content) {
        Some(Content::Markdown(text) | Content::Text(text)) => preview_of_text(text),
        Some(Content::Json(value)) => preview_of_json(value),
        Some(Content::Media(_)) => "a file".into(),
        None => String::new(),
    }
}

/// Like [`preview`], but as a person would quote it: without emphasis marks, and of an object only
/// the field with the most words.
pub(crate) fn gist(sections: &[Section<'_>]) -> String {
    if let Some(Content::Json(value)) = sections.first().map(|section| &section.content)
        && let Some(text) = wordiest_field(value)
    {
        return preview_of_text(text);
    }
    match sections.first().map(|section| &section.content) {
        Some(Content::Markdown(_)) => preview(sections).replace("**", ""),
        _ => preview(sections),
    }
}

/// What is known of where the value of an argument came from.
pub(crate) struct Provenance<'p> {
    pub(crate) source: &'p ArgumentSource,
    /// A word or two, such as "step 2" or "no source".
    pub(crate) label: String,
}

/// What a [`Cursor`] leads to.
pub enum Continuation {
    Page(Page),
    Image(Image),
}

pub(crate) struct Renderer<'r> {
    /// The address that answers a [`Cursor`] into this content. It may have a query string.
    url: String,
    /// By the path of the argument, such as `items[0].sku`.
    provenance: HashMap<&'r str, Provenance<'r>>,
    budget: usize,
    /// The index of the current section, and then of each child on the way to the current value.
    path: Vec<usize>,
    /// The same place within its section, as the keys of `provenance` spell it.
    argument: String,
}

impl<'r> Renderer<'r> {
    pub(crate) fn new(url: String) -> Self {
        Self {
            url,
            provenance: HashMap::new(),
            budget: FIRST_BUDGET,
            path: Vec::new(),
            argument: String::new(),
        }
    }

    pub(crate) fn with_provenance(self, provenance: HashMap<&'r str, Provenance<'r>>) -> Self {
        Self { provenance, ..self }
    }

    pub(crate) fn render(mut self, sections: &[Section<'_>]) -> Markup {
        self.sections_from(sections, 0)
    }

    /// Returns `None` if the cursor points to nothing.
    pub(crate) fn resume(
        mut self,
        sections: &[Section<'_>],
        cursor: &Cursor,
        run_id: RunId,
    ) -> Option<Continuation> {
        self.budget = LATER_BUDGET;
        self.path.clone_from(&cursor.path);
        let Some((&index, json_path)) = cursor.path.split_first() else {
            let rest = self.sections_from(sections, cursor.offset);
            return Some(continuation_page(rest, run_id));
        };

        let text = match &sections.get(index)?.content {
            Content::Markdown(text) | Content::Text(text) => text,
            Content::Media(media) if cursor.form == Form::Image => media.data.as_deref()?,
            Content::Media(media) => media.url.as_deref()?,
            Content::Json(root) => match self.descend(root, json_path)? {
                Value::String(text) => text.as_str(),
                container => {
                    let rest = self.children_from(container, cursor.offset);
                    return Some(continuation_page(rest, run_id));
                }
            },
        };
        if cursor.form == Form::Image {
            return Image::decode(text).map(Continuation::Image);
        }
        let rest = self.text_from(text, text.floor_char_boundary(cursor.offset));
        Some(continuation_page(
            html! { span.verbatim { (rest) } },
            run_id,
        ))
    }

    fn sections_from(&mut self, sections: &[Section<'_>], first: usize) -> Markup {
        let mut shown = Vec::new();
        for (index, section) in sections.iter().enumerate().skip(first) {
            if self.budget == 0 {
                let rest = pluralize(sections.len() - index, "more block");
                shown.push(self.link_to_rest(index, &rest));
                break;
            }
            self.path.push(index);
            shown.push(self.section(section));
            self.path.pop();
        }
        html! { @for section in shown { (section) } }
    }

    fn section(&mut self, section: &Section<'_>) -> Markup {
        self.spend(section.label.as_ref().map_or(0, String::len));
        let content = html! {
            @match &section.content {
                Content::Markdown(text) => (self.markdown(text)),
                Content::Text(text) => div.verbatim { (self.text(text)) },
                Content::Json(value) => div.tree { (self.json(value)) },
                Content::Media(media) => div { (self.media(media)) },
            }
        };
        let Some(label) = &section.label else {
            return content;
        };
        let sections = std::slice::from_ref(section);
        if weight(sections) <= MAX_UNFOLDED_BYTES {
            return html! { p.label { (label) } (content) };
        }
        html! {
            details.section {
                summary data-preview=(preview(sections)) { span.label { (label) } }
                (content)
            }
        }
    }

    /// Markdown cannot be read in parts, so a text that is too long for one is shown as it was sent.
    fn markdown(&mut self, text: &str) -> Markup {
        if text.len() <= self.budget
            && Attachment::in_text(text).is_none()
            && let Some(markup) = markdown::render(text)
        {
            self.spend(markup.0.len());
            return html! { div.prose { (markup) } };
        }
        html! { div.verbatim { (self.text(text)) } }
    }

    fn text(&mut self, text: &str) -> Markup {
        let Some(attachment) = Attachment::in_text(text) else {
            return self.text_from(text, 0);
        };
        html! {
            (self.attachment(&attachment)) " "
            a.more href=(self.url_of(0, Form::Text)) { "Show as text" }
        }
    }

    fn text_from(&mut self, text: &str, start: usize) -> Markup {
        let end = text.floor_char_boundary(start + self.budget.max(MIN_TEXT_BYTES));
        self.spend(end - start);
        html! {
            (text[start..end])
            @if end < text.len() {
                @let rest = format_bytes((text.len() - end) as u64);
                (self.link_to_rest(end, &format!("{rest} more")))
            }
        }
    }

    fn media(&mut self, media: &Media) -> Markup {
        if let Some(data) = &media.data {
            return self.attachment(&Attachment::of_base64(data));
        }
        html! {
            @if let Some(url) = &media.url {
                span.attachment { "A file at this address, not loaded" } " "
                code { (self.text_from(url, 0)) }
            } @else {
                span.attachment { "A file that the sender left out" }
            }
        }
    }

    fn attachment(&mut self, attachment: &Attachment) -> Markup {
        self.spend(0);
        html! {
            span.attachment { (attachment.describe()) }
            @if attachment.is_image() {
                " " a.picture href=(self.url_of(0, Form::Image)) { "Show the image" }
            }
        }
    }

    fn spend(&mut self, text_bytes: usize) {
        self.budget = self.budget.saturating_sub(ELEMENT_BYTES + text_bytes);
    }

    fn link_to_rest(&self, offset: usize, amount_left: &str) -> Markup {
        html! {
            a.more.rest href=(self.url_of(offset, Form::Text)) { "Continue: " (amount_left) }
        }
    }

    fn url_of(&self, offset: usize, form: Form) -> String {
        let cursor = Cursor {
            path: self.path.clone(),
            offset,
            form,
        };
        cursor.append_to(&self.url)
    }
}

/// The script takes the content out of this page, and puts it in the place of the link.
fn continuation_page(content: Markup, run_id: RunId) -> Continuation {
    let title = format!("More of run {}", short_id(run_id));
    let body = html! {
        h1 { a.plain href=(run_url(run_id)) { (title) } }
        section.card.tree data-part { (content) }
    };
    Continuation::Page(Page {
        title,
        section: Some("/runs"),
        body,
    })
}
