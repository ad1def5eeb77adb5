//! Reads the parameters of a request to a model, and gives them the names and the forms that they
//! have in OpenAI's Chat Completions.
//!
//! Only the parameters that are listed here are read. A request may also hold keys, headers and
//! hosted MCP servers, which must not be passed on.

use bumpalo::Bump;
use serde_json::{Map, Value, json};
use untaken_privacy::{Raw, Revealer};

use crate::facts::{ModelCall, SpanFacts};
use crate::tool_values::unwrap_arguments;

/// The prefixes of the attributes that each hold one parameter.
const ATTRIBUTE_PREFIXES: &[&str] = &[
    "gen_ai.request.",
    "gen_ai.openai.request.",
    "openai.request.",
    "llm.request.",
    "llm.",
    "ai.settings.",
    "ai.prompt.",
    "langsmith.metadata.ls_",
];

/// The keys under which a request nests more of its parameters.
#[rustfmt::skip]
const GROUP_KEYS: &[&str] = &[
    "config", "generationConfig", "generation_config", "inferenceConfig", "model_settings",
    "invocation_params", "model_kwargs", "kwargs",
];

/// A parameter's name in Chat Completions, followed by its other names.
type Names = &'static [&'static str];

const NUMBERS: &[Names] = &[
    &["temperature"],
    &["top_p", "topP"],
    &["frequency_penalty", "frequencyPenalty"],
    &["presence_penalty", "presencePenalty"],
];

#[rustfmt::skip]
const INTEGERS: &[Names] = &[
    &["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"],
    &["top_k", "topK"],
    &["seed"],
];

const STOP: Names = &["stop", "stop_sequences", "stopSequences"];

/// How a request refers to earlier messages that the provider keeps.
pub enum Continuation<'a> {
    /// The id of the response that it follows.
    Response(Raw<'a>),
    /// It is part of a conversation, or it uses a prompt, that is stored with the provider.
    Stored,
}

/// The parameters of the model call that `span` reports. `model` holds the span's model facts.
pub fn read_parameters<'a>(
    span: &SpanFacts<'a>,
    model: &ModelCall<'a>,
    revealer: &Revealer,
    arena: &'a Bump,
) -> Map<String, Value> {
    let sources = Sources::new(span, model, arena);
    let mut parameters = Map::new();
    let mut add = |name: &str, value: Option<Value>| {
        if let Some(value) = value {
            parameters.insert(name.to_owned(), value);
        }
    };
    for names in NUMBERS {
        add(names[0], sources.find(names).float().map(Value::from));
    }
    for names in INTEGERS {
        add(names[0], sources.find(names).integer().map(Value::from));
    }
    add("stop", read_stop(sources.find(STOP).json(arena), revealer));

    let choice = sources.find(&["tool_choice", "toolChoice"]).json(arena);
    add("tool_choice", read_tool_choice(choice, revealer));
    let is_disabled = choice.get("disable_parallel_tool_use").boolean();
    let is_parallel = sources.find(&["parallel_tool_calls"]).boolean();
    let is_parallel = is_parallel.or(is_disabled.map(|is_disabled| !is_disabled));
    add("parallel_tool_calls", is_parallel.map(Value::from));

    let text = sources.find(&["text"]);
    let output_config = sources.find(&["output_config"]);
    let format = sources
        .find(&["response_format"])
        .or(text.get("format"))
        .or(output_config.get("format"));
    add("response_format", read_format(format.json(arena), revealer));

    let effort = sources
        .find(&["reasoning_effort", "reasoning.effort", "reasoning.level"])
        .or(sources.find(&["reasoning"]).get("effort"))
        .or(output_config.get("effort"));
    add("reasoning_effort", read_word(effort, revealer));
    let verbosity = sources.find(&["verbosity"]).or(text.get("verbosity"));
    add("verbosity", read_word(verbosity, revealer));
    let thinking = sources.find(&["thinking"]).json(arena);
    add(
        "thinking",
        thinking.is_map().then(|| revealer.value(thinking)),
    );
    parameters
}

/// Returns `None` if the request holds all of its messages, as far as its parameters show.
pub fn find_continuation<'a>(
    span: &SpanFacts<'a>,
    model: &ModelCall<'a>,
    arena: &'a Bump,
) -> Option<Continuation<'a>> {
    let sources = Sources::new(span, model, arena);
    let response_id = sources.find(&["previous_response_id", "previous_response.id"]);
    if response_id.is_text() {
        return Some(Continuation::Response(response_id));
    }
    let is_stored = sources
        .find(&["conversation", "cached_content", "cachedContent"])
        .is_some()
        || sources.find(&["prompt"]).get("id").is_some();
    is_stored.then_some(Continuation::Stored)
}

/// The maps in which a model call's parameters may be, the most trusted first.
struct Sources<'a> {
    maps: Vec<Raw<'a>>,
}

impl<'a> Sources<'a> {
    fn new(span: &SpanFacts<'a>, model: &ModelCall<'a>, arena: &'a Bump) -> Self {
        let from_sdk = span
            .untaken_attributes
            .get(untaken_vocabulary::payload::PARAMETERS);
        let mut maps = Vec::new();
        for recorded in [from_sdk, model.parameters, model.request] {
            let map = unwrap_arguments(recorded, arena);
            maps.push(map);
            maps.extend(GROUP_KEYS.iter().map(|key| map.get(key)));
        }
        for prefix in ATTRIBUTE_PREFIXES {
            maps.push(span.unknown_attributes.under_prefix(prefix, arena));
        }
        maps.retain(|map| map.is_map());
        Self { maps }
    }

    fn find(&self, names: &[&str]) -> Raw<'a> {
        for map in &self.maps {
            for name in names {
                let value = map.get(name).non_empty();
                if value.is_some() && !is_unset(value) {
                    return value;
                }
            }
        }
        Raw::NULL
    }
}

/// Python's senders write a parameter that was not given as the `repr` of their mark for that.
fn is_unset(value: Raw<'_>) -> bool {
    ["None", "null", "NOT_GIVEN"]
        .iter()
        .any(|mark| value.is(mark))
        || (value.starts_with("<") && value.contains("Omit"))
}

fn read_word(value: Raw<'_>, revealer: &Revealer) -> Option<Value> {
    value.is_text().then(|| revealer.value(value))
}

fn read_stop(stop: Raw<'_>, revealer: &Revealer) -> Option<Value> {
    let sequences = if stop.is_text() {
        &[stop][..]
    } else {
        stop.items()
    };
    let texts: Vec<String> = sequences
        .iter()
        .filter_map(|&item| revealer.text(item))
        .collect();
    (!texts.is_empty()).then(|| texts.into())
}

fn read_tool_choice(choice: Raw<'_>, revealer: &Revealer) -> Option<Value> {
    let name = choice.get("function").or(choice).any(&["name", "toolName"]);
    if let Some(name) = revealer.text(name) {
        return Some(json!({ "type": "function", "function": { "name": name } }));
    }
    let mode = choice.get("mode").or(choice.get("type")).or(choice);
    match mode.among(&["auto", "none", "required", "any"])? {
        "any" => Some("required".into()),
        mode => Some(mode.into()),
    }
}

fn read_format(format: Raw<'_>, revealer: &Revealer) -> Option<Value> {
    let details = format.get("json_schema").or(format);
    let schema = details.get("schema");
    if !schema.is_map() {
        let is_json = format.get("type").or(format).is("json_object");
        return is_json.then(|| json!({ "type": "json_object" }));
    }
    let mut json_schema = json!({
        "name": revealer.text(details.get("name")).unwrap_or_else(|| "response".into()),
        "schema": revealer.schema(schema),
    });
    if let Some(strict) = details.get("strict").boolean() {
        json_schema["strict"] = strict.into();
    }
    Some(json!({ "type": "json_schema", "json_schema": json_schema }))
}
