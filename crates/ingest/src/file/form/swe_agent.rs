//! The `.traj` files of SWE-agent.
//!
//! `trajectory` lists what was run. `history` is what the model was shown, which may include
//! demonstrations and lack steps, so it gives only the prompts and the names of the tools.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value as Json, json};
use untaken_dialects::genai_names;

use super::fields::{decoded, elements, first_of, text_of};
use super::trajectory::{ToolCall, Trajectory};
use super::{Form, FormError};
use crate::file::sink::Sink;
use crate::otlp::json_fields::LazyObject;

/// The file has no exit codes. These are the stock phrases for an action that did not take effect.
const FAILURE_PHRASES: [&str; 5] = [
    "Your proposed edit has introduced new syntax error",
    "Your edit was not applied",
    "No replacement was performed",
    "contained syntax errors and was NOT executed",
    "is not supported by this environment",
];

pub(super) struct SweAgentTrajectories;

impl Form for SweAgentTrajectories {
    fn name(&self) -> &'static str {
        "a SWE-agent trajectory"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        let has_steps = item.has("trajectory") || item.has("attempts");
        has_steps && (item.has("history") || item.has("info")) && !item.has("messages")
    }

    /// An agent that retries lists its attempts, each of which is a run.
    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        let attempts = match elements(&item["attempts"]) {
            [] => std::slice::from_ref(&item),
            attempts => attempts,
        };
        for attempt in attempts {
            convert(attempt)?.add_to(sink);
        }
        Ok(())
    }
}

fn convert(item: &Json) -> Result<Trajectory, FormError> {
    let steps = item["trajectory"]
        .as_array()
        .ok_or(FormError::BadField("trajectory"))?;
    let history: Vec<&Json> = elements(&item["history"])
        .iter()
        .filter(|message| message["is_demo"] != true)
        .collect();
    let mut trajectory = Trajectory::new(&json!([history, steps]));
    let mut agent = trajectory.start_agent("swe-agent", None);
    for message in history
        .iter()
        .take_while(|message| message["role"] != "assistant")
    {
        agent
            .pending_inputs
            .push(json!({ "role": message["role"], "content": message["content"] }));
    }

    let settings = decoded(&item["replay_config"]);
    let mut functions = functions_by_action(&history);
    for (index, step) in steps.iter().enumerate() {
        let action = step["action"]
            .as_str()
            .ok_or(FormError::BadField("action"))?
            .trim();
        let function = functions.get_mut(action).and_then(VecDeque::pop_front);
        let call = read_call(action, function, index);
        trajectory
            .add_reply(&mut agent, &step["response"], call.as_slice())
            .set(
                genai_names::REQUEST_MODEL,
                first_of(&settings, &["agent/model/name"]),
            );
        if let Some(call) = call {
            let span = trajectory.add_tool_call(&agent, &call, &step["observation"]);
            let first_line = text_of(step, &["observation"])
                .trim()
                .lines()
                .next()
                .unwrap_or_default();
            if FAILURE_PHRASES
                .iter()
                .any(|phrase| first_line.contains(phrase))
            {
                span.fail(first_line);
            }
        }
    }

    // The file is written again after each step, and gets its exit status at the end.
    trajectory.is_incomplete = text_of(item, &["info/exitStatus"]).is_empty();
    let root = trajectory.end_agent(agent);
    for (attribute, key) in [
        (genai_names::INPUT_TOKENS, "tokens_sent"),
        (genai_names::OUTPUT_TOKENS, "tokens_received"),
    ] {
        let total = &item["info"]["model_stats"][key];
        if total.as_u64() > Some(0) {
            root.set(attribute, total);
        }
    }
    Ok(trajectory)
}

/// The function calls that the model made, in order, by the command that each was turned into.
fn functions_by_action<'a>(history: &[&'a Json]) -> BTreeMap<&'a str, VecDeque<&'a Json>> {
    let mut functions: BTreeMap<_, VecDeque<_>> = BTreeMap::new();
    for message in history {
        let function = &message["tool_calls"][0]["function"];
        if !text_of(function, &["name"]).is_empty() {
            let action = text_of(message, &["action"]).trim();
            functions.entry(action).or_default().push_back(function);
        }
    }
    functions
}

/// A step has no action if the model's reply could not be parsed. Without function calling, each
/// action is a line for the shell. The model's own ids are not used, because they repeat.
fn read_call<'a>(action: &str, function: Option<&'a Json>, index: usize) -> Option<ToolCall<'a>> {
    if action.is_empty() {
        return None;
    }
    let id = format!("call_{}", index + 1);
    Some(match function {
        Some(function) => ToolCall {
            id,
            name: text_of(function, &["name"]),
            arguments: function["arguments"].clone(),
        },
        None => ToolCall {
            id,
            name: "bash",
            arguments: json!({ "command": action }),
        },
    })
}
