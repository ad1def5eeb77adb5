//! Numbers the rows and the model calls of a conversation, for the links between them.

use std::collections::HashMap;

use untaken_conversation::Conversation;
use untaken_model::{RunId, SpanId};
use untaken_wording::layout::{Row, RowKind};

/// Returns the index of each entry's row.
pub(super) fn index_entries(rows: &[Row<'_>], conversation: &Conversation) -> Vec<Option<usize>> {
    let mut entry_rows = vec![None; conversation.entries.len()];
    for (index, row) in rows.iter().enumerate() {
        if let RowKind::Entry(entry) = row.kind {
            entry_rows[entry] = Some(index);
        }
    }
    entry_rows
}

/// Where a model call stands among those of its run.
pub(super) struct CallOrder {
    /// From 1.
    pub(super) number: usize,
    /// The call before it. The calls of sub-agents are apart from those of their callers.
    pub(super) previous: Option<SpanId>,
    pub(super) is_nested: bool,
}

pub(super) fn order_model_calls(conversation: &Conversation) -> Vec<CallOrder> {
    let mut counts: HashMap<RunId, usize> = HashMap::new();
    let mut latest_calls = HashMap::new();
    let mut orders = Vec::new();
    for call in &conversation.model_calls {
        let count = counts.entry(call.run_id).or_default();
        *count += 1;
        let mut written = call.wrote.iter();
        let is_nested = written.any(|&index| {
            let entry = conversation.entries.get(index);
            entry.is_some_and(|entry| entry.is_nested)
        });
        orders.push(CallOrder {
            number: *count,
            is_nested,
            previous: latest_calls.insert((call.run_id, is_nested), call.span_id),
        });
    }
    orders
}
