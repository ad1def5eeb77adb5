//! The Agent Trajectory Interchange Format (ATIF), which Harbor defines.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use untaken_dialects::genai_names;
use untaken_model::SpanId;

use super::fields::{elements, first_of, is_blank, text_of};
use super::trajectory::{Agent, ToolCall, Trajectory};
use super::{Form, FormError};
use crate::file::sink::Sink;
use crate::otlp::json_fields::LazyObject;

/// The attribute for each of a step's metrics.
const METRICS: [(&str, &str); 4] = [
    (genai_names::INPUT_TOKENS, "prompt_tokens"),
    (genai_names::OUTPUT_TOKENS, "completion_tokens"),
    ("gen_ai.usage.cache_read.input_tokens", "cached_tokens"),
    ("gen_ai.usage.cost", "cost_usd"),
];

/// The format has no field for a failure, so Harbor's converters note it in these.
const FAILURE_FLAGS: &[&str] = &[
    "extra/toolResultIsError",
    "extra/isError",
    "extra/toolResultMetadata/isError",
];

pub(super) struct AtifTrajectories;

impl Form for AtifTrajectories {
    fn name(&self) -> &'static str {
        "an ATIF trajectory"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        item.text("schemaVersion")
            .is_some_and(|version| version.starts_with("ATIF"))
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        // Several trajectories may have the same session, so the steps are part of the id.
        let mut trajectory = Trajectory::new(&json!([item["session_id"], item["steps"]]));
        add_agent(&item, None, &mut trajectory)?;
        trajectory.add_to(sink);
        Ok(())
    }
}

/// Adds one trajectory of the file, which is the outermost or that of a sub-agent.
fn add_agent(
    item: &Json,
    parent: Option<SpanId>,
    trajectory: &mut Trajectory,
) -> Result<(), FormError> {
    let steps = item["steps"]
        .as_array()
        .ok_or(FormError::BadField("steps"))?;
    let mut sub_agents = BTreeMap::new();
    for sub_agent in elements(&item["subagent_trajectories"]) {
        let earlier = sub_agents.insert(text_of(sub_agent, &["trajectoryId"]), Some(sub_agent));
        trajectory.is_incomplete |= earlier.is_some();
    }
    trajectory.is_incomplete |= !is_blank(&item["continued_trajectory_ref"]);

    let mut reader = StepReader {
        agent: trajectory.start_agent(text_of(item, &["agent/name"]), parent),
        default_model: &item["agent"]["model_name"],
        sub_agents,
        trajectory,
    };
    for step in steps {
        reader.add_step(step)?;
    }
    for sub_agent in reader.sub_agents.into_values().flatten() {
        add_agent(sub_agent, Some(reader.agent.span_id), reader.trajectory)?;
    }

    let span = reader.trajectory.end_agent(reader.agent);
    span.set(
        genai_names::TOOL_DEFINITIONS,
        &item["agent"]["tool_definitions"],
    );
    if parent.is_none() {
        span.set(genai_names::CONVERSATION_ID, &item["session_id"]);
    }
    Ok(())
}

struct StepReader<'item, 'trajectory> {
    trajectory: &'trajectory mut Trajectory,
    agent: Agent,
    default_model: &'item Json,
    /// The embedded trajectories by their ids. One that has been added is `None`.
    sub_agents: BTreeMap<&'item str, Option<&'item Json>>,
}

impl StepReader<'_, '_> {
    fn add_step(&mut self, step: &Json) -> Result<(), FormError> {
        let role = match text_of(step, &["source"]) {
            // A step that was copied from an earlier trajectory did not happen again.
            "agent" if step["is_copied_context"] != true => return self.add_agent_step(step),
            "agent" => "assistant",
            role @ ("user" | "system") => role,
            _ => return Err(FormError::BadField("source")),
        };
        self.agent
            .pending_inputs
            .push(json!({ "role": role, "content": step["message"] }));
        for result in elements(&step["observation"]["results"]) {
            self.add_loose_result(result)?;
        }
        Ok(())
    }

    fn add_agent_step(&mut self, step: &Json) -> Result<(), FormError> {
        let calls = read_calls(step)?;
        self.add_model_call(step, &calls);

        let results = elements(&step["observation"]["results"]);
        // A result that names no call can only be that of the step's one call.
        let has_one_pair = calls.len() == 1 && results.len() == 1;
        let mut results_by_call: BTreeMap<&str, Vec<&Json>> = BTreeMap::new();
        for result in results.iter().rev() {
            let call_id = match result["source_call_id"].as_str() {
                None if has_one_pair => &calls[0].id,
                call_id => call_id.unwrap_or_default(),
            };
            results_by_call.entry(call_id).or_default().push(result);
        }

        for call in &calls {
            let result = results_by_call.get_mut(call.id.as_str()).and_then(Vec::pop);
            let has_failed =
                result.is_some_and(has_failure_flag) || (has_one_pair && has_failure_flag(step));
            self.add_tool_call(call, result, has_failed)?;
        }
        for result in results_by_call
            .into_values()
            .flat_map(|results| results.into_iter().rev())
        {
            // The agent did something that is not written as a tool call.
            self.trajectory.is_incomplete |= calls.is_empty() && !is_blank(&result["content"]);
            self.add_loose_result(result)?;
        }
        Ok(())
    }

    /// A step may stand for no model call, or for several, whose tokens it adds up.
    fn add_model_call(&mut self, step: &Json, calls: &[ToolCall<'_>]) {
        let call_count = step["llm_call_count"].as_u64().unwrap_or(1);
        if call_count == 0 {
            return;
        }
        self.trajectory.is_incomplete |= call_count > 1;
        let span = self
            .trajectory
            .add_reply(&mut self.agent, &step["message"], calls);
        let model = step.get("model_name").filter(|name| !name.is_null());
        span.set(
            genai_names::REQUEST_MODEL,
            model.unwrap_or(self.default_model),
        );
        for (attribute, key) in METRICS {
            span.set(attribute, &step["metrics"][key]);
        }
    }

    fn add_tool_call(
        &mut self,
        call: &ToolCall<'_>,
        result: Option<&Json>,
        has_failed: bool,
    ) -> Result<(), FormError> {
        let content = match result {
            None => &Json::Null,
            // Empty text shows that the tool did return, although it returned nothing.
            Some(result) if result["content"].is_null() => &json!(""),
            Some(result) => &result["content"],
        };
        let span = self.trajectory.add_tool_call(&self.agent, call, content);
        if has_failed {
            span.fail("");
        }
        let span_id = span.id;
        self.add_sub_agents(result.unwrap_or(&Json::Null), span_id)
    }

    /// A result that belongs to no call is input to the model.
    fn add_loose_result(&mut self, result: &Json) -> Result<(), FormError> {
        if !is_blank(&result["content"]) {
            self.agent
                .pending_inputs
                .push(json!({ "role": "tool", "content": result["content"] }));
        }
        self.add_sub_agents(result, self.agent.span_id)
    }

    fn add_sub_agents(&mut self, result: &Json, parent: SpanId) -> Result<(), FormError> {
        for reference in elements(&result["subagent_trajectory_ref"]) {
            let Some(embedded) = self
                .sub_agents
                .get_mut(text_of(reference, &["trajectoryId"]))
            else {
                // What the sub-agent did is in another file.
                self.trajectory.is_incomplete = true;
                continue;
            };
            if let Some(sub_agent) = embedded.take() {
                add_agent(sub_agent, Some(parent), self.trajectory)?;
            }
        }
        Ok(())
    }
}

fn has_failure_flag(owner: &Json) -> bool {
    first_of(owner, FAILURE_FLAGS) == true
}

fn read_calls(step: &Json) -> Result<Vec<ToolCall<'_>>, FormError> {
    let listed = &step["tool_calls"];
    if !listed.is_array() && !listed.is_null() {
        return Err(FormError::BadField("tool_calls"));
    }
    let mut calls = Vec::new();
    for call in elements(listed) {
        let name = text_of(call, &["functionName"]);
        if name.trim().is_empty() {
            return Err(FormError::BadField("function_name"));
        }
        calls.push(ToolCall {
            id: text_of(call, &["toolCallId"]).to_owned(),
            name,
            arguments: call["arguments"].clone(),
        });
    }
    Ok(calls)
}
