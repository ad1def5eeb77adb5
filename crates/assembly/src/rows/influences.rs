//! Builds the `influences` table, which says which results and messages each call used.
//!
//! A recorded influence comes from an SDK, which lists the spans whose results a step consumed. An
//! inferred influence comes from [`data_flow`], which finds a value of a result in a later
//! argument. For example, if `get_order` returns `{"payment": "pay_77f3"}` and `issue_refund` is
//! then called with that id, there is an influence from the first action to that argument of the
//! second.

use foldhash::{HashMap, HashSet};
use untaken_dialects::SpanFacts;
use untaken_dialects::conventions::CALL_ID_PREFIXES;
use untaken_model::{
    ActionKind, Evidence, GapKind, Influence, Origin, ResultUse, Role, SpanId, Text,
};
use untaken_vocabulary::attribute;

use super::RunBuilder;
use super::attributes::as_list;
use super::result_use::ResultUses;
use crate::data_flow::{self, ArgumentFlow, Source};
use crate::shape::Call;

impl<'a> RunBuilder<'_, 'a> {
    /// Returns what the influences show about the use of each result.
    pub(super) fn add_influences(&mut self) -> ResultUses {
        let shape = self.shape;
        let mut sdk_records_use = false;
        for span in &shape.spans {
            if span.untaken_attributes.has(attribute::CONSUMED) {
                sdk_records_use = true;
                self.add_recorded_influences(span);
            }
        }

        let flows = data_flow::trace(shape, &self.stopped_call_decisions);
        let inferred_count = flows.arguments.iter().map(|flow| flow.sources.len()).sum();
        self.run.influences.reserve(inferred_count);
        for flow in &flows.arguments {
            self.add_inferred_influences(flow);
        }
        self.mark_unsourced_ids(&flows.arguments);
        self.add_stable_digests(&flows.arguments);

        let mut result_uses = ResultUses {
            in_place_of_no_use: HashMap::default(),
            seen_uses: self.seen_uses(&flows.quoted_in_replies),
            last_call_with_unseen_arguments: shape.calls.iter().rposition(has_unseen_arguments),
            sdk_records_use,
        };
        self.set_use_of_documents(&flows.documents_that_lent_values(), &mut result_uses);
        result_uses
    }

    /// Adds an influence from each distinct source that the span says it consumed.
    fn add_recorded_influences(&mut self, span: &SpanFacts<'a>) {
        let shape = self.shape;
        let mut seen_sources = HashSet::default();
        for &reference in as_list(
            span.untaken_attributes.get(attribute::CONSUMED),
            shape.arena,
        ) {
            let Some(mut source_id) = self.read_span_reference(reference) else {
                let detail = attribute::CONSUMED.into();
                self.gaps
                    .mark_span(GapKind::Unreadable, span.id, Some(detail));
                continue;
            };
            let mut origin = Origin::Action;
            if let Some(source_index) = shape.tree.index_of(source_id) {
                if shape.spans[source_index].role == Role::Observation {
                    origin = Origin::Observation;
                }
                // The reference may be to any of the spans that report a call.
                if let Some(call_index) = self.call_reported_by(source_index) {
                    source_id = shape.calls[call_index].id;
                }
            }

            let is_first = seen_sources.is_empty();
            let is_new = seen_sources.insert(source_id);
            if is_new {
                self.run.influences.push(Influence {
                    from_span_id: Some(source_id),
                    source: origin,
                    from_call_id: None,
                    from_name: None,
                    to_span_id: span.id,
                    argument: None,
                    is_first,
                    evidence: Evidence::Recorded,
                    document: None,
                    document_rank: None,
                });
            }
        }
    }

    /// Adds an influence from each source of one argument.
    fn add_inferred_influences(&mut self, flow: &ArgumentFlow<'_>) {
        // An empty path means that the call's arguments are a single value with no name.
        let argument = if flow.path.is_empty() {
            Text::const_new("input")
        } else {
            self.summariser.path(flow.path)
        };
        if flow.is_capped {
            self.gaps.add_to_run(GapKind::SourcesCapped, 1);
        }

        for (index, &source) in flow.sources.iter().enumerate() {
            let mut influence = Influence {
                from_span_id: source.span_id(self.shape),
                source: source.origin(self.shape),
                from_call_id: None,
                from_name: None,
                to_span_id: flow.consumer_id,
                argument: Some(argument.clone()),
                is_first: index == 0,
                evidence: Evidence::Inferred,
                document: None,
                document_rank: None,
            };
            if let Source::Document(source) = source {
                let retrieval = &self.shape.retrievals.all[source.retrieval_index];
                let found = &retrieval.documents[source.document_index];
                influence.document =
                    Some(self.document_name(&found.document, source.document_index));
                influence.document_rank = found.rank;
            }
            // A result from another trace has no span here, so its call is named instead.
            if let Source::External(input_index) = source {
                let input = &self.shape.external_inputs[input_index];
                influence.from_call_id = self.summariser.call_id(input.call_id, CALL_ID_PREFIXES);
                influence.from_name = self.summariser.name(input.tool_name);
            }
            self.run.influences.push(influence);
        }
    }

    /// How the result of each span was used. Use by a later step outranks being quoted in a reply.
    fn seen_uses(&self, quoted_in_replies: &[Source]) -> HashMap<SpanId, ResultUse> {
        let mut uses = HashMap::default();
        for source in quoted_in_replies {
            if let Some(span_id) = source.span_id(self.shape) {
                uses.insert(span_id, ResultUse::InReply);
            }
        }
        for influence in &self.run.influences {
            if let Some(span_id) = influence.from_span_id {
                uses.insert(span_id, ResultUse::Used);
            }
        }
        uses
    }
}

/// Whether a tool may have been given values that cannot be traced.
fn has_unseen_arguments(call: &Call<'_>) -> bool {
    let arguments = call.tool.arguments;
    call.kind == ActionKind::Tool
        && (arguments.is_null() || call.tool.is_summarised || arguments.is_unclosed_json())
}
