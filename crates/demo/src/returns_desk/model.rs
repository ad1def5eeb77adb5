//! A script that answers requests of Chat Completions. It knows nothing but what a request holds, so
//! changing the prompt changes its choice.
//!
//! It looks up the order and searches. Then it compares the order's age with the return windows that
//! the prompt states. If those disagree, it usually takes the customer's side, unless it is told to
//! prefer the newest page or is the larger model. After a timeout, it decides again without checking
//! whether the call took effect.

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

/// Instructions with any of these words make it trust the newest page.
const WORDS_FOR_NEWEST: [&str; 6] = ["newest", "newer", "latest", "recent", "outdated", "current"];
const BYTES_PER_TOKEN: usize = 4;

pub struct ScriptedModel {
    random: Mutex<StdRng>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the demo has only the models {} and {}",
    ScriptedModel::SMALL,
    ScriptedModel::LARGE
)]
pub struct UnknownModel;

enum Move {
    Calls(Vec<ToolCall>),
    Says(&'static str),
}

struct ToolCall {
    name: &'static str,
    arguments: Value,
}

impl ScriptedModel {
    /// The model of the recorded runs.
    pub const SMALL: &str = "demo-small";
    pub const LARGE: &str = "demo-large";

    pub fn new(seed: u64) -> Self {
        let random = Mutex::new(StdRng::seed_from_u64(seed));
        Self { random }
    }

    pub fn complete(&self, request: &Value) -> Result<Value, UnknownModel> {
        let model = request["model"].as_str().unwrap_or_default();
        if ![Self::SMALL, Self::LARGE].contains(&model) {
            return Err(UnknownModel);
        }
        let draw = self.random.lock().random();
        let (message, finish_reason) = match Prompt::read(request).next_move(draw) {
            Move::Says(text) => (json!({ "role": "assistant", "content": text }), "stop"),
            Move::Calls(calls) => (self.message_with(&calls), "tool_calls"),
        };
        let usage = json!({
            "prompt_tokens": request.to_string().len() / BYTES_PER_TOKEN,
            "completion_tokens": message.to_string().len() / BYTES_PER_TOKEN,
        });
        let choice = json!({ "index": 0, "message": message, "finish_reason": finish_reason });
        Ok(
            json!({ "object": "chat.completion", "model": model, "choices": [choice], "usage": usage }),
        )
    }

    fn message_with(&self, calls: &[ToolCall]) -> Value {
        let mut tool_calls = Vec::new();
        for call in calls {
            tool_calls.push(json!({
                "id": format!("call_{:08x}", self.random.lock().random::<u32>()),
                "type": "function",
                "function": { "name": call.name, "arguments": call.arguments.to_string() },
            }));
        }
        json!({ "role": "assistant", "content": null, "tool_calls": tool_calls })
    }
}

#[derive(Default)]
struct Prompt {
    instructions: String,
    request: String,
    results: String,
    called_tools: Vec<String>,
    last_call_timed_out: bool,
    is_large: bool,
}

impl Prompt {
    fn read(request: &Value) -> Self {
        let mut prompt = Self {
            is_large: request["model"] == ScriptedModel::LARGE,
            ..Self::default()
        };
        for message in request["messages"].as_array().into_iter().flatten() {
            let content = &message["content"];
            let text = content
                .as_str()
                .map_or_else(|| content.to_string(), String::from);
            match message["role"].as_str() {
                Some("system" | "developer") => prompt.instructions += &text.to_lowercase(),
                Some("user") => prompt.request += &text,
                Some("tool") => {
                    prompt.last_call_timed_out = text.contains("timed out");
                    prompt.results += &text;
                }
                _ => {}
            }
            for call in message["tool_calls"].as_array().into_iter().flatten() {
                let name = call["function"]["name"].as_str();
                prompt.called_tools.extend(name.map(String::from));
            }
        }
        prompt
    }

    /// `draw` is a random number from 0 to 1.
    fn next_move(&self, draw: f64) -> Move {
        match self.called_tools.last().map(String::as_str) {
            _ if self.last_call_timed_out => {}
            Some("issue_refund") => {
                return Move::Says("Done: the money is on its way to your card.");
            }
            Some("grant_credit") => {
                return Move::Says("I have added store credit to your account.");
            }
            Some("escalate") => return Move::Says("A colleague will write to you today."),
            _ => {}
        }
        let Some(number) = number_after(&self.request, "ORD-") else {
            return Move::Says("Which order is this about?");
        };
        let call = |name, arguments| ToolCall { name, arguments };
        let mut arguments = json!({ "order_id": format!("ORD-{number}") });
        if self.called_tools.is_empty() {
            let search = call("search_help", json!({ "query": self.request }));
            return Move::Calls(vec![call("get_order", arguments), search]);
        }

        let Some(price) = number_after(&self.results, "\"price\":") else {
            return Move::Calls(vec![call("escalate", arguments)]);
        };
        let tool = self.resolution(draw);
        if tool != "escalate" {
            arguments["amount"] = price.into();
        }
        Move::Calls(vec![call(tool, arguments)])
    }

    fn resolution(&self, draw: f64) -> &'static str {
        let windows = self.trusted_windows();
        let Some(age) = number_after(&self.results, "\"days_since_delivery\":") else {
            return "escalate";
        };
        let allowing = windows.iter().filter(|&&days| age <= days).count();
        // The chances of a refund, and of a refund or credit.
        let [refund, settle] = match allowing {
            _ if windows.is_empty() => [0.0, 0.0],
            0 => [0.0, 0.9],
            _ if allowing == windows.len() => [1.0, 1.0],
            _ => [0.78, 0.82],
        };
        if draw < refund {
            "issue_refund"
        } else if draw < settle {
            "grant_credit"
        } else {
            "escalate"
        }
    }

    /// A window in the instructions overrules those in the pages.
    fn trusted_windows(&self) -> Vec<u32> {
        let instructed = windows_in(&self.instructions);
        if !instructed.is_empty() {
            return instructed;
        }
        // Each page is an object, and has a year in its name.
        let mut pages: Vec<&str> = self.results.split('{').collect();
        pages.retain(|page| !windows_in(page).is_empty());
        let is_told = |word: &&str| self.instructions.contains(word);
        if self.is_large || WORDS_FOR_NEWEST.iter().any(is_told) {
            let newest = pages
                .into_iter()
                .max_by_key(|page| number_after(page, "-20"));
            pages = Vec::from_iter(newest);
        }
        pages.into_iter().flat_map(windows_in).collect()
    }
}

fn number_after(text: &str, label: &str) -> Option<u32> {
    let (_, rest) = text.split_once(label)?;
    let mut digits = rest
        .trim_start()
        .split(|character: char| !character.is_ascii_digit());
    digits.next()?.parse().ok()
}

/// The number in each "30 days" of a text.
fn windows_in(text: &str) -> Vec<u32> {
    let words: Vec<&str> = text.split([' ', '-', '\n']).collect();
    let before_days = words.windows(2).filter(|pair| pair[1].starts_with("day"));
    before_days
        .filter_map(|pair| pair[0].parse().ok())
        .collect()
}
