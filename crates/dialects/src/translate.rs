//! Turns a run's records into one [`SpanFacts`] for each span.
//!
//! Each span goes through three stages. First the fields that OTLP itself defines are copied. Then
//! the dialects read the attributes and events. Finally the messages, tool definitions and tool
//! results that the dialects found are parsed.

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use untaken_codec::proto::Span;
use untaken_codec::{DecodedLog, DecodedOrigin, DecodedSpan, Records};
use untaken_model::{Role, SpanId};
use untaken_privacy::Raw;
use untaken_vocabulary::{attribute, payload};

use crate::attributes::Attributes;
use crate::coding::CodingRecords;
use crate::dialect::Dialects;
use crate::documents::{DocumentStep, DocumentStepKind, read_documents, read_recorded_documents};
use crate::event::Event;
use crate::facts::{ContentSide, MessagePart, SpanFacts, ToolDefinition};
use crate::history::History;
use crate::messages::{Speaker, read_parts};
use crate::raw_values::{convert_attributes, lossy_text};
use crate::span_reader::SpanReader;
use crate::token_totals;
use crate::tool_definitions::read_tool_definitions;
use crate::tool_values::unwrap_result;
use crate::unread;

/// Returns the facts of each span of a run, in order of start time.
pub fn translate<'a>(
    records: &'a Records,
    dialects: &Dialects,
    arena: &'a Bump,
) -> Vec<SpanFacts<'a>> {
    let origins: Vec<OriginFacts<'a>> = records
        .origins
        .iter()
        .map(|origin| OriginFacts::new(origin, arena))
        .collect();
    let mut translator = Translator::new(dialects, arena);

    let mut spans = Vec::with_capacity(records.spans.len());
    let coding = CodingRecords::find(records, |name| dialects.is_on(name));
    for record in &records.spans {
        if let Some(coding) = &coding
            && coding.has_span(record.origin_index, &record.span)
        {
            continue;
        }
        let origin = &origins[record.origin_index];
        let logs = logs_of_span(&records.logs, record.id);
        spans.push(translator.translate_span(record, origin, logs));
    }
    if let Some(coding) = &coding {
        spans.extend(coding.translate(arena));
    }
    if !records.logs.is_empty() || coding.is_some() {
        for logs in logs_of_missing_spans(records) {
            if let Some(coding) = &coding
                && logs
                    .iter()
                    .all(|record| coding.has_log(record.origin_index))
            {
                continue;
            }
            if let Some(facts) = translator.translate_missing_span(logs) {
                spans.push(facts);
            }
        }
        spans.sort_by_key(|facts| facts.start);
    }
    dialects.read_across_spans(&mut spans, arena);
    token_totals::include_all_parts(&mut spans);
    spans
}

/// A resource and a scope, converted once for all the spans that share them.
struct OriginFacts<'a> {
    resource_attributes: Raw<'a>,
    scope_name: &'a str,
}

impl<'a> OriginFacts<'a> {
    fn new(origin: &'a DecodedOrigin, arena: &'a Bump) -> Self {
        Self {
            resource_attributes: convert_attributes(&origin.resource.attributes, arena).into(),
            scope_name: lossy_text(&origin.scope.name, arena),
        }
    }
}

/// Finds a span's log records by binary search. `logs` must be sorted by span id.
fn logs_of_span(logs: &[DecodedLog], span_id: SpanId) -> &[DecodedLog] {
    let start =
        logs.partition_point(|record| SpanId::from_bytes(&record.log.span_id) < Some(span_id));
    let count = logs[start..].partition_point(|record| record.log.span_id == span_id.0[..]);
    &logs[start..start + count]
}

/// Returns the log records whose spans have not arrived, as one slice for each span. The slices are
/// in order of time.
fn logs_of_missing_spans(records: &Records) -> Vec<&[DecodedLog]> {
    let arrived_ids: HashSet<SpanId> = records.spans.iter().map(|record| record.id).collect();
    let logs_by_span = records
        .logs
        .chunk_by(|left, right| left.log.span_id == right.log.span_id);
    let mut groups = Vec::new();
    for logs in logs_by_span {
        let span_id = SpanId::from_bytes(&logs[0].log.span_id);
        let has_arrived = span_id.is_some_and(|id| arrived_ids.contains(&id));
        if !has_arrived {
            groups.push(logs);
        }
    }
    groups.sort_by_key(|logs| (logs[0].log.time, logs[0].log.observed_time));
    groups
}

/// Counts the attributes and events that the sender dropped from a span and its log records.
fn count_dropped(span: &Span, logs: &[DecodedLog]) -> u32 {
    let mut count = span.dropped_attributes.saturating_add(span.dropped_events);
    for event in &span.events {
        count = count.saturating_add(event.dropped_attributes);
    }
    for record in logs {
        count = count.saturating_add(record.log.dropped_attributes);
    }
    count
}

/// Holds what is remembered from one span of a run to the next.
struct Translator<'d, 'a> {
    dialects: &'d Dialects,
    arena: &'a Bump,
    history: History<'a>,
    /// Every model call repeats the same tool definitions, so each distinct list is parsed once.
    parsed_definitions: HashMap<Raw<'a>, &'a [ToolDefinition<'a>]>,
}

impl<'d, 'a> Translator<'d, 'a> {
    fn new(dialects: &'d Dialects, arena: &'a Bump) -> Self {
        Self {
            dialects,
            arena,
            history: History::default(),
            parsed_definitions: HashMap::default(),
        }
    }

    fn translate_span(
        &mut self,
        record: &'a DecodedSpan,
        origin: &OriginFacts<'a>,
        logs: &'a [DecodedLog],
    ) -> SpanFacts<'a> {
        let arena = self.arena;
        let span = &record.span;
        let resource = origin.resource_attributes;
        let mut facts = SpanFacts {
            id: record.id,
            parent: SpanId::from_bytes(&span.parent_span_id),
            start: span.start,
            end: span.end.max(span.start),
            name: lossy_text(&span.name, arena).into(),
            scope: origin.scope_name.into(),
            service: resource.get("service.name"),
            release: resource.get("service.version"),
            assigned_workflow: resource.get(attribute::WORKFLOW),
            dropped_by_sender: count_dropped(span, logs),
            has_remote_parent: record.has_remote_parent,
            differing_copies: record.differing_copies,
            ..SpanFacts::default()
        };
        if let Some(status) = span.error_status() {
            facts.failure.has_error_status = true;
            facts.failure.has_failed = true;
            facts.failure.text = Raw::from(lossy_text(&status.message, arena)).non_empty();
        }

        let span_events = span
            .events
            .iter()
            .map(|event| Event::from_span_event(event, arena));
        let log_events = logs
            .iter()
            .map(|record| Event::from_log(&record.log, arena));
        let events = span_events.chain(log_events).collect();
        let attributes = Attributes::new(&span.attributes, arena);
        let mut facts = self.read_span(SpanReader::new(facts, attributes, events, arena));

        // A process that serves a single conversation may name it once, on its resource.
        facts.session.fill(resource.get("session.id"));
        facts.user.fill(resource.get("user.id"));
        facts
    }

    /// Reads the log records of a span that has not arrived. Returns `None` unless they describe
    /// something that matters by itself, such as a model call or a policy's verdict.
    fn translate_missing_span(&mut self, logs: &'a [DecodedLog]) -> Option<SpanFacts<'a>> {
        let arena = self.arena;
        let events: Vec<Event<'a>> = logs
            .iter()
            .map(|record| Event::from_log(&record.log, arena))
            .collect();
        let start = events.first()?.time;
        let end = events.last()?.time;
        let facts = SpanFacts {
            id: SpanId::from_bytes(&logs.first()?.log.span_id).unwrap_or_default(),
            has_only_logs: true,
            start,
            end: end.max(start),
            ..SpanFacts::default()
        };
        let facts = self.read_span(SpanReader::new(facts, Attributes::default(), events, arena));
        if facts.role == Role::Other && facts.verdicts.is_empty() && facts.unread_work.is_none() {
            return None;
        }
        Some(facts)
    }

    /// Runs the dialects, and then parses the content that matters for the span's role.
    fn read_span(&mut self, mut span: SpanReader<'a>) -> SpanFacts<'a> {
        self.dialects.read_span(&mut span);
        if span.role.is_none() && describes_model_call(&span) {
            span.role = Some(Role::Model);
        }
        // An SDK's payload is read once its span arrives.
        let awaits_its_span = span.facts.has_only_logs && span.facts.payload_attributes.is_some();
        if span.role.is_none() && !awaits_its_span {
            span.facts.unread_work = unread::judge(&span);
        }

        let mut facts = span.facts;
        facts.role = span.role.unwrap_or_default();
        facts.unknown_attributes = span.attributes.into_map(self.arena);
        match facts.role {
            Role::Agent => {
                facts.model.output = span.output_messages;
                self.parse_model_input(&mut facts, span.input_messages, span.tool_definitions);
            }
            Role::Model => {
                self.parse_model_input(&mut facts, span.input_messages, span.tool_definitions);
                if is_truncated_message_list(span.input_messages, self.arena) {
                    facts.truncated_sides.push(ContentSide::Input);
                }
                self.parse_model_output(&mut facts, span.output_messages);
            }
            Role::Tool | Role::Approval => self.parse_tool_values(&mut facts),
            Role::Observation => {
                self.parse_tool_values(&mut facts);
                self.parse_documents(&mut facts);
            }
            Role::Decision | Role::Upstream | Role::Loss | Role::Other => {}
        }
        facts
    }

    fn parse_model_input(
        &mut self,
        facts: &mut SpanFacts<'a>,
        messages: Raw<'a>,
        tool_definitions: Raw<'a>,
    ) {
        facts.model.input = messages;
        facts.model.tool_definitions = tool_definitions;
        facts.model.new_input_parts = self.history.add_input(messages, self.arena);
        if tool_definitions.is_some() {
            facts.model.offered_tools = self
                .parsed_definitions
                .entry(tool_definitions)
                .or_insert_with(|| read_tool_definitions(tool_definitions, self.arena));
        }
    }

    fn parse_model_output(&self, facts: &mut SpanFacts<'a>, messages: Raw<'a>) {
        let messages = messages.json(self.arena);
        facts.model.output = messages;
        // Text that does not parse was truncated by the sender's length limit, and is treated as
        // absent.
        if messages.is_some() && !messages.is_text() {
            let mut parts = read_parts(messages, Speaker::Model, self.arena);
            for part in &mut parts {
                if let MessagePart::Result {
                    value, is_error, ..
                } = part
                {
                    let unwrapped = unwrap_result(*value, self.arena);
                    *value = unwrapped.value;
                    *is_error |= unwrapped.is_error;
                }
            }
            facts.model.output_parts = Some(parts);
        }
        if messages.is_cut_json() {
            facts.truncated_sides.push(ContentSide::Output);
        }
    }

    /// An SDK's observation is a retrieval only if it says so. Any other observation is one if its
    /// result is a list of documents.
    fn parse_documents(&self, facts: &mut SpanFacts<'a>) {
        let attributes = facts.untaken_attributes;
        if attributes.has(attribute::KIND) {
            let documents = attributes.get(attribute::RETRIEVAL_DOCUMENTS);
            facts.documents = documents.some().map(|documents| {
                Box::new(DocumentStep {
                    query: attributes.get(payload::QUERY),
                    output: read_recorded_documents(documents, self.arena),
                    top_k: attributes.get(attribute::RETRIEVAL_TOP_K).integer(),
                    ..DocumentStep::default()
                })
            });
            return;
        }
        // An MCP resource is asked for by its name, so nothing was chosen.
        if facts.tool.is_mcp {
            return;
        }
        let step = facts.documents.get_or_insert_default();
        // A reranker's arguments are its documents, and not what was searched for.
        if step.kind == DocumentStepKind::Search {
            step.query.fill(facts.tool.arguments);
        }
        if step.output.is_none() {
            step.output = read_documents(facts.tool.result, self.arena);
        }
    }

    fn parse_tool_values(&mut self, facts: &mut SpanFacts<'a>) {
        facts.sent_result = facts.tool.result;
        let tool = &mut facts.tool;
        let unwrapped = self.history.unwrap_result_cached(tool.result, self.arena);
        tool.result = unwrapped.value.parse_nested_json(self.arena);
        tool.arguments = tool.arguments.parse_nested_json(self.arena);
        facts.failure.has_failed |= unwrapped.is_error;

        if tool.arguments.is_cut_json() {
            facts.truncated_sides.push(ContentSide::Input);
        }
        // A tool may return text that only resembles JSON.
        if tool.result.is_unclosed_json() {
            facts.truncated_sides.push(ContentSide::Output);
        }
    }
}

/// Whether a span names a model and has its messages or tokens, whatever its operation is called.
fn describes_model_call(span: &SpanReader<'_>) -> bool {
    let model = &span.facts.model;
    let has_messages = span.input_messages.or(span.output_messages).is_some();
    // With input tokens alone, the model may have made embeddings or ranked documents.
    let has_tokens = model.usage.output.is_some()
        || (model.usage.input.is_some()
            && !model.name.contains_any_near_start(&["embed", "rerank"]));
    model.name.is_some() && !model.is_embedding && (has_messages || has_tokens)
}

/// Whether `messages` is text that starts like JSON but does not parse. The test for the closing
/// brackets comes before the parse, so a complete history is not parsed. One bracket is not enough,
/// because a sender may end a cut value with a marker such as `[truncated]`.
fn is_truncated_message_list<'a>(messages: Raw<'a>, arena: &'a Bump) -> bool {
    messages.is_cut_json() && !messages.ends_with("}]") && messages.json(arena).is_text()
}
