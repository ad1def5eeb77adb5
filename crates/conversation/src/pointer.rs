//! Points to a part of a prompt without holding any of its text.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;
use untaken_model::{Measurement, PartKind};

use crate::message::Block;
use crate::prompt::Exchange;

/// A stretch of one block of one message of a prompt.
#[derive(Clone, Debug, PartialEq)]
pub struct TextPlace {
    pub message: usize,
    pub block: usize,
    /// Within [`Block::text`].
    pub bytes: Range<usize>,
}

/// The part of a prompt that a measurement is about.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedPart {
    /// `None` for a tool's description, which is in no message.
    pub place: Option<TextPlace>,
    pub text: String,
}

impl Block {
    /// The block's text, or its result. A result that is not text is given as compact JSON.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text { text }
            | Self::ToolResult {
                content: Value::String(text),
                ..
            } => Some(text.into()),
            Self::ToolResult { content, .. } => Some(content.to_string().into()),
            Self::Media(_) | Self::ToolCall { .. } | Self::Other { .. } => None,
        }
    }
}

impl Exchange {
    /// Finds the part that `blame` measured. Returns `None` if the measurement is not about a part of
    /// this model call, or if the prompt has no such place.
    pub fn resolve_part(&self, measurement: &Measurement) -> Option<ResolvedPart> {
        if measurement.span_id != Some(self.span_id) {
            return None;
        }
        if measurement.part_kind? == PartKind::Description {
            let name = measurement.part_name.as_deref()?;
            let mut tools = self.prompt.tools.iter().flatten();
            let text = tools.find(|tool| tool.name == name)?.description.clone()?;
            return Some(ResolvedPart { place: None, text });
        }

        let index = |column: Option<i64>| usize::try_from(column?).ok();
        let place = TextPlace {
            message: index(measurement.part_message)?,
            block: index(measurement.part_block)?,
            bytes: index(measurement.part_start)?..index(measurement.part_end)?,
        };
        let message = self.prompt.messages.get(place.message)?;
        let block_text = message.blocks.get(place.block)?.text()?;
        Some(ResolvedPart {
            text: block_text.get(place.bytes.clone())?.into(),
            place: Some(place),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(span_id: &str, bytes: Range<usize>) -> Option<String> {
        let message =
            json!({ "role": "system", "blocks": [{ "type": "text", "text": "Be é. Pay." }] });
        let exchange = json!({
            "span_id": "0000000000000001",
            "prompt": { "messages": [message], "parameters": {} },
            "documents": [],
            "missing": [],
        });
        let measurement = json!({
            "measure": "context", "subject": "shop/model#1", "span_id": span_id,
            "value": 1.0, "low": 0.5, "high": 1.0, "is_cause": true, "rollouts": 40,
            "evidence": "measured", "part_kind": "instructions", "part_message": 0,
            "part_block": 0, "part_start": bytes.start, "part_end": bytes.end,
        });
        let exchange: Exchange = serde_json::from_value(exchange).unwrap();
        let part = exchange.resolve_part(&serde_json::from_value(measurement).unwrap())?;
        Some(part.text)
    }

    #[test]
    fn a_measurement_resolves_only_to_a_place_that_its_own_call_has() {
        assert_eq!(resolve("0000000000000001", 7..11).unwrap(), "Pay.");
        assert_eq!(resolve("0000000000000002", 7..11), None);
        assert_eq!(resolve("0000000000000001", 7..99), None);
        assert_eq!(resolve("0000000000000001", 4..11), None);
    }
}
