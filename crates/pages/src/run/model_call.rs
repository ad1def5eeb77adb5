//! Shows exactly what one model call was sent. Nothing is interpreted, not even Markdown.

mod changes;

use std::borrow::Cow;

use maud::{Markup, html};
use serde_json::Value;
use untaken_conversation::{Block, Exchange, Message, MissingContent, Speaker, ToolDefinition};
use untaken_model::{Run, SpanId};
use untaken_wording::{LabelledRun, format_duration, format_number, pluralize};

use self::changes::Changes;
use super::RunView;
use super::envelope::envelope;
use super::views::how_to_record_content;
use crate::content::{Content, Continuation, Fold, FoldList, Section};
use crate::page::Viewer;
use crate::urls::{QueryParams, model_call_url};

/// `exchanges` has the call, and the call that `params` name as `before`, with which it is compared.
///
/// Returns `None` if the run has no such model call, or if `params` ask for a part that it lacks.
pub fn model_call_page(
    run: &Run,
    exchanges: &[Exchange],
    span: SpanId,
    params: &QueryParams,
    viewer: &Viewer,
) -> Option<Continuation> {
    let find = |span| exchanges.iter().find(|call| call.span_id == span);
    let exchange = find(span)?;
    let previous = params
        .get("before")
        .and_then(SpanId::from_hex)
        .and_then(find);
    let labelled = LabelledRun::new(run);
    let view = ModelCallView {
        run_view: RunView::new(&labelled, Some(viewer)),
        exchange,
        number: params.get("number").and_then(|number| number.parse().ok()),
        previous,
        changes: previous.and_then(|previous| Changes::between(previous, exchange)),
    };
    if let Some(name) = params.get("list") {
        let list = List::ALL.into_iter().find(|list| list.name() == name)?;
        return view.list(list).resume(params, run.run_id);
    }

    let content = html! { section.card data-part { (view.render()) } };
    Some(Continuation::Page(view.run_view.page_with_heading(content)))
}

fn describe_missing(missing: MissingContent) -> &'static str {
    match missing {
        MissingContent::Messages => "its messages were not recorded",
        MissingContent::Truncated => "the sender cut its messages short",
        MissingContent::Redacted => "the sender hid its messages",
        MissingContent::History => "the provider keeps its earlier messages",
        MissingContent::Media => "the sender left out an image or a file",
    }
}

#[derive(Clone, Copy)]
enum List {
    Added,
    Dropped,
    Messages,
    Tools,
    Parameters,
    Reply,
}

impl List {
    const ALL: [Self; 6] = [
        Self::Added,
        Self::Dropped,
        Self::Messages,
        Self::Tools,
        Self::Parameters,
        Self::Reply,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Dropped => "dropped",
            Self::Messages => "messages",
            Self::Tools => "tools",
            Self::Parameters => "parameters",
            Self::Reply => "reply",
        }
    }
}

struct ModelCallView<'v> {
    run_view: RunView<'v>,
    exchange: &'v Exchange,
    /// Its position among the run's model calls, from 1.
    number: Option<usize>,
    previous: Option<&'v Exchange>,
    /// `None` for the first call, or if either call's messages were not recorded.
    changes: Option<Changes<'v>>,
}

impl<'v> ModelCallView<'v> {
    fn render(&self) -> Markup {
        let exchange = self.exchange;
        let prompt = &exchange.prompt;
        html! {
            header {
                h2 { "Model call" @if let Some(number) = self.number { " " (number) } }
                button.quiet type="button" data-close aria-keyshortcuts="Escape" {
                    "Close " kbd { "Esc" }
                }
            }
            ul.facts { @for fact in self.facts() { li { (fact) } } }
            @for &missing in &exchange.missing {
                p.notice {
                    "This is less than the model saw: " (describe_missing(missing)) ". "
                    @if missing == MissingContent::Messages { (how_to_record_content()) }
                }
            }
            @if exchange.missing.is_empty() { (self.run_view.experiments_link(exchange.span_id)) }
            (self.changes_section())

            h3 { "What it saw: " (pluralize(prompt.messages.len(), "message")) }
            div.saw { (self.list(List::Messages).render()) }
            @if let Some(tools) = &prompt.tools {
                details.tools {
                    summary { (pluralize(tools.len(), "tool")) " offered" }
                    (self.list(List::Tools).render())
                }
            } @else {
                p.absent { "The tools that it was offered were not recorded." }
            }
            @if prompt.parameters.is_empty() {
                p.absent { "No parameter was recorded." }
            }
            (self.list(List::Parameters).render())

            h3 { "What it answered" }
            @if exchange.reply.is_none() { p.absent { "not recorded" } }
            (self.list(List::Reply).render())
            (self.decision_envelope())
        }
    }

    fn facts(&self) -> Vec<String> {
        let mut facts = Vec::new();
        facts.extend(self.exchange.prompt.model.clone());
        let spans = &self.run_view.run.spans;
        let span_id = self.exchange.span_id;
        let Some(span) = spans.iter().find(|span| span.span_id == span_id) else {
            return facts;
        };
        if let Some(nanos) = span.duration_ns {
            facts.push(format_duration(super::nanos_to_ms(nanos)));
        }
        if let Some(tokens) = span.input_tokens {
            facts.push(format!("{} tokens in", format_number(tokens)));
        }
        if let Some(tokens) = span.output_tokens {
            facts.push(format!("{} tokens out", format_number(tokens)));
        }
        facts
    }

    fn changes_section(&self) -> Markup {
        let Some(changes) = &self.changes else {
            return html! {
                @if self.previous.is_some() {
                    p.muted { "What changed since the call before is unknown." }
                }
            };
        };
        html! {
            h3 { "Since the call before" }
            div.changes {
                @for sentence in &changes.sentences { p { (sentence) } }
                (changes.instructions_diff)
                div.dropped { (self.list(List::Dropped).render()) }
                div.added { (self.list(List::Added).render()) }
            }
        }
    }

    fn decision_envelope(&self) -> Markup {
        let decisions = &self.run_view.run.decisions;
        let span_id = self.exchange.span_id;
        let Some(decision) = decisions.iter().find(|row| row.decision_id == span_id) else {
            return Markup::default();
        };
        html! {
            details {
                summary { "Its decision" }
                (envelope(decision, self.run_view.story.candidates(decision)))
            }
        }
    }

    fn list(&self, list: List) -> FoldList<'v> {
        let exchange = self.exchange;
        let prompt = &exchange.prompt;
        let changes = self.changes.iter();
        let folds = match list {
            List::Added => message_folds(changes.flat_map(|all| all.added.clone()), "+ ", true),
            List::Dropped => {
                message_folds(changes.flat_map(|all| all.dropped.clone()), "− ", false)
            }
            List::Messages => message_folds(&prompt.messages, "", false),
            List::Reply => message_folds(&exchange.reply, "", true),
            List::Tools => prompt.tools.iter().flatten().map(tool_fold).collect(),
            List::Parameters if prompt.parameters.is_empty() => Vec::new(),
            List::Parameters => {
                let parameters = Value::Object(prompt.parameters.clone());
                vec![Fold {
                    title: html! { b { "parameters" } },
                    is_open: true,
                    sections: vec![Section::new(Content::Json(Cow::Owned(parameters)))],
                }]
            }
        };
        let call_url = model_call_url(self.run_view.run.run_id, exchange.span_id);
        let url = QueryParams::single("list", list.name())
            .with_optional("before", self.previous.map(|call| call.span_id))
            .to_url(&call_url);
        FoldList { url, folds }
    }
}

fn message_folds<'m>(
    messages: impl IntoIterator<Item = &'m Message>,
    sign: &str,
    is_open: bool,
) -> Vec<Fold<'m>> {
    let mut folds = Vec::new();
    for message in messages {
        let role = match message.role {
            Speaker::System => "system",
            Speaker::Developer => "developer",
            Speaker::User => "user",
            Speaker::Assistant => "assistant",
            Speaker::Tool => "tool",
        };
        let blocks = message.blocks.iter();
        folds.push(Fold {
            title: html! {
                b { (sign) (role) }
                @if let Some(Block::ToolCall { name, .. }) = message.blocks.first() { code { (name) } }
            },
            is_open,
            sections: blocks
                .map(|block| Section::of_block(block, Content::Text))
                .collect(),
        });
    }
    folds
}

fn tool_fold(tool: &ToolDefinition) -> Fold<'_> {
    let mut sections = Vec::new();
    if let Some(description) = &tool.description {
        sections.push(Section::new(Content::Text(description)));
    }
    if !tool.parameters.is_null() {
        let schema = Content::of_value(&tool.parameters);
        sections.push(Section::labelled("parameters", schema));
    }
    let title = html! {
        b { (tool.name) }
        @if tool.is_hosted { span.tag { "hosted" } }
        @if tool.strict == Some(true) { span.tag { "strict" } }
    };
    Fold {
        title,
        is_open: false,
        sections,
    }
}
