//! Writes a decision's candidates as JSON: redacted for the span, and complete for the payload.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;
use untaken_vocabulary::Candidate;
use untaken_vocabulary::attribute::DECISION_CANDIDATES;
use untaken_vocabulary::policy::Rejection;

use crate::redact::redact;
use crate::serialize::to_json_value;
use crate::span::SpanRecorder;

/// The most candidates that are recorded for one decision. This is the server's default limit.
const MAX_CANDIDATES: usize = 10_000;

/// A candidate and what became of it. A list of these is ordered from best to worst.
#[derive(Clone, Debug)]
pub(super) struct RankedCandidate {
    pub(super) candidate: Candidate,
    pub(super) is_selected: bool,
    pub(super) rejection: Option<Rejection>,
}

/// Sets the candidates on a decision's span. If any of their values has to be redacted there, the
/// payload gets an unredacted copy.
pub(super) fn record_candidates(candidates: &[RankedCandidate], span: &mut SpanRecorder) {
    let wire_candidates = to_wire_candidates(candidates);
    if wire_candidates.len() < candidates.len() {
        span.mark_cut(DECISION_CANDIDATES);
    }
    let span_json = if wire_candidates.iter().any(WireCandidate::needs_redaction) {
        span.set_payload_json(DECISION_CANDIDATES, &wire_candidates);
        let redacted: Vec<Value> = wire_candidates
            .iter()
            .map(WireCandidate::to_redacted_json)
            .collect();
        serde_json::to_string(&redacted)
    } else {
        serde_json::to_string(&wire_candidates)
    };
    if let Ok(text) = span_json {
        span.set(DECISION_CANDIDATES, text);
    }
}

/// Returns the candidates as they are recorded in the payload, with nothing redacted.
pub(super) fn candidates_to_json(candidates: &[RankedCandidate]) -> Vec<Value> {
    to_wire_candidates(candidates)
        .iter()
        .map(to_json_value)
        .collect()
}

/// Numbers the candidates and keeps at most [`MAX_CANDIDATES`]. The worst of the unselected
/// candidates are left out first.
fn to_wire_candidates(candidates: &[RankedCandidate]) -> Vec<WireCandidate<'_>> {
    let selected_count = candidates
        .iter()
        .filter(|ranked| ranked.is_selected)
        .count();
    let mut unselected_budget = MAX_CANDIDATES.saturating_sub(selected_count);
    let mut wire_candidates = Vec::new();
    for (index, ranked) in candidates.iter().enumerate() {
        if wire_candidates.len() == MAX_CANDIDATES {
            break;
        }
        if !ranked.is_selected {
            if unselected_budget == 0 {
                continue;
            }
            unselected_budget -= 1;
        }
        wire_candidates.push(WireCandidate {
            rank: index + 1,
            ranked,
        });
    }
    wire_candidates
}

/// A candidate in the form that is sent to the server.
///
/// It is serialised straight to text where possible, because building a JSON map for each candidate
/// would cost more than all the rest of a decision.
struct WireCandidate<'a> {
    rank: usize,
    ranked: &'a RankedCandidate,
}

impl Serialize for WireCandidate<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("name", self.ranked.candidate.name())?;
        for (key, value) in self.app_fields() {
            object.serialize_entry(key, value)?;
        }
        object.serialize_entry("rank", &self.rank)?;
        object.serialize_entry("selected", &self.ranked.is_selected)?;
        if let Some(rejection) = &self.ranked.rejection {
            object.serialize_entry("reason", &rejection.reason)?;
            if let Some(constraint) = &rejection.constraint {
                object.serialize_entry("constraint", constraint)?;
            }
        }
        object.end()
    }
}

impl WireCandidate<'_> {
    /// Returns the fields that the app set, except those whose keys the SDK writes itself.
    fn app_fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        let fields = self.ranked.candidate.fields();
        fields.iter().filter(|(key, _)| !is_reserved_key(key))
    }

    /// Returns the value that a constraint found in this candidate, if that has to be redacted. A
    /// candidate's name is never redacted, so neither is the value of a constraint on the name.
    fn private_constraint_value(&self) -> Option<&Value> {
        let constraint = self.ranked.rejection.as_ref()?.constraint.as_ref()?;
        let is_private = constraint.field != "name" && may_be_private(&constraint.actual);
        is_private.then_some(&constraint.actual)
    }

    fn needs_redaction(&self) -> bool {
        self.app_fields().any(|(_, value)| may_be_private(value))
            || self.private_constraint_value().is_some()
    }

    fn to_redacted_json(&self) -> Value {
        let mut json = to_json_value(self);
        for (key, value) in self.app_fields() {
            if may_be_private(value) {
                json[key] = redact(value);
            }
        }
        if let Some(actual) = self.private_constraint_value() {
            json["constraint"]["actual"] = redact(actual);
        }
        json
    }
}

fn is_reserved_key(key: &str) -> bool {
    matches!(key, "name" | "rank" | "selected" | "reason" | "constraint")
}

/// Text, lists and objects may hold someone's data. Other values are left as they are.
fn may_be_private(value: &Value) -> bool {
    value.is_string() || value.is_array() || value.is_object()
}
