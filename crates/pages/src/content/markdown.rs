//! Renders Markdown from the parser's events, so that only the elements named here can appear.
//!
//! HTML is shown as text, an image as its address, and a link always shows where it leads.

use std::ops::Range;

use maud::{Markup, html};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag};

const MAX_DEPTH: usize = 24;
const ACTIVE_SCHEMES: [&str; 3] = ["http://", "https://", "mailto:"];

/// Returns `None` if the text is nested too deeply, or if Markdown would hide some of its words, as
/// it does a link's definition or a table's surplus cell. A model reads those words too.
pub(super) fn render(text: &str) -> Option<Markup> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut builder = Builder {
        source: text,
        shown_up_to: 0,
        open_elements: Vec::new(),
        output: Markup::default(),
    };
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        builder.add(event, range)?;
    }
    builder.mark_shown(text.len()..text.len())?;
    Some(builder.output)
}

struct OpenElement<'t> {
    tag: Tag<'t>,
    range: Range<usize>,
    /// The markup of its parent so far.
    earlier_siblings: Markup,
}

struct Builder<'t> {
    source: &'t str,
    /// Every letter and digit of the source before this byte is in the output.
    shown_up_to: usize,
    open_elements: Vec<OpenElement<'t>>,
    /// The content so far of the innermost open element.
    output: Markup,
}

impl<'t> Builder<'t> {
    fn add(&mut self, event: Event<'t>, range: Range<usize>) -> Option<()> {
        let markup = match event {
            Event::Start(tag) => return self.open(tag, range),
            Event::End(_) => return self.close(),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => html! { (text) },
            Event::Code(text) => html! { code { (text) } },
            Event::SoftBreak | Event::HardBreak => html! { br; "\n" },
            Event::Rule => html! { hr; },
            Event::InlineMath(_)
            | Event::DisplayMath(_)
            | Event::FootnoteReference(_)
            | Event::TaskListMarker(_) => return None,
        };
        self.output.0 += &markup.0;
        self.mark_shown(range)
    }

    fn open(&mut self, tag: Tag<'t>, range: Range<usize>) -> Option<()> {
        if self.open_elements.len() == MAX_DEPTH {
            return None;
        }
        // The element shows its number or its language, which no event holds.
        let source = self.source.get(range.clone())?;
        let own_bytes = match &tag {
            Tag::Item => source.len() - source.trim_start().len() + number_of_item(source).len(),
            Tag::CodeBlock(CodeBlockKind::Fenced(_)) => source.find('\n').unwrap_or(source.len()),
            _ => 0,
        };
        self.mark_shown(range.start..range.start + own_bytes)?;

        self.open_elements.push(OpenElement {
            tag,
            range,
            earlier_siblings: std::mem::take(&mut self.output),
        });
        Some(())
    }

    fn close(&mut self) -> Option<()> {
        let element = self.open_elements.pop()?;
        let content = std::mem::replace(&mut self.output, element.earlier_siblings);
        if matches!(element.tag, Tag::Link { .. } | Tag::Image { .. }) {
            self.shown_up_to = element.range.end;
        }
        let markup = self.wrap(&element.tag, self.source.get(element.range)?, content);
        self.output.0 += &markup.0;
        Some(())
    }

    /// Returns `None` if a letter or a digit before `range` has been passed over.
    fn mark_shown(&mut self, range: Range<usize>) -> Option<()> {
        let skipped = self.source.get(self.shown_up_to..range.start);
        if skipped.is_some_and(|skipped| skipped.contains(char::is_alphanumeric)) {
            return None;
        }
        self.shown_up_to = self.shown_up_to.max(range.end);
        Some(())
    }

    fn wrap(&self, tag: &Tag<'_>, source: &str, content: Markup) -> Markup {
        let parent = self.open_elements.last().map(|element| &element.tag);
        match tag {
            Tag::Paragraph => html! { p { (content) } "\n" },
            // A real heading would become part of the page's own outline.
            Tag::Heading { .. } => html! { p.heading { (content) } "\n" },
            Tag::BlockQuote(_) => html! { blockquote { (content) } },
            Tag::CodeBlock(CodeBlockKind::Fenced(language)) if !language.is_empty() => {
                html! { pre { span.label { (language) "\n" } (content) } }
            }
            Tag::CodeBlock(_) => html! { pre { (content) } },
            Tag::HtmlBlock => html! { p.verbatim { (content) } },
            Tag::List(Some(_)) => html! { ol { (content) } },
            Tag::List(None) => html! { ul { (content) } },
            // Markdown would number the items afresh, and a later message may refer to one.
            Tag::Item => {
                let number = number_of_item(source).parse::<u32>().ok();
                html! { li value=[number] { (content) "\n" } }
            }
            Tag::Table(_) => html! { table { (content) } },
            Tag::TableHead | Tag::TableRow => html! { tr { (content) } },
            Tag::TableCell if parent == Some(&Tag::TableHead) => html! { th { (content) " " } },
            Tag::TableCell => html! { td { (content) " " } },
            Tag::Emphasis => html! { em { (content) } },
            Tag::Strong => html! { strong { (content) } },
            Tag::Strikethrough => html! { del { (content) } },
            Tag::Link {
                link_type: LinkType::Email,
                dest_url,
                ..
            } => link(&format!("mailto:{dest_url}"), content),
            Tag::Link {
                dest_url, title, ..
            } => html! {
                (link(dest_url, content.clone()))
                @if content.0 != html! { (dest_url) }.0 || !title.is_empty() {
                    (address(dest_url, title))
                }
            },
            Tag::Image {
                dest_url, title, ..
            } => html! {
                span.attachment { "Image, not loaded" } " " (content) (address(dest_url, title))
            },
            _ => content,
        }
    }
}

/// The digits with which an item of a list begins. There are none in a list with bullets.
fn number_of_item(source: &str) -> &str {
    let item = source.trim_start();
    let digits = item.bytes().take_while(u8::is_ascii_digit).count();
    &item[..digits]
}

fn link(url: &str, content: Markup) -> Markup {
    let is_active = ACTIVE_SCHEMES.iter().any(|scheme| {
        let start = url.get(..scheme.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    });
    if !is_active {
        return content;
    }
    html! { a href=(url) rel="noopener noreferrer" target="_blank" { (content) } }
}

fn address(url: &str, title: &str) -> Markup {
    html! {
        " " span.address {
            "(" (url) @if !title.is_empty() { " " (title) } ")"
        }
    }
}
