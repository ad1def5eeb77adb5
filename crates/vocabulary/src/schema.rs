use serde_json::{Map, Value, json};

use crate::attribute::{self, Shape};
use crate::*;

/// The JSON Schema of one span's attributes, taken as an object from names to values.
pub fn json_schema() -> Value {
    let properties: Map<String, Value> = attribute::ALL
        .iter()
        .map(|it| (it.name.into(), property(it)))
        .collect();
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$id": format!("urn:untaken:wire:{SCHEMA_VERSION}"),
        "title": format!("Untaken wire vocabulary, version {SCHEMA_VERSION}"),
        "description": "The attributes of one span, as an object from names to values. \
                        `x-kinds` lists the kinds of span that an attribute belongs on.",
        "type": "object",
        "required": [attribute::SCHEMA, attribute::KIND],
        "properties": properties,
        "$defs": {
            "version": { "const": SCHEMA_VERSION },
            "kind": set::<SpanKind>(),
            "decision_kind": set::<DecisionKind>(),
            "picker": set::<Picker>(),
            "author": set::<Author>(),
            "policy_mode": set::<PolicyMode>(),
            "status": set::<Status>(),
            "effect": set::<Effect>(),
            "policy_outcome": set::<PolicyOutcome>(),
            "approval_status": set::<ApprovalStatus>(),
            "error_class": set::<ErrorClass>(),
            "rejection_reason": set::<RejectionReason>(),
            "plan_position": { "type": "string", "pattern": "^([1-9][0-9]*/[1-9][0-9]*|unplanned)$" },
            "span_id": { "type": "string", "pattern": "^[0-9a-fA-F]{16}$" },
            "span_ids": { "type": "array", "items": reference("span_id") },
            "candidates": json_array("candidate"),
            "checks": json_array("check"),
            "check": { "$ref": "#/$defs/constraint", "properties": { "outcome": reference("policy_outcome") } },
            "candidate": {
                "description": "Any other field is kept, summarised, so that a constraint can name it.",
                "type": "object",
                "required": ["name"],
                "properties": {
                    "name": { "type": "string" },
                    "rank": { "type": "integer", "minimum": 1 },
                    "score": { "type": "number" },
                    "available": { "type": "boolean" },
                    "expected_latency_ms": { "type": "number" },
                    "estimated_cost": { "type": "number" },
                    "selected": { "type": "boolean" },
                    "reason": reference("rejection_reason"),
                    "constraint": reference("constraint"),
                },
            },
            "constraint": {
                "description": "The constraint that fired, with its limit and the candidate's actual value.",
                "type": "object",
                "required": ["name"],
                "properties": {
                    "name": { "type": "string" },
                    "field": { "type": "string" },
                    "max": { "type": ["number", "string"] },
                    "min": { "type": ["number", "string"] },
                    "equals": true,
                    "one_of": { "type": "array" },
                    "none_of": { "type": "array" },
                    "actual": true,
                },
            },
        },
    })
}

fn property(attribute: &attribute::Attribute) -> Value {
    let mut property = match attribute.shape {
        Shape::Text => json!({ "type": "string" }),
        Shape::Integer => json!({ "type": "integer" }),
        Shape::Texts => json!({ "type": "array", "items": { "type": "string" } }),
        Shape::Defined(name) => reference(name),
    };
    property["description"] = attribute.meaning.into();
    if !attribute.on.is_empty() {
        property["x-kinds"] = json!(attribute.on);
    }
    property
}

/// An array, or JSON text that spells one.
fn json_array(item: &str) -> Value {
    json!({
        "type": ["string", "array"],
        "items": reference(item),
        "contentMediaType": "application/json",
        "contentSchema": { "type": "array", "items": reference(item) },
    })
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/$defs/{name}") })
}

/// `other` is what the server makes of a value outside the set; a sender has no use for it.
fn set<T: ClosedSet>() -> Value {
    let values: Vec<_> = T::ALL
        .iter()
        .map(|value| value.as_str())
        .filter(|&text| text != "other")
        .collect();
    json!({ "enum": values })
}
