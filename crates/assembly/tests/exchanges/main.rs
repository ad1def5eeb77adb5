//! What each model call was sent. `crates/providers` checks this for every capture.

mod forms;
mod histories;
mod settings;

use serde_json::Value;
use untaken_conversation::{Block, Exchange, Message};
use untaken_testkit::import::Import;
use untaken_testkit::spans::{agent, chat};

fn exchanges(spans: &[Value]) -> Vec<Exchange> {
    Import::new()
        .add_spans(&[agent()])
        .add_spans(spans)
        .exchanges()
}

/// The exchange of a run whose only model call has these attributes.
fn exchange(attributes: Value) -> Exchange {
    exchanges(&[chat(2, attributes)]).remove(0)
}

/// A line for each message, such as `Assistant: One moment. | call c1 look {"id":7}`.
fn lines(messages: &[Message]) -> Vec<String> {
    let line = |message: &Message| {
        let blocks: Vec<String> = message.blocks.iter().map(describe).collect();
        format!("{:?}: {}", message.role, blocks.join(" | "))
    };
    messages.iter().map(line).collect()
}

fn describe(block: &Block) -> String {
    let or_dash = |text: &Option<String>| text.clone().unwrap_or("-".into());
    match block {
        Block::Text { text } => text.clone(),
        Block::Media(media) => format!(
            "media {} {} {}",
            or_dash(&media.media_type),
            or_dash(&media.data),
            or_dash(&media.url)
        ),
        Block::ToolCall {
            id,
            name,
            arguments,
        } => format!("call {} {name} {arguments}", or_dash(id)),
        Block::ToolResult {
            id,
            content,
            is_error,
            ..
        } => {
            format!(
                "{} {} {content}",
                if *is_error { "error" } else { "result" },
                or_dash(id)
            )
        }
        Block::Other { value } => format!("other {value}"),
    }
}
