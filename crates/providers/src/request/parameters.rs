//! Hands out those parameters of a prompt that have a valid value.
//!
//! An API's writer asks for each parameter by name, so nothing else in a prompt can reach a provider.
//! That keeps out `stream`, `web_search_options`, `mcp_servers` and the like.

use serde_json::{Map, Value};

use super::tools::{Tools, valid_name};

pub(super) const OPENAI_EFFORTS: &[&str] =
    &["none", "minimal", "low", "medium", "high", "xhigh", "max"];
pub(super) const VERBOSITIES: &[&str] = &["low", "medium", "high"];

pub(super) enum ToolChoice {
    /// `auto`, `none` or `required`.
    Mode(&'static str),
    /// The name under which the tool is offered.
    Tool(String),
}

pub(super) enum Format {
    AnyObject,
    /// Its `name`, its `schema` and perhaps `strict`.
    Schema(Map<String, Value>),
}

pub(super) struct Parameters<'p> {
    unused: Map<String, Value>,
    tools: &'p Tools,
}

impl<'p> Parameters<'p> {
    pub(super) fn new(recorded: &Map<String, Value>, tools: &'p Tools) -> Self {
        Self {
            unused: recorded.clone(),
            tools,
        }
    }

    pub(super) fn into_unused_names(self) -> Vec<String> {
        self.unused.into_iter().map(|(name, _)| name).collect()
    }

    /// Returns what `read` makes of a parameter, which counts as used if that is something.
    pub(super) fn take<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&Value) -> Option<T>,
    ) -> Option<T> {
        let value = read(self.unused.get(name)?)?;
        self.unused.shift_remove(name);
        Some(value)
    }

    pub(super) fn number(&mut self, name: &str) -> Option<f64> {
        self.take(name, Value::as_f64)
    }

    pub(super) fn word(&mut self, name: &str, allowed: &[&'static str]) -> Option<&'static str> {
        self.take(name, |value| {
            allowed.iter().copied().find(|word| value == word)
        })
    }

    pub(super) fn max_tokens(&mut self) -> Option<u64> {
        let read = |value: &Value| value.as_u64().filter(|&count| count > 0);
        self.take("max_tokens", read)
            .or_else(|| self.take("max_completion_tokens", read))
    }

    pub(super) fn stop(&mut self, max_count: usize) -> Option<Vec<String>> {
        self.take("stop", |value| {
            let items = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            let texts = items
                .iter()
                .filter_map(Value::as_str)
                .filter(|text| !text.is_empty());
            let sequences: Vec<String> = texts.take(max_count).map(String::from).collect();
            (!sequences.is_empty()).then_some(sequences)
        })
    }

    /// The APIs refuse this, and `tool_choice`, in a request that offers no tools.
    pub(super) fn parallel_tool_calls(&mut self) -> Option<bool> {
        if self.tools.offered.is_empty() {
            return None;
        }
        self.take("parallel_tool_calls", Value::as_bool)
    }

    pub(super) fn tool_choice(&mut self) -> Option<ToolChoice> {
        let tools = self.tools;
        if tools.offered.is_empty() {
            return None;
        }
        if let Some(mode) = self.word("tool_choice", &["auto", "none", "required"]) {
            return Some(ToolChoice::Mode(mode));
        }
        self.take("tool_choice", |choice| {
            let name = choice["function"]["name"]
                .as_str()
                .filter(|name| tools.offers(name))?;
            Some(ToolChoice::Tool(tools.sent_name(name)))
        })
    }

    pub(super) fn format(&mut self) -> Option<Format> {
        self.take("response_format", |format| {
            if format["type"] == "json_object" {
                return Some(Format::AnyObject);
            }
            let recorded = &format["json_schema"];
            let mut details = Map::new();
            let name = recorded["name"].as_str().unwrap_or("response");
            details.insert("name".into(), valid_name(name).into());
            details.insert(
                "schema".into(),
                recorded["schema"].as_object()?.clone().into(),
            );
            if let Some(strict) = recorded["strict"].as_bool() {
                details.insert("strict".into(), strict.into());
            }
            Some(Format::Schema(details))
        })
    }
}

/// Sets a field of an object, if there is a value for it.
pub(super) fn set(object: &mut Value, key: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        object[key] = value.into();
    }
}
