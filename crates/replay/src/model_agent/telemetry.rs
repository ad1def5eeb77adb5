//! Writes one turn of a rollout as spans in the GenAI conventions, so that a gate can check it as it
//! checks any other run.
//!
//! If each span had its whole prompt, a run's telemetry would grow with the square of its length.
//! So a model call with a long history names the response that it continues, as a request to OpenAI's
//! Responses API does, and has only the messages that it adds.

use std::collections::{HashMap, VecDeque};

use serde_json::{Value, json};
use untaken_assembly::fixture::ContinuedPrompt;
use untaken_conversation::{Message, Prompt, Speaker};
use untaken_dialects::genai_names as names;
use untaken_vocabulary::{Status, attribute};

use super::endpoint::Reply;
use super::replies::to_genai;
use crate::protocol::{StepResult, ToolCall, TurnStart};
use crate::site::bare_name;

/// The spans' times only give their order.
const FIRST_NANOSECOND: u64 = 1_700_000_000_000_000_000;
const NANOSECONDS_PER_TICK: u64 = 1_000_000;
const STATUS_CODE_ERROR: u8 = 2;
/// A history with fewer messages is repeated in full.
const MIN_CONTINUED_MESSAGES: usize = 32;
/// This many conversations, such as those of sub-agents, can take turns and still be continued.
const MAX_RECENT_HISTORIES: usize = 8;

pub(super) struct TurnTelemetry {
    trace_id: String,
    spans: Vec<Value>,
    /// The indexes of the spans that have not ended, from the root inwards.
    open_spans: Vec<usize>,
    ticks: u64,
    /// By the index of each model call's span.
    model_calls: HashMap<usize, ModelCall>,
    /// The span of each call that had its recorded prompt, by that prompt's index in the fixture.
    spans_by_prompt: HashMap<usize, usize>,
    /// The newest first.
    recent_histories: VecDeque<RecentHistory>,
}

struct ModelCall {
    reply: Message,
    has_instructions: bool,
}

struct RecentHistory {
    span: usize,
    messages: Vec<Message>,
}

/// A prompt's messages, apart from any history that it has from an earlier call.
#[derive(Clone, Copy)]
struct Input<'a> {
    instructions: &'a [Message],
    history: &'a [Message],
    /// The span of the call whose history and reply come before `history`.
    continues: Option<usize>,
}

impl<'a> Input<'a> {
    fn of(prompt: &'a Prompt) -> Self {
        let is_instruction =
            |message: &&Message| matches!(message.role, Speaker::System | Speaker::Developer);
        let count = prompt.messages.iter().take_while(is_instruction).count();
        Self {
            instructions: &prompt.messages[..count],
            history: &prompt.messages[count..],
            continues: None,
        }
    }
}

impl TurnTelemetry {
    pub(super) fn new(start: &TurnStart<'_>) -> Self {
        let mut telemetry = Self {
            trace_id: format!("{:032x}", rand::random::<u128>()),
            spans: Vec::new(),
            open_spans: Vec::new(),
            ticks: 0,
            model_calls: HashMap::new(),
            spans_by_prompt: HashMap::new(),
            recent_histories: VecDeque::new(),
        };
        let root = telemetry.begin(names::INVOKE_AGENT);
        telemetry.set(root, names::WORKFLOW_NAME, json!(start.workflow));
        telemetry.set(root, names::CONVERSATION_ID, json!(start.session));
        telemetry
    }

    pub(super) fn add_model_call(&mut self, prompt: &Prompt, reply: &Reply) {
        let whole = Input::of(prompt);
        let input = self.continue_recent_history(whole).unwrap_or(whole);
        let span = self.write_model_call(prompt, input, reply);

        let recent = &mut self.recent_histories;
        recent.retain(|history| Some(history.span) != input.continues);
        recent.truncate(MAX_RECENT_HISTORIES - 1);
        let messages = whole.history.to_vec();
        recent.push_front(RecentHistory { span, messages });
    }

    /// Adds a call that had its recorded prompt. Returns false, and adds nothing, unless the call
    /// that it continues is here with its own recorded prompt and reply.
    pub(super) fn try_add_continued_call(
        &mut self,
        continued: &ContinuedPrompt,
        reply: &Reply,
    ) -> bool {
        let Some(&span) = self.spans_by_prompt.get(&continued.earlier_call) else {
            return false;
        };
        let added = Input::of(&continued.prompt);
        let Some(input) = self.continue_call(span, continued.earlier_count, added) else {
            return false;
        };
        self.write_model_call(&continued.prompt, input, reply);
        true
    }

    /// Says that the latest span is a model call's, which had the recorded prompt with this index.
    pub(super) fn note_recorded_prompt(&mut self, index: usize) {
        self.spans_by_prompt.insert(index, self.spans.len() - 1);
    }

    fn continue_recent_history<'a>(&self, whole: Input<'a>) -> Option<Input<'a>> {
        self.recent_histories.iter().find_map(|earlier| {
            let history = whole.history.strip_prefix(earlier.messages.as_slice())?;
            let added = Input { history, ..whole };
            self.continue_call(earlier.span, earlier.messages.len(), added)
        })
    }

    /// `added` follows the `earlier_count` messages of the history of the call at `span`. Returns
    /// `None` if they are few, or if a reader of the spans would not put the prompt together again.
    fn continue_call<'a>(
        &self,
        span: usize,
        earlier_count: usize,
        added: Input<'a>,
    ) -> Option<Input<'a>> {
        let earlier = self.model_calls.get(&span)?;
        let (reply, history) = added.history.split_first()?;
        let is_read_back = *reply == earlier.reply
            && !reply.blocks.is_empty()
            && matches!(history.first()?.role, Speaker::User | Speaker::Tool)
            && !(earlier.has_instructions && added.instructions.is_empty());
        (is_read_back && earlier_count >= MIN_CONTINUED_MESSAGES).then_some(Input {
            history,
            continues: Some(span),
            ..added
        })
    }

    /// Returns the index of the call's span.
    fn write_model_call(&mut self, prompt: &Prompt, input: Input<'_>, reply: &Reply) -> usize {
        let messages = input.instructions.iter().chain(input.history);
        let messages = messages.map(to_genai).collect();
        let tools = prompt.tools.iter().flatten();
        let tools = tools.map(|tool| json!({ "type": "function", "name": tool.name }));

        let span = self.begin(names::CHAT);
        self.set(span, names::REQUEST_MODEL, json!(prompt.model));
        self.set(span, names::RESPONSE_ID, json!(response_id(span)));
        let previous_response = input.continues.map(response_id);
        self.set(span, names::PREVIOUS_RESPONSE_ID, json!(previous_response));
        self.set(span, names::INPUT_MESSAGES, messages);
        self.set(span, names::TOOL_DEFINITIONS, tools.collect());
        self.set(
            span,
            names::OUTPUT_MESSAGES,
            json!([to_genai(&reply.message)]),
        );
        // A count of zero was not given.
        if reply.usage.input > 0 {
            self.set(span, names::INPUT_TOKENS, json!(reply.usage.input));
            self.set(span, names::OUTPUT_TOKENS, json!(reply.usage.output));
        }
        self.end();

        let call = ModelCall {
            reply: reply.message.clone(),
            has_instructions: !input.instructions.is_empty(),
        };
        self.model_calls.insert(span, call);
        span
    }

    /// The latest span must be a model call's.
    pub(super) fn replace_last_reply(&mut self, reply: &Message) {
        let span = self.spans.len() - 1;
        if let Value::Array(attributes) = &mut self.spans[span]["attributes"] {
            attributes.retain(|attribute| attribute["key"] != names::OUTPUT_MESSAGES);
        }
        self.set(span, names::OUTPUT_MESSAGES, json!([to_genai(reply)]));
        if let Some(call) = self.model_calls.get_mut(&span) {
            call.reply = reply.clone();
        }
    }

    /// Returns the index of the call's span.
    pub(super) fn begin_tool_call(
        &mut self,
        path: &str,
        id: Option<String>,
        call: &ToolCall,
    ) -> usize {
        let span = self.begin(names::EXECUTE_TOOL);
        self.set(span, names::TOOL_NAME, json!(bare_name(path)));
        self.set(span, names::TOOL_CALL_ID, json!(id));
        self.set(span, names::TOOL_CALL_ARGUMENTS, call.arguments.clone());
        self.set(span, attribute::EFFECT, json!(call.effect));
        if call.denied {
            self.set(span, attribute::RESULT_STATUS, json!(Status::Skipped));
        }
        span
    }

    pub(super) fn end_tool_call(&mut self, span: usize, result: &StepResult) {
        match &result.error {
            Some(error) => {
                self.spans[span]["status"] =
                    json!({ "code": STATUS_CODE_ERROR, "message": error.message });
                self.set(span, attribute::ERROR_CLASS, json!(error.class));
            }
            // Empty text shows that the tool did return, although it returned nothing.
            None if result.value.is_null() => self.set(span, names::TOOL_CALL_RESULT, json!("")),
            None => self.set(span, names::TOOL_CALL_RESULT, result.value.clone()),
        }
        self.end();
    }

    /// An OTLP request in JSON. A call at which the rollout stopped has no result in it.
    pub(super) fn into_request(mut self) -> Vec<u8> {
        while !self.open_spans.is_empty() {
            self.end();
        }
        let request = json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": self.spans }] }] });
        request.to_string().into_bytes()
    }

    fn begin(&mut self, operation: &str) -> usize {
        let index = self.spans.len();
        let parent = self.open_spans.last().map(|&parent| span_id(parent));
        let start = self.tick();
        self.spans.push(json!({
            "traceId": self.trace_id,
            "spanId": span_id(index),
            "parentSpanId": parent.unwrap_or_default(),
            "name": operation,
            "startTimeUnixNano": start,
            "attributes": [],
        }));
        self.open_spans.push(index);
        self.set(index, names::OPERATION_NAME, json!(operation));
        index
    }

    fn end(&mut self) {
        if let Some(span) = self.open_spans.pop() {
            self.spans[span]["endTimeUnixNano"] = self.tick().into();
        }
    }

    /// A null value is left out.
    fn set(&mut self, span: usize, key: &str, value: Value) {
        let value = match value {
            Value::Null => return,
            Value::String(text) => json!({ "stringValue": text }),
            Value::Number(number) if number.is_i64() => json!({ "intValue": number.to_string() }),
            other => json!({ "stringValue": other.to_string() }),
        };
        if let Value::Array(attributes) = &mut self.spans[span]["attributes"] {
            attributes.push(json!({ "key": key, "value": value }));
        }
    }

    fn tick(&mut self) -> String {
        self.ticks += 1;
        (FIRST_NANOSECOND + self.ticks * NANOSECONDS_PER_TICK).to_string()
    }
}

fn response_id(span: usize) -> String {
    format!("response-{span}")
}

fn span_id(index: usize) -> String {
    format!("{:016x}", index + 1)
}

#[cfg(test)]
mod tests {
    use untaken_conversation::Block;

    use super::*;

    fn says(role: Speaker, text: String) -> Message {
        let blocks = vec![Block::Text { text }];
        Message { role, blocks }
    }

    fn size_of_run(calls: usize) -> usize {
        let mut telemetry = TurnTelemetry::new(&TurnStart {
            workflow: "shop",
            input: &Value::Null,
            state: &Value::Null,
            messages: &[],
            session: None,
            turn: 1,
            policy: None,
            export: true,
        });
        let mut prompt = Prompt::default();
        for number in 0..calls {
            let question = says(Speaker::User, format!("Question {number}"));
            let answer = says(Speaker::Assistant, format!("Answer {number}"));
            prompt.messages.push(question);
            telemetry.add_model_call(&prompt, &Reply::without_usage(answer.clone()));
            prompt.messages.push(answer);
        }
        telemetry.into_request().len()
    }

    #[test]
    fn telemetry_grows_in_step_with_the_model_calls() {
        assert!(size_of_run(400) < 4 * size_of_run(100));
    }
}
