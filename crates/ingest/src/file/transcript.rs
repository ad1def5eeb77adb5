//! Chat transcripts, as GenAI spans.
//!
//! Ids come from the content, so a second import changes nothing. A transcript has no times: its spans carry ticks
//! from 1, which give the order and read as "not recorded".

use std::collections::VecDeque;

use bytes::Bytes;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};
use untaken_codec::proto::*;
use untaken_dialects::transcript::{SCOPE, calls, function, is_type, items, usual};
use untaken_privacy::long;

use super::Cause;
use crate::batch::{Batch, Origin};
use crate::otlp::json::{parse, plain_value};

pub(super) fn add(json: &RawValue, batch: &mut Batch) -> Result<(), Cause> {
    let mut transcript = parse(&long::marked(json.get()))
        .map_err(|rejection| Cause::Transcript(rejection.to_string()))?;
    transcript.sort_all_objects();
    let given = transcript
        .get_mut("messages")
        .and_then(Json::as_array_mut)
        .map(std::mem::take);
    let numbered = usual(given.unwrap_or_default());
    if numbered.is_empty() {
        return Err(Cause::Transcript(
            "`messages` is not a list of messages".into(),
        ));
    }
    for (number, message) in &numbered {
        if !message["role"].is_string() {
            return Err(Cause::Transcript(format!("message {number} has no `role`")));
        }
        // It would be stored under no tool's name, and a gate would pass over it.
        if calls(message).any(|call| {
            function(call)["name"]
                .as_str()
                .is_none_or(|it| it.trim().is_empty())
        }) {
            return Err(Cause::Transcript(format!(
                "a tool call in message {number} has no `name`"
            )));
        }
    }
    let messages = &Vec::from_iter(numbered.into_iter().map(|(_, message)| message));
    let content = json!([transcript["id"], messages, transcript["tools"]]).to_string();
    let trace_id = Bytes::copy_from_slice(&blake3::hash(content.as_bytes()).as_bytes()[..16]);
    let mut spans = Spans {
        trace_id,
        all: Vec::new(),
        waiting: VecDeque::new(),
        unheard: Vec::new(),
    };
    spans.push(
        "invoke_agent",
        [
            (
                "gen_ai.workflow.name",
                transcript.get("workflow").unwrap_or(&json!("transcript")),
            ),
            ("gen_ai.conversation.id", &transcript["id"]),
            ("gen_ai.tool.definitions", &transcript["tools"]),
            ("gen_ai.system_instructions", &transcript["system"]),
        ],
    );
    for message in messages {
        match message["role"].as_str().unwrap_or_default() {
            "assistant" => spans.reply(message, &transcript["model"]),
            "tool" | "function" => spans.result(message, &message["tool_call_id"], message),
            _ => spans.user(message),
        }
    }
    let origin = Origin {
        scope: encoded(&Scope {
            name: text(SCOPE),
            ..Scope::default()
        }),
        ..Origin::default()
    };
    spans
        .finish()
        .iter()
        .for_each(|span| batch.add_span(&origin, encoded(span)));
    Ok(())
}

struct Spans<'t> {
    trace_id: Bytes,
    all: Vec<Span>,
    /// The last reply's calls that have no result yet: each one's span, id and name.
    waiting: VecDeque<(usize, &'t Json, &'t Json)>,
    /// The messages since the last reply.
    unheard: Vec<Json>,
}

impl<'t> Spans<'t> {
    fn span_id(&self, index: usize) -> Bytes {
        Bytes::copy_from_slice(
            &blake3::hash(&[&self.trace_id[..], &(index as u64).to_le_bytes()].concat()).as_bytes()
                [..8],
        )
    }

    fn push<const N: usize>(&mut self, operation: &str, attributes: [(&str, &Json); N]) {
        let (index, operation_name) = (self.all.len(), json!(operation));
        let attributes = [("gen_ai.operation.name", &operation_name)]
            .into_iter()
            .chain(attributes);
        self.all.push(Span {
            trace_id: self.trace_id.clone(),
            span_id: self.span_id(index),
            parent_span_id: if index == 0 {
                Bytes::new()
            } else {
                self.span_id(0)
            },
            name: text(operation),
            start: index as u64 + 1,
            end: index as u64 + 1,
            attributes: attributes
                .filter(|(_, it)| !it.is_null())
                .map(|(key, it)| KeyValue::new(key, plain_value(it)))
                .collect(),
            ..Span::default()
        });
    }

    fn reply(&mut self, message: &'t Json, model: &Json) {
        let heard = Json::from(std::mem::take(&mut self.unheard));
        let said = json!([message]);
        self.push(
            "chat",
            [
                ("gen_ai.request.model", model),
                ("gen_ai.input.messages", &heard),
                ("gen_ai.output.messages", &said),
            ],
        );
        let calls: Vec<_> = calls(message).collect();
        if !calls.is_empty() {
            self.waiting.clear();
        }
        for call in calls {
            let function = function(call);
            let arguments = ["arguments", "input", "args"]
                .iter()
                .find_map(|&key| function.get(key))
                .unwrap_or(&Json::Null);
            self.waiting
                .push_back((self.all.len(), &call["id"], &function["name"]));
            self.push(
                "execute_tool",
                [
                    ("gen_ai.tool.name", &function["name"]),
                    ("gen_ai.tool.call.id", &call["id"]),
                    ("gen_ai.tool.call.arguments", arguments),
                ],
            );
        }
        for block in items(&message["content"]).filter(|block| is_type(block, "tool_result")) {
            self.result(block, &block["tool_use_id"], block);
        }
    }

    /// Anthropic sends results as blocks of a user's message.
    fn user(&mut self, message: &Json) {
        let (results, rest): (Vec<_>, Vec<_>) =
            items(&message["content"]).partition(|block| is_type(block, "tool_result"));
        if results.is_empty() {
            return self.unheard.push(message.clone());
        }
        results.into_iter().for_each(|block| {
            self.result(
                block,
                &block["tool_use_id"],
                &json!({ "role": "user", "content": [block] }),
            )
        });
        if !rest.is_empty() {
            self.unheard
                .push(json!({ "role": message["role"], "content": rest }));
        }
    }

    /// Ids repeat or are absent, so a result goes to the first waiting call with its id, or else its name, or else any.
    fn result(&mut self, result: &Json, id: &Json, as_message: &Json) {
        let by_id = self
            .waiting
            .iter()
            .position(|&(_, waiting, _)| !id.is_null() && waiting == id);
        let may_fit = |waiting: &Json| id.is_null() || waiting.is_null();
        let by_name = || {
            self.waiting
                .iter()
                .position(|&(_, waiting, name)| may_fit(waiting) && *name == result["name"])
        };
        let by_order = || {
            self.waiting
                .iter()
                .position(|&(_, waiting, _)| may_fit(waiting))
        };
        let Some((index, ..)) = by_id
            .or_else(by_name)
            .or_else(by_order)
            .and_then(|at| self.waiting.remove(at))
        else {
            return self.unheard.push(as_message.clone());
        };
        let span = &mut self.all[index];
        let content = plain_value(&result["content"]).unwrap_or(Value::Text(Bytes::new()));
        span.attributes
            .push(KeyValue::new("gen_ai.tool.call.result", Some(content)));
        if result["is_error"] == true
            || result["status"] == "error"
            || is_type(&result["content"], "tool_result_error")
        {
            span.status = Some(Status {
                code: Status::ERROR,
                ..Status::default()
            });
        }
    }

    fn finish(mut self) -> Vec<Span> {
        let end = self.all.len() as u64;
        if let Some(root) = self.all.first_mut() {
            root.end = end;
            // No model heard these, so they explain nothing; but they belong in the archive.
            if !self.unheard.is_empty() {
                root.attributes.push(KeyValue::new(
                    "transcript.last_messages",
                    plain_value(&self.unheard.into()),
                ));
            }
        }
        self.all
    }
}
