//! Leaves a gap for each span that looks like the work of a tool or a model, and that no dialect read.
//!
//! Such a span hides nothing if it is only another layer of a call that was read:
//!
//! ```text
//! running tools                 not read, but it wraps a tool call
//! └─ execute_tool get_order     read
//!    └─ rpc tool get_order      not read, but it names the call that it is inside
//! ```

use foldhash::{HashMap, HashSet};
use untaken_dialects::{SpanFacts, UnreadWork};
use untaken_model::{Effect, GapKind, Role, Text};
use untaken_privacy::{Raw, Segment};

use super::RunBuilder;
use crate::effect;
use crate::shape::{Call, Shape};

/// The gap's detail for a span whose instrumentation scope has no name.
const UNNAMED_INSTRUMENTATION: &str = "unnamed instrumentation";

/// With one of these words a value names a field, a topic or an event, as `charge_id` does.
const EVENT_WORDS: &[&str] = &[
    "failed", "id", "method", "question", "received", "request", "service", "type",
];

/// A span with no role, and the name of the irreversible write that it mentions.
struct UntypedWrite<'a> {
    span_index: usize,
    function: Raw<'a>,
}

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn add_gaps_for_unread_spans(&mut self) {
        let shape = self.shape;
        for call in &shape.calls {
            if let Some(span) = shape.call_span(call)
                && !names_its_tool(call, span)
            {
                self.mark_not_understood(span);
            }
        }

        let untyped_writes = self.find_untyped_writes();
        let may_be_call = |span: &SpanFacts<'_>| {
            span.unread_work
                .is_some_and(|work| work != UnreadWork::Unclear)
        };
        if untyped_writes.is_empty() && !shape.spans.iter().any(may_be_call) {
            return;
        }
        let read_calls = ReadCalls::new(shape);
        for (span_index, span) in shape.spans.iter().enumerate() {
            if read_calls.leave_unexplained(span_index) {
                self.mark_not_understood(span);
            }
        }

        let called_tools: HashSet<Raw<'a>> =
            shape.calls.iter().map(|call| call.tool.name).collect();
        for UntypedWrite {
            span_index,
            function,
        } in untyped_writes
        {
            let wraps_call =
                read_calls.wraps_tool[span_index] || read_calls.wraps_model[span_index];
            if !called_tools.contains(&function) && !wraps_call {
                self.mark_not_understood(&shape.spans[span_index]);
            }
        }
    }

    /// Finds the spans with no role that name a function such as `issue_refund`. Tracing libraries
    /// make such a span for a tool unless they are told that it is one.
    fn find_untyped_writes(&self) -> Vec<UntypedWrite<'a>> {
        let mut writes = Vec::new();
        if !shows_an_agent(self.shape) {
            return writes;
        }
        for (span_index, span) in self.shape.spans.iter().enumerate() {
            let node = &self.shape.tree.nodes[span_index];
            if span.role != Role::Other || node.parent.is_none() || node.enclosing_tool.is_some() {
                continue;
            }
            for function in possible_function_names(span) {
                if self.is_name_of_irreversible_write(function) {
                    writes.push(UntypedWrite {
                        span_index,
                        function,
                    });
                }
            }
        }
        writes
    }

    fn is_name_of_irreversible_write(&self, function: Raw<'_>) -> bool {
        // These are a framework's own steps, such as `POST`, `post_process` and `return_values`.
        if function.contains(" ") || function.opens_with_word(&["post", "return"]) {
            return false;
        }
        let name = self.summariser.name(function);
        name.is_some_and(|name| effect::guess_from_name(&name) == Effect::Irreversible)
    }

    fn mark_not_understood(&mut self, span: &SpanFacts<'_>) {
        let instrumentation = self.summariser.name(span.scope.non_empty());
        let detail = instrumentation.unwrap_or(Text::const_new(UNNAMED_INSTRUMENTATION));
        self.gaps
            .mark_span(GapKind::NotUnderstood, span.id, Some(detail));
        self.run.overview.is_agent = true;
    }
}

fn shows_an_agent(shape: &Shape<'_>) -> bool {
    shape.spans.iter().any(|span| {
        span.role != Role::Other
            || matches!(span.unread_work, Some(UnreadWork::Tool | UnreadWork::Model))
    })
}

/// The end of a span's name and, if no dialect recognised the span, the identifiers in its values.
fn possible_function_names<'a>(span: &SpanFacts<'a>) -> Vec<Raw<'a>> {
    let mut names = vec![span.name.after_last('.')];
    if span.unread_work.is_none() {
        return names;
    }
    span.unknown_attributes.leaves(&mut |path, value| {
        // A list of names says what could be called, and not what was.
        let is_in_list = path
            .iter()
            .any(|segment| matches!(segment, Segment::Item(_)));
        if is_in_list {
            return;
        }
        for identifier in value.compound_identifiers() {
            if !identifier.has_any_word(EVENT_WORDS) {
                names.push(identifier);
            }
        }
    });
    names
}

/// A call that has no tool name takes the name of its span. If that is `run tool` or `tool_call`, a
/// rule about the real tool would overlook the call.
fn names_its_tool(call: &Call<'_>, span: &SpanFacts<'_>) -> bool {
    if call.tool.name.is_some() || call.tool.is_handoff || call.sdk_attributes.is_some() {
        return true;
    }
    span.unread_work != Some(UnreadWork::UnnamedTool)
        && !span.name.contains(" ")
        && !span.name.has_any_word(&["tool", "function"])
}

/// The calls that dialects did read, indexed by where and when they happened.
struct ReadCalls<'s, 'a> {
    shape: &'s Shape<'a>,
    /// For each span, whether a tool call is among its descendants.
    wraps_tool: Vec<bool>,
    /// For each span, whether a model call is among its descendants.
    wraps_model: Vec<bool>,
    /// Each list of spans is in order of their start.
    tool_spans_by_name: HashMap<Raw<'a>, Vec<&'s SpanFacts<'a>>>,
    model_spans: Vec<&'s SpanFacts<'a>>,
    shows_an_agent: bool,
}

impl<'s, 'a> ReadCalls<'s, 'a> {
    fn new(shape: &'s Shape<'a>) -> Self {
        let mut tool_spans_by_name: HashMap<_, Vec<_>> = HashMap::default();
        let mut model_spans = Vec::new();
        for span in &shape.spans {
            match span.role {
                Role::Tool => tool_spans_by_name
                    .entry(span.tool.name)
                    .or_default()
                    .push(span),
                Role::Model => model_spans.push(span),
                _ => {}
            }
        }
        Self {
            shape,
            wraps_tool: find_ancestors_of(Role::Tool, shape),
            wraps_model: find_ancestors_of(Role::Model, shape),
            tool_spans_by_name,
            model_spans,
            shows_an_agent: shows_an_agent(shape),
        }
    }

    fn leave_unexplained(&self, span_index: usize) -> bool {
        let span = &self.shape.spans[span_index];
        match span.unread_work {
            None | Some(UnreadWork::Unclear | UnreadWork::UnnamedTool) => false,
            Some(UnreadWork::Model) => {
                !self.wraps_model[span_index] && !overlaps_any(span, &self.model_spans)
            }
            Some(UnreadWork::Tool) => {
                !self.wraps_tool[span_index] && !self.names_concurrent_tool(span)
            }
            Some(UnreadWork::PossibleTool) => self.may_be_unread_tool(span_index),
            // If the run's model calls were read, this span only passes their messages on.
            Some(UnreadWork::PossibleModel { may_be_tool }) => {
                (self.model_spans.is_empty() && !self.wraps_tool[span_index])
                    || (may_be_tool && self.may_be_unread_tool(span_index))
            }
        }
    }

    /// If the run's tools have spans that were read, a span that may be a tool is some other function.
    fn may_be_unread_tool(&self, span_index: usize) -> bool {
        self.shows_an_agent && self.tool_spans_by_name.is_empty() && !self.wraps_model[span_index]
    }

    fn names_concurrent_tool(&self, span: &SpanFacts<'a>) -> bool {
        let ends_of_name = [' ', '.', ':', '/'].map(|separator| span.name.after_last(separator));
        let values = span.unknown_attributes.entries().map(|(_, value)| value);
        values
            .chain(ends_of_name)
            .chain([span.tool.name])
            .filter(|name| name.is_text())
            .filter_map(|name| self.tool_spans_by_name.get(&name))
            .any(|tool_spans| overlaps_any(span, tool_spans))
    }
}

/// For each span, whether one of its descendants has the role.
fn find_ancestors_of(role: Role, shape: &Shape<'_>) -> Vec<bool> {
    let mut is_ancestor = vec![false; shape.spans.len()];
    for &span_index in shape.tree.top_down.iter().rev() {
        if let Some(parent) = shape.tree.nodes[span_index].parent {
            is_ancestor[parent] |= is_ancestor[span_index] || shape.spans[span_index].role == role;
        }
    }
    is_ancestor
}

/// Whether a span overlaps the last of `others` to start before it ends. Two reports of one call
/// start at almost the same time, so earlier ones need not be tried.
fn overlaps_any(span: &SpanFacts<'_>, others: &[&SpanFacts<'_>]) -> bool {
    let started_count = others.partition_point(|other| other.start < span.end);
    others[..started_count]
        .last()
        .is_some_and(|other| span.start < other.end)
}
