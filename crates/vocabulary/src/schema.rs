//! Builds the JSON Schema that is published as `schema/wire-v1.json`.

use serde_json::{Map, Value, json};

use crate::SCHEMA_VERSION;
use crate::attribute::{self, AttributeDefinition, ValueType};
use crate::closed_set::ClosedSet;
use crate::sets::{
    ApprovalStatus, Author, DecisionKind, Effect, ErrorClass, Picker, PolicyMode, PolicyOutcome,
    RejectionReason, SpanKind, Status,
};

/// Returns the JSON Schema of one span's attributes, taken as an object from names to values.
pub fn json_schema() -> Value {
    let properties: Map<String, Value> = attribute::DEFINITIONS
        .iter()
        .map(|definition| (definition.name.into(), attribute_schema(definition)))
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
        "$defs": named_types(),
    })
}

fn attribute_schema(definition: &AttributeDefinition) -> Value {
    let mut schema = match definition.value_type {
        ValueType::Text => json!({ "type": "string" }),
        ValueType::Integer => json!({ "type": "integer" }),
        ValueType::Number => json!({ "type": "number" }),
        ValueType::TextList => json!({ "type": "array", "items": { "type": "string" } }),
        ValueType::Defined(name) => reference(name),
    };
    schema["description"] = definition.description.into();
    if !definition.span_kinds.is_empty() {
        schema["x-kinds"] = json!(definition.span_kinds);
    }
    schema
}

/// Returns the types that [`reference`] can name.
fn named_types() -> Value {
    json!({
        "version": { "const": SCHEMA_VERSION },
        "kind": enum_schema::<SpanKind>(),
        "decision_kind": enum_schema::<DecisionKind>(),
        "picker": enum_schema::<Picker>(),
        "author": enum_schema::<Author>(),
        "policy_mode": enum_schema::<PolicyMode>(),
        "status": enum_schema::<Status>(),
        "effect": enum_schema::<Effect>(),
        "policy_outcome": enum_schema::<PolicyOutcome>(),
        "approval_status": enum_schema::<ApprovalStatus>(),
        "error_class": enum_schema::<ErrorClass>(),
        "rejection_reason": enum_schema::<RejectionReason>(),
        "plan_position": {
            "type": "string",
            "pattern": "^([1-9][0-9]*/[1-9][0-9]*|unplanned)$",
        },
        "span_id": { "type": "string", "pattern": "^[0-9a-fA-F]{16}$" },
        "span_ids": { "type": "array", "items": reference("span_id") },
        "candidates": array_or_json_text("candidate"),
        "checks": array_or_json_text("check"),
        "documents": array_or_json_text("document"),
        "document": document_schema(),
        "check": {
            "$ref": "#/$defs/constraint",
            "properties": { "outcome": reference("policy_outcome") },
        },
        "candidate": candidate_schema(),
        "constraint": constraint_schema(),
    })
}

fn candidate_schema() -> Value {
    json!({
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
    })
}

fn document_schema() -> Value {
    json!({
        "description": "`id`, `source` and `text` are raw values, which belong in the payload.",
        "type": "object",
        "properties": {
            "id": { "type": ["string", "number"] },
            "source": { "type": "string" },
            "text": { "type": "string" },
            "score": { "type": "number" },
            "rerank_score": { "type": "number" },
            "rerank_rank": { "type": "integer", "minimum": 1 },
            "kept": { "type": "boolean" },
            "reason": reference("rejection_reason"),
        },
    })
}

fn constraint_schema() -> Value {
    json!({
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
    })
}

/// Describes a value that is either an array, or a string that holds the array as JSON.
fn array_or_json_text(item_type: &str) -> Value {
    json!({
        "type": ["string", "array"],
        "items": reference(item_type),
        "contentMediaType": "application/json",
        "contentSchema": { "type": "array", "items": reference(item_type) },
    })
}

fn reference(type_name: &str) -> Value {
    json!({ "$ref": format!("#/$defs/{type_name}") })
}

/// Lists the values that a sender may use. That leaves out `other`, which is only what the server
/// stores for a value outside the set.
fn enum_schema<T: ClosedSet>() -> Value {
    let names: Vec<_> = T::NAMES.iter().filter(|&&name| name != "other").collect();
    json!({ "enum": names })
}
