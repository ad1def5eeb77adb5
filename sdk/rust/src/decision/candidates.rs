//! A decision's candidates on the wire.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;
use untaken_vocabulary::attribute::DECISION_CANDIDATES;

use crate::span::Span;
use crate::value::{masked, to_value};
use crate::{Candidate, Rejection};

/// The server's default limit.
const MAX_CANDIDATES: usize = 10_000;

#[derive(Clone, Debug)]
pub(super) struct Ranked {
    pub(super) candidate: Candidate,
    pub(super) is_selected: bool,
    pub(super) rejection: Option<Rejection>,
}

/// A candidate after its rank. It is written straight to text, since building a map costs more than the rest of a decision.
struct Wire<'r>(u32, &'r Ranked);

impl Serialize for Wire<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (
            Self(
                rank,
                Ranked {
                    candidate,
                    is_selected,
                    rejection,
                },
            ),
            mut object,
        ) = (self, serializer.serialize_map(None)?);
        object.serialize_entry("name", candidate.name())?;
        self.fields()
            .try_for_each(|(key, value)| object.serialize_entry(key, value))?;
        object.serialize_entry("rank", rank)?;
        object.serialize_entry("selected", is_selected)?;
        if let Some(Rejection { reason, constraint }) = rejection {
            object.serialize_entry("reason", reason)?;
            constraint
                .iter()
                .try_for_each(|fired| object.serialize_entry("constraint", fired))?;
        }
        object.end()
    }
}

impl Wire<'_> {
    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.1.candidate.fields().iter().filter(|(key, _)| {
            !matches!(
                key.as_str(),
                "name" | "rank" | "selected" | "reason" | "constraint"
            )
        })
    }

    fn has_private_values(&self) -> bool {
        let fired = self
            .1
            .rejection
            .iter()
            .flat_map(|it| &it.constraint)
            .filter(|fired| fired.field != "name");
        self.fields()
            .map(|(_, value)| value)
            .chain(fired.map(|fired| &fired.actual))
            .any(is_private)
    }
}

fn kept(ranked: &[Ranked]) -> Vec<Wire<'_>> {
    let mut spare =
        MAX_CANDIDATES.saturating_sub(ranked.iter().filter(|it| it.is_selected).count());
    let mut has_room = || spare.checked_sub(1).map(|left| spare = left).is_some();
    let kept = (1..)
        .zip(ranked)
        .filter(|(_, it)| it.is_selected || has_room())
        .take(MAX_CANDIDATES);
    kept.map(|(rank, ranked)| Wire(rank, ranked)).collect()
}

pub(super) fn whole(ranked: &[Ranked]) -> Vec<Value> {
    kept(ranked).iter().map(to_value).collect()
}

pub(super) fn record(ranked: &[Ranked], span: &mut Span) {
    let kept = kept(ranked);
    if kept.len() < ranked.len() {
        span.mark_cut(DECISION_CANDIDATES);
    }
    let text = if kept.iter().any(Wire::has_private_values) {
        span.confide_json(DECISION_CANDIDATES, &kept);
        let mut candidates = whole(ranked);
        candidates
            .iter_mut()
            .flat_map(private_values)
            .for_each(|value| *value = masked(value, false));
        serde_json::to_string(&candidates)
    } else {
        serde_json::to_string(&kept)
    };
    span.set(DECISION_CANDIDATES, text.ok());
}

fn is_private(value: &Value) -> bool {
    value.is_string() || value.is_array() || value.is_object()
}

/// The values of a candidate that may be anyone's data.
fn private_values(candidate: &mut Value) -> Vec<&mut Value> {
    let values =
        candidate
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter_map(|(key, value)| match key.as_str() {
                "name" | "reason" => None,
                "constraint" if value["field"] == "name" => None,
                "constraint" => value.get_mut("actual"),
                _ => Some(value),
            });
    values.filter(|value| is_private(value)).collect()
}
