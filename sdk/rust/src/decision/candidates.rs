//! A decision's candidates on the wire.

use serde_json::{Map, Value, json};
use untaken_vocabulary::attribute::DECISION_CANDIDATES;

use crate::span::Span;
use crate::value::masked;
use crate::{Candidate, Rejection};

/// The server's default limit.
const MAX_CANDIDATES: usize = 10_000;

#[derive(Clone, Debug)]
pub(super) struct Ranked {
    pub(super) candidate: Candidate,
    pub(super) is_selected: bool,
    pub(super) rejection: Option<Rejection>,
}

pub(super) fn whole(ranked: &[Ranked]) -> Vec<Value> {
    let mut spare = MAX_CANDIDATES.saturating_sub(ranked.iter().filter(|it| it.is_selected).count());
    let mut has_room = || spare.checked_sub(1).map(|left| spare = left).is_some();
    let kept = ranked.iter().zip(1..).filter(|(it, _)| it.is_selected || has_room()).take(MAX_CANDIDATES);
    kept.map(|(ranked, rank)| object(ranked, rank).into()).collect()
}

fn object(Ranked { candidate, is_selected, rejection }: &Ranked, rank: u32) -> Map<String, Value> {
    let mut object = candidate.fields().clone();
    object.insert("name".into(), candidate.name().into());
    object.insert("rank".into(), rank.into());
    object.insert("selected".into(), (*is_selected).into());
    object.remove("reason");
    object.remove("constraint");
    if let Some(Rejection { reason, constraint }) = rejection {
        object.insert("reason".into(), json!(reason));
        object.extend(constraint.as_ref().map(|fired| ("constraint".into(), json!(fired))));
    }
    object
}

pub(super) fn record(ranked: &[Ranked], span: &mut Span) {
    let mut candidates = whole(ranked);
    if candidates.len() < ranked.len() {
        span.mark_cut(DECISION_CANDIDATES);
    }
    if candidates.iter_mut().any(|candidate| !private_values(candidate).is_empty()) {
        span.confide_json(DECISION_CANDIDATES, &candidates);
        candidates.iter_mut().flat_map(private_values).for_each(|value| *value = masked(value, false));
    }
    span.set(DECISION_CANDIDATES, Some(Value::from(candidates).to_string()));
}

/// The values of a candidate that may be anyone's data.
fn private_values(candidate: &mut Value) -> Vec<&mut Value> {
    let values = candidate.as_object_mut().into_iter().flatten().filter_map(|(key, value)| match key.as_str() {
        "name" | "reason" => None,
        "constraint" if value["field"] == "name" => None,
        "constraint" => value.get_mut("actual"),
        _ => Some(value),
    });
    values.filter(|value| value.is_string() || value.is_array() || value.is_object()).collect()
}
