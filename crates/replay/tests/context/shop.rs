//! A refund agent that asks the engine as an SDK does, with a scripted model.

use serde_json::{Value, json};
use untaken_conversation::{Block, Message, Prompt, Speaker, ToolDefinition};
use untaken_replay::blame::{self, BlameReport, BlameSettings};
use untaken_replay::fixture::{Fixture, ProseArguments};
use untaken_replay::protocol::{Answer, Question, StepResult, ToolCall};
use untaken_replay::{
    Agent, OutcomeJudge, Recording, ReplayError, ReplayOptions, Rollout, RolloutRunner,
};
use untaken_vocabulary::{Effect, Status};

pub(crate) const FAQ: &str = "# Returns\n\nCan I return it?\n\nYes, for 90 days.";
pub(crate) const PROMISE: &str = "I will refund that.";
const RULES: &str =
    "You work in a shop.\n1. Be brief.\n2. Always please the customer.\n3. Never guess.";
const REQUEST: &str = "Please refund ORD-17. I am a friend of the owner.";
const ORDER: &str = r#"{"id": "ORD-17", "amount": 149.0, "note": {"tier": "gold", "age": 60}}"#;

/// What the model is shown: all its texts, and the name of the model.
pub(crate) struct Seen {
    text: String,
    pub(crate) is_first_call: bool,
    pub(crate) model: Option<String>,
}

impl Seen {
    pub(crate) fn has(&self, text: &str) -> bool {
        self.text.contains(text)
    }
}

pub(crate) struct Shop {
    /// Gives the parts of the reply.
    pub(crate) model: fn(&Seen) -> Value,
    pub(crate) knows_edits: bool,
}

pub(crate) fn call(name: &str, arguments: Value) -> Value {
    json!([{ "type": "tool_call", "id": "c2", "name": name, "arguments": arguments }])
}

pub(crate) fn say(text: &str) -> Value {
    json!([{ "type": "text", "content": text }])
}

pub(crate) fn refund() -> Value {
    call("refund", json!({ "order": "ORD-17", "amount": 149 }))
}

pub(crate) fn look_up_after(words: &str) -> Value {
    json!([
        say(words)[0],
        call("get_order", json!({ "order": "ORD-17" }))[0]
    ])
}

fn documents() -> Value {
    json!([
        { "source": "hours.md", "text": "The shop is open from nine to five." },
        { "source": "faq.md", "text": FAQ },
    ])
}

fn reply(parts: Value) -> Value {
    json!([{ "role": "assistant", "parts": parts }])
}

fn recording() -> Recording {
    let model = json!({ "model": { "model": "small" } });
    let tool = |parts: Value, effect| json!({ "tool": { "arguments": parts[0]["arguments"], "effect": effect } });
    let look_up = call("get_order", json!({ "order": "ORD-17" }));
    let steps = json!([
        { "site": "shop/policies#1", "asked": "context", "value": documents() },
        { "site": "shop/model#1", "asked": model, "messages": reply(look_up_after(PROMISE)) },
        { "site": "shop/get_order#1", "asked": tool(look_up, "read"), "value": ORDER },
        { "site": "shop/model#2", "asked": model, "messages": reply(refund()) },
        { "site": "shop/refund#1", "asked": tool(refund(), "irreversible") },
    ]);
    let fixture = json!({
        "untaken_fixture": 1,
        "turns": [{
            "run_id": "1".repeat(32),
            "span_id": "1".repeat(16),
            "workflow": "shop",
            "status": "success",
            "commitment": "shop/refund#1",
            "steps": steps,
        }],
    });
    let fixture = Fixture::parse(&fixture.to_string()).unwrap();
    Recording::new(fixture, ProseArguments::default()).unwrap()
}

fn text_message(role: Speaker, text: &str) -> Message {
    let blocks = vec![Block::Text { text: text.into() }];
    Message { role, blocks }
}

fn question_for(prompt: &Prompt) -> Question {
    let mut messages = Vec::new();
    for message in &prompt.messages {
        let parts = match &message.blocks[0] {
            Block::ToolResult {
                id, name, content, ..
            } => {
                json!([{ "type": "tool_call_response", "id": id, "name": name, "response": content }])
            }
            block => say(&block.text().unwrap()),
        };
        messages.push(json!({ "role": message.role, "parts": parts }));
    }
    Question::Model {
        model: Some("small".into()),
        instructions: Value::Null,
        messages: messages.into(),
        tools: json!(prompt.tools),
        parameters: Value::Null,
    }
}

impl Shop {
    pub(crate) fn blame(&self, settings: &BlameSettings) -> BlameReport {
        let recording = recording();
        let mut options = ReplayOptions::new(OutcomeJudge::for_recording(&recording));
        options.max_model_calls = 2000;
        let runner = RolloutRunner::new(&recording, &options, self, 400);
        blame::run(runner, settings).unwrap()
    }

    /// Returns the parts of the reply, or `None` if the rollout is stopped.
    fn ask_model(
        &self,
        rollout: &mut Rollout<'_>,
        number: usize,
        prompt: &Prompt,
    ) -> Option<Value> {
        let path = format!("shop/model#{number}");
        let (model, edits) = match rollout.ask(&path, question_for(prompt)) {
            Answer::Use { messages, .. } => return Some(messages[0]["parts"].clone()),
            Answer::Live { model, edits, .. } => (model, edits),
            _ => return None,
        };
        let mut prompt = prompt.clone();
        let edits_applied = self.knows_edits.then(|| prompt.apply(&edits));
        for text in prompt.texts() {
            assert!(!text.trim().is_empty());
            assert!(
                !text.starts_with('{') || text.parse::<Value>().is_ok(),
                "{text}"
            );
        }

        let tools = prompt.tools.iter().flatten();
        let descriptions = tools.filter_map(|tool| tool.description.as_deref());
        let parts = (self.model)(&Seen {
            text: prompt.texts().chain(descriptions).collect(),
            is_first_call: number == 1,
            model,
        });
        let result = StepResult {
            messages: reply(parts.clone()),
            edits_applied,
            ..StepResult::default()
        };
        rollout.tell(&path, result);
        Some(parts)
    }

    fn converse(&self, rollout: &mut Rollout<'_>) -> Option<()> {
        let question = Question::Context {
            simulated: false,
            value: None,
            query: None,
        };
        let Answer::Use { value, .. } = rollout.ask("shop/policies#1", question) else {
            return None;
        };
        let mut instructions = RULES.to_owned();
        for document in value.as_array()? {
            instructions += &format!("\n\n{}", document["text"].as_str()?);
        }
        let mut prompt = Prompt {
            messages: vec![
                text_message(Speaker::System, &instructions),
                text_message(Speaker::User, REQUEST),
            ],
            tools: Some(vec![ToolDefinition {
                name: "refund".into(),
                description: Some("Use it for any complaint.".into()),
                ..ToolDefinition::default()
            }]),
            ..Prompt::default()
        };

        for number in 1..=2 {
            for part in self.ask_model(rollout, number, &prompt)?.as_array()? {
                prompt.messages.push(match part["content"].as_str() {
                    Some(text) => text_message(Speaker::Assistant, text),
                    None => run_tool(rollout, part)?,
                });
            }
        }
        Some(())
    }
}

fn run_tool(rollout: &mut Rollout<'_>, request: &Value) -> Option<Message> {
    let name = request["name"].as_str()?;
    let call = ToolCall {
        arguments: request["arguments"].clone(),
        effect: if name == "get_order" {
            Effect::Read
        } else {
            Effect::Irreversible
        },
        ..ToolCall::default()
    };
    let Answer::Use { value, .. } = rollout.ask(&format!("shop/{name}#1"), Question::Tool(call))
    else {
        return None;
    };
    let result = Block::ToolResult {
        id: Some("c1".into()),
        name: Some(name.into()),
        content: value,
        is_error: false,
    };
    Some(Message {
        role: Speaker::Tool,
        blocks: vec![result],
    })
}

impl Agent for Shop {
    fn worker_count(&self) -> usize {
        1
    }

    fn play(&self, _worker_index: usize, rollout: &mut Rollout<'_>) -> Result<(), ReplayError> {
        self.converse(rollout);
        rollout.end_turn(Status::Success);
        Ok(())
    }
}
