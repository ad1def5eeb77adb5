//! Reads the values of attributes, and records a gap when a value cannot be used as it was sent.

use std::slice;

use bumpalo::Bump;
use compact_str::format_compact;
use untaken_model::{ClosedSet, GapKind, SpanId, Text};
use untaken_privacy::Raw;
use untaken_vocabulary::attribute;

use super::RunBuilder;

/// Reads an attribute that should be an array. A sender may also give the array as JSON text, or
/// give a single value.
pub(super) fn as_list<'a>(value: Raw<'a>, arena: &'a Bump) -> &'a [Raw<'a>] {
    let value = value.json(arena);
    if value.is_list() || value.is_null() {
        value.items()
    } else {
        slice::from_ref(arena.alloc(value))
    }
}

impl<'a> RunBuilder<'_, 'a> {
    /// Reads an attribute whose value is one of a closed set. A value outside the set is recorded
    /// as a gap, and is read as `other`.
    pub(super) fn read_enum<S: ClosedSet>(
        &mut self,
        attributes: Raw<'_>,
        name: &str,
        span_id: SpanId,
    ) -> Option<S> {
        self.parse_enum(attributes.get(name), name, span_id, &mut None)
    }

    /// Parses a value of a closed set. A value outside the set is recorded as a gap, and is read as
    /// `other`. It is also appended to `unknown_values` as `name=value`, for the row's `other`
    /// column.
    pub(super) fn parse_enum<S: ClosedSet>(
        &mut self,
        value: Raw<'_>,
        name: &str,
        span_id: SpanId,
        unknown_values: &mut Option<Text>,
    ) -> Option<S> {
        if value.is_null() {
            return None;
        }
        if let Some(member) = value.member_of() {
            return Some(member);
        }

        let label = self.summariser.label(value).unwrap_or_default();
        let description = format_compact!("{name}={label}");
        match unknown_values {
            Some(earlier) => {
                earlier.push_str("; ");
                earlier.push_str(&description);
            }
            None => *unknown_values = Some(description.clone()),
        }
        self.gaps
            .mark_span(GapKind::UnknownValue, span_id, Some(description));
        S::parse("other")
    }

    /// Reads an attribute that holds a line of prose, such as a rationale. If the line is too long,
    /// it is cut and a gap is recorded.
    pub(super) fn read_line(
        &mut self,
        attributes: Raw<'_>,
        name: &'static str,
        span_id: SpanId,
    ) -> Option<Text> {
        let line = self.summariser.line(attributes.get(name))?;
        if line.was_cut {
            self.gaps
                .mark_span(GapKind::LineCut, span_id, Some(Text::const_new(name)));
        }
        Some(line.text)
    }

    /// Reads the id of another span. If that span has not arrived, a gap is recorded.
    pub(super) fn read_span_reference(&mut self, value: Raw<'_>) -> Option<SpanId> {
        let span_id = value.span_id()?;
        if self.shape.tree.index_of(span_id).is_none() {
            self.gaps.mark_span(GapKind::SpanMissing, span_id, None);
        }
        Some(span_id)
    }

    /// Reads the references to the records that an action or an observation is about.
    pub(super) fn read_entity_refs(&self, attributes: Raw<'a>) -> Vec<Text> {
        as_list(attributes.get(attribute::ENTITY_REFS), self.shape.arena)
            .iter()
            .filter_map(|&reference| self.summariser.entity_ref(reference))
            .collect()
    }
}
