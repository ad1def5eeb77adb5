//! Builds the `gaps` table, which says what is missing from the record of a run.
//!
//! The other modules record gaps as they build their own tables. This one adds the gaps in the
//! spans themselves: lost records, missing parents, and content that the sender hid or cut.

use untaken_dialects::{ContentSide, SpanFacts, conventions};
use untaken_model::{Gap, GapKind, Role, Run};
use untaken_vocabulary::attribute;

use super::RunBuilder;
use super::attributes::as_list;

impl<'a> RunBuilder<'_, 'a> {
    /// `losses` describes the records of this run that were refused or lost before assembly.
    pub(super) fn finish_with_gaps(mut self, losses: &[Gap]) -> Run {
        for loss in losses {
            self.gaps.add(Gap {
                span_id: None,
                ..loss.clone()
            });
            // The records that never arrived may have been an agent's.
            self.run.overview.is_agent = true;
        }
        self.add_gap_for_unseen_model_output();
        self.add_gap_for_merged_model_calls();
        self.add_gaps_for_unread_spans();
        self.add_gaps_in_tree();
        for span in &self.shape.spans {
            self.add_gaps_in_delivery(span);
            self.add_gaps_reported_by_sdk(span);
            self.add_gaps_in_content(span);
        }
        self.run.gaps = self.gaps.into_rows();
        self.run
    }

    /// In a run with no tool spans, only the models' output shows which tools were called. So it is
    /// a gap if a model may have called a tool and its output was not captured.
    fn add_gap_for_unseen_model_output(&mut self) {
        let shape = self.shape;
        let tools_have_spans = shape
            .spans
            .iter()
            .filter(|span| !span.tool.is_memory)
            .any(|span| span.role == Role::Tool || span.untaken_attributes.has(attribute::KIND));
        if tools_have_spans {
            return;
        }

        let has_agent_span = shape.has_span_with_role(Role::Agent);
        for turn in &shape.turns {
            let span = &shape.spans[turn.span_index];
            if turn.model.output_parts.is_some() || span.failure.has_failed {
                continue;
            }
            let finish_reason = conventions::finish_reason(span.unknown_attributes);
            let may_have_called_tool = if finish_reason.is_text() {
                conventions::is_tool_call_finish_reason(finish_reason)
            } else {
                // A framework that makes agent spans would normally have made a span for a tool.
                !has_agent_span || span.is_redacted_or_truncated(ContentSide::Output)
            };
            if may_have_called_tool {
                self.gaps.add_to_run(GapKind::OutputNotSeen, 1);
            }
        }
    }

    fn add_gap_for_merged_model_calls(&mut self) {
        let turns = self.shape.turns.iter();
        let loop_count = turns.filter(|turn| turn.model.covers_loop).count();
        self.gaps.add_to_run(GapKind::ModelCallsMerged, loop_count);
    }

    fn add_gaps_in_tree(&mut self) {
        let shape = self.shape;
        for &span_id in &shape.skewed_spans {
            self.gaps.mark_span(GapKind::ClockSkew, span_id, None);
        }
        for span in &shape.spans {
            if let Some(parent_id) = span.parent
                && shape.tree.index_of(parent_id).is_none()
                && !self.is_invocation
            {
                self.gaps.mark_span(GapKind::ParentMissing, parent_id, None);
            }
        }
        for &span_index in &shape.tree.cut_from_cycles {
            let span_id = shape.spans[span_index].id;
            self.gaps.mark_span(GapKind::ParentCycle, span_id, None);
        }
    }

    /// Records the parts of a span that did not arrive, or that arrived in conflicting copies.
    fn add_gaps_in_delivery(&mut self, span: &SpanFacts<'_>) {
        let counted_gap = |kind, count: u32| Gap {
            kind,
            span_id: Some(span.id),
            count: count.into(),
            detail: None,
        };
        self.gaps
            .add(counted_gap(GapKind::CutBySender, span.dropped_by_sender));
        self.gaps
            .add(counted_gap(GapKind::DifferingCopies, span.differing_copies));
        if span.lacks_payload {
            self.gaps.add_to_run(GapKind::PayloadMissing, 1);
        }
        if span.lacks_steps {
            self.gaps.add_to_run(GapKind::StepsMissing, 1);
        }
        if span.has_only_logs {
            self.gaps.mark_span(GapKind::SpanMissing, span.id, None);
        }
    }

    /// An SDK reports how many records it had to drop, and which attributes it had to cut.
    fn add_gaps_reported_by_sdk(&mut self, span: &SpanFacts<'a>) {
        if span.untaken_attributes.is_null() {
            return;
        }
        if let Some(dropped) = span.untaken_attributes.get(attribute::DROPPED).integer() {
            // The upper limit keeps the sum over all spans from overflowing.
            let dropped = dropped.clamp(0, u32::MAX.into());
            self.gaps
                .add_to_run(GapKind::DroppedBySdk, dropped as usize);
        }
        for &attribute_name in as_list(
            span.untaken_attributes.get(attribute::CUT),
            self.shape.arena,
        ) {
            let detail = self.summariser.name(attribute_name);
            self.gaps.mark_span(GapKind::CutBySdk, span.id, detail);
        }
    }

    fn add_gaps_in_content(&mut self, span: &SpanFacts<'_>) {
        // A gate cannot tell whether such a span is the call that one of its rules is about.
        if calls_unidentified_tool(span) {
            let detail = "which tool it called".into();
            self.gaps
                .mark_span(GapKind::Unreadable, span.id, Some(detail));
        }

        // The content of a span that has no role is not used, so nothing is lost if it is withheld.
        if span.role == Role::Other {
            return;
        }
        for part in &span.redacted_sides {
            self.gaps
                .mark_span(GapKind::Hidden, span.id, Some(part.as_str().into()));
        }
        // If an SDK made the cut, it has already been recorded as `CutBySdk`.
        if !span.untaken_attributes.has(attribute::CUT) {
            for part in &span.truncated_sides {
                self.gaps
                    .mark_span(GapKind::ValueCut, span.id, Some(part.as_str().into()));
            }
        }
    }
}

/// Whether a span is or may be a tool call, and cannot be matched with a tool.
fn calls_unidentified_tool(span: &SpanFacts<'_>) -> bool {
    match span.role {
        Role::Tool => {
            span.tool.is_unidentified
                || conventions::contains_redaction_marker(span.tool.name.or(span.name))
        }
        // An SDK's span that names a tool, and is of a kind that this release does not know.
        Role::Other => {
            span.untaken_attributes.has(attribute::KIND)
                && (span.tool.name.is_some() || conventions::has_tool_name(span.unknown_attributes))
        }
        _ => false,
    }
}
