//! The GenAI conventions' operations on an agent's memory. Each becomes a call that is named after
//! the operation, whose verb tells a read from a write.

use untaken_model::Role;
use untaken_privacy::Raw;

use crate::raw_values::new_map;
use crate::span_reader::SpanReader;

const SEARCH: &str = "search_memory";

pub(super) fn is_operation(operation: Raw<'_>) -> bool {
    operation.ends_with("_memory") || operation.ends_with("_memory_store")
}

pub(super) fn read<'a>(span: &mut SpanReader<'a>, operation: Raw<'a>) {
    span.suggest_role(Role::Tool);
    let records = span.take("gen_ai.memory.records");
    let is_search = operation.is(SEARCH);
    let arguments = [
        ("store", span.take("gen_ai.memory.store.id")),
        ("record", span.take("gen_ai.memory.record.id")),
        ("query", span.take("gen_ai.memory.query.text")),
        ("records", if is_search { Raw::NULL } else { records }),
    ];
    let arguments = arguments.into_iter().filter(|(_, value)| value.is_some());
    let count = span.take("gen_ai.memory.record.count");

    let tool = &mut span.facts.tool;
    tool.is_memory = true;
    tool.name.fill(operation);
    tool.arguments
        .fill(new_map(arguments, span.arena).non_empty());
    if is_search {
        tool.result.fill(records);
    } else if count.is_some() {
        tool.result.fill(new_map([("count", count)], span.arena));
    }
}
