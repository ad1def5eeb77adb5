//! Judges whether a span that no dialect recognised looks like the work of a tool or a model.
//!
//! The judgement rests on the words in the span's name and keys, such as `acme.tool.name`, and on
//! values such as `acme.step = "llm"` or an input that is a model's messages. It never reads the span
//! as a call: it only keeps the run from looking complete.

use untaken_privacy::{Memo, Raw, name_words};

use crate::facts::UnreadWork;
use crate::span_reader::SpanReader;

/// Namespaces of OpenTelemetry's conventions for ordinary software. `code.function.name` is no tool.
const ORDINARY_PREFIXES: &[&str] = &[
    "aws.",
    "client.",
    "cloud.",
    "code.",
    "container.",
    "db.",
    "error.",
    "exception.",
    "faas.",
    "graphql.",
    "host.",
    "http.",
    "k8s.",
    "messaging.",
    "net.",
    "network.",
    "otel.",
    "process.",
    "rpc.",
    "server.",
    "thread.",
    "url.",
];

const TOOL_WORDS: &[&str] = &["tool", "toolcall", "tooluse", "mcp"];
const MODEL_WORDS: &[&str] = &["llm", "genai"];
const TOKEN_WORDS: &[&str] = &["tok", "token", "tokens"];

/// Beside a word for tokens, these tell a model's tokens from those of a rate limit or a login.
const USAGE_WORDS: &[&str] = &[
    "completion",
    "count",
    "in",
    "input",
    "out",
    "output",
    "prompt",
    "total",
    "usage",
];

/// Ordinary software uses these words too, so they count only beside other signs of an agent.
const POSSIBLE_TOOL_WORDS: &[&str] = &[
    "action",
    "capability",
    "fn",
    "func",
    "function",
    "plugin",
    "skill",
];
const ARGUMENT_WORDS: &[&str] = &[
    "args",
    "arguments",
    "in",
    "input",
    "inputs",
    "kwargs",
    "parameters",
    "params",
];
const RESULT_WORDS: &[&str] = &[
    "out", "outcome", "output", "outputs", "result", "return", "returned",
];
const PROMPT_WORDS: &[&str] = &["completion", "messages", "prompt", "prompts"];

/// A key with one of these words says what kind of step the span is.
const KIND_WORDS: &[&str] = &[
    "category",
    "event",
    "kind",
    "op",
    "operation",
    "phase",
    "role",
    "stage",
    "step",
    "type",
];
/// So does a key with a word that ends like this, such as `subtype` or `spankind`.
const KIND_ENDINGS: &[&str] = &["kind", "type"];
const MODEL_KINDS: &[&str] = &["chat", "generation", "inference", "model"];

/// Under any key, a value that starts like this is the name of a model.
const MODEL_PREFIXES: &[&str] = &[
    "claude-",
    "deepseek-",
    "gemini-",
    "gpt-",
    "grok-",
    "llama-",
    "llama3",
    "mistral-",
    "qwen",
];

/// A model call has more than the model's name: also a prompt and a reply, or token counts.
const MIN_MODEL_CALL_ATTRIBUTES: usize = 3;

/// Under any key, one of these as the whole value says what the span may be.
const TOOL_LABELS: &[&str] = &["tool", "TOOL", "Tool", "tool_call", "toolCall", "tool_use"];

/// Near the start of an input or an output, these show a model's messages or tokens as JSON.
const MODEL_CONTENT: &[&str] = &[
    r#""role":"system""#,
    r#""role": "system""#,
    r#""role":"assistant""#,
    r#""role": "assistant""#,
    r#""role":"model""#,
    r#""role": "model""#,
    r#""tool_calls""#,
    r#""toolcalls""#,
    r#""prompt_tokens""#,
    r#""input_tokens""#,
    r#""inputtokens""#,
];

/// What the words of one key suggest.
#[derive(Clone, Copy, Default)]
struct Signs {
    tool: bool,
    model_call: bool,
    model_content: bool,
    possible_tool: bool,
    arguments: bool,
    result: bool,
    model_name: bool,
    prompt: bool,
    kind: bool,
}

impl Signs {
    fn of_key(key: &str) -> Self {
        thread_local!(static CACHE: Memo<Signs> = Memo::default());
        CACHE.with(|cache| cache.get(key, Self::of_key_uncached))
    }

    fn of_key_uncached(key: &str) -> Self {
        if is_ordinary_key(key) {
            return Self::default();
        }
        let words = name_words(key);
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
        let counts_tokens = has(TOKEN_WORDS) && has(USAGE_WORDS);
        Self {
            tool: has(TOOL_WORDS),
            model_call: has(MODEL_WORDS) || counts_tokens,
            model_content: false,
            possible_tool: has(POSSIBLE_TOOL_WORDS),
            arguments: has(ARGUMENT_WORDS),
            result: has(RESULT_WORDS),
            model_name: has(&["model"]),
            prompt: has(PROMPT_WORDS) || key.starts_with("gen_ai."),
            kind: has(KIND_WORDS) || words.iter().any(|word| has_kind_ending(word)),
        }
    }

    fn add_attribute(&mut self, key: &str, value: Raw<'_>) {
        let signs = Self::of_key(key);
        self.tool |= signs.tool;
        self.model_call |= signs.model_call;
        self.possible_tool |= signs.possible_tool;
        self.arguments |= signs.arguments;
        self.result |= signs.result;
        self.model_name |= signs.model_name;
        self.prompt |= signs.prompt;
        if signs.arguments || signs.result {
            self.model_content |= value.contains_any_near_start(MODEL_CONTENT);
        }
        self.possible_tool |= value.among(TOOL_LABELS).is_some();
        if signs.kind {
            self.add_name(value);
            self.model_name |= value.has_any_word(MODEL_KINDS);
            self.prompt |= value.has_any_word(MODEL_KINDS);
        }
    }

    fn add_name(&mut self, name: Raw<'_>) {
        // The span of an HTTP request is named for its route, as in `GET /tool/7`.
        if name.contains(" /") {
            return;
        }
        self.tool |= name.has_any_word(TOOL_WORDS);
        self.model_call |= name.has_any_word(&["llm"]);
        self.possible_tool |= name.has_any_word(POSSIBLE_TOOL_WORDS);
    }
}

fn has_kind_ending(word: &str) -> bool {
    KIND_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

/// Whether a key belongs to one of OpenTelemetry's conventions for ordinary software.
pub fn is_ordinary_key(key: &str) -> bool {
    ORDINARY_PREFIXES
        .iter()
        .any(|prefix| key.starts_with(prefix))
}

/// Call this once the dialects have run, for a span to which none of them gave a role.
pub(crate) fn judge(span: &SpanReader<'_>) -> Option<UnreadWork> {
    let mut signs = Signs::default();
    signs.add_name(span.facts.name);
    let mut own_attribute_count = 0;
    let mut names_known_model = false;
    for &(key, value) in span.attributes.remaining() {
        signs.add_attribute(key, value);
        if !is_ordinary_key(key) {
            own_attribute_count += 1;
            names_known_model |= MODEL_PREFIXES
                .iter()
                .any(|prefix| value.starts_with(prefix));
        }
    }
    signs.model_call |= names_known_model && own_attribute_count >= MIN_MODEL_CALL_ATTRIBUTES;
    // Log records are all that is known of a span that has not arrived.
    if span.facts.has_only_logs {
        for event in &span.events {
            signs.add_name(event.name.into());
            for &(key, value) in event.attributes {
                signs.add_attribute(key, value);
            }
        }
    }

    // A dialect may have taken these attributes without recognising the span.
    let facts = &span.facts;
    signs.tool |= facts.tool.name.is_some();
    signs.model_name |= facts.model.name.is_some();
    signs.prompt |= span.input_messages.is_some() || span.output_messages.is_some();

    let may_be_tool = signs.possible_tool || (signs.arguments && signs.result);

    // A model call's keys often mention tools, but a tool call's keys do not count tokens.
    if signs.model_call || (signs.model_name && signs.prompt) {
        Some(UnreadWork::Model)
    } else if signs.tool {
        Some(UnreadWork::Tool)
    } else if signs.model_content {
        Some(UnreadWork::PossibleModel { may_be_tool })
    } else if may_be_tool {
        Some(UnreadWork::PossibleTool)
    } else if own_attribute_count > 0 {
        Some(UnreadWork::Unclear)
    } else {
        None
    }
}
