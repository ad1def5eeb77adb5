//! Lists the attributes of the spans that no dialect read, and drafts `[[dialect]]` tables for them.
//!
//! Stored rows have the attributes' keys and not their values, so each guess comes from the words
//! in a key. The user has to check it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use serde_json::{Map, Value, json};
use untaken_dialects::is_ordinary_key;
use untaken_model::{GapKind, Role, Run, SpanId, Text};
use untaken_privacy::name_words;

/// The most keys that are kept for one kind of span.
const MAX_KEYS: usize = 60;

/// A key is guessed to hold a fact if it has a word from each of the lists. The first guess that
/// fits a key wins, so the more particular guesses come first.
type Guess = (&'static str, &'static [&'static [&'static str]]);

const TOKENS: &[&str] = &["token", "tokens", "tok", "usage"];
const ERROR: &[&str] = &["error", "err", "exception", "failure", "failed", "fault"];

const TOOL_GUESSES: &[Guess] = &[
    ("error", &[ERROR]),
    ("call_id", &[&["call", "invocation"], &["id"]]),
    (
        "arguments",
        &[&[
            "args",
            "arguments",
            "in",
            "input",
            "inputs",
            "kwargs",
            "parameters",
            "params",
            "request",
        ]],
    ),
    (
        "result",
        &[&[
            "out", "output", "outputs", "response", "result", "return", "returned",
        ]],
    ),
    (
        "name",
        &[&[
            "action",
            "capability",
            "fn",
            "func",
            "function",
            "name",
            "skill",
            "tool",
        ]],
    ),
];

const MODEL_GUESSES: &[Guess] = &[
    ("error", &[ERROR]),
    ("tokens.cached", &[TOKENS, &["cache", "cached"]]),
    ("tokens.reasoning", &[TOKENS, &["reasoning", "thinking"]]),
    (
        "tokens.input",
        &[TOKENS, &["in", "input", "prompt", "sent"]],
    ),
    (
        "tokens.output",
        &[TOKENS, &["completion", "out", "output", "received"]],
    ),
    ("cost", &[&["cost", "usd"]]),
    ("messages.calls", &[&["calls"]]),
    ("tools", &[&["functions", "tools"]]),
    ("messages.instructions", &[&["instructions", "system"]]),
    (
        "messages.output",
        &[&["answer", "completion", "out", "output", "reply", "response"]],
    ),
    (
        "messages.input",
        &[&["history", "in", "input", "messages", "prompt", "request"]],
    ),
    ("name", &[&["engine", "model"]]),
];

const CONTEXT_GUESSES: &[Guess] = &[
    (
        "session",
        &[&["conversation", "session", "thread", "ticket"]],
    ),
    ("user", &[&["customer", "user"]]),
    ("workflow", &[&["flow", "pipeline", "workflow"]]),
];

/// The keys of the spans that were not read. A key with `#/` leads into an attribute's JSON.
#[derive(Default)]
pub(super) struct UnreadKeys {
    of_tools: BTreeSet<String>,
    of_models: BTreeSet<String>,
    /// Of the other spans with no role in the same runs, such as the root.
    of_others: BTreeSet<String>,
}

impl UnreadKeys {
    pub(super) fn add(&mut self, run: &Run) {
        let unread_ids: HashSet<SpanId> = run
            .gaps
            .iter()
            .filter(|gap| gap.kind == GapKind::NotUnderstood)
            .filter_map(|gap| gap.span_id)
            .collect();
        if unread_ids.is_empty() {
            return;
        }
        for span in run.spans.iter().filter(|span| span.role == Role::Other) {
            let keys = keys_of(span.attributes.as_deref().unwrap_or_default());
            let known_keys = if !unread_ids.contains(&span.span_id) {
                &mut self.of_others
            } else if keys
                .iter()
                .any(|key| has_word(key, TOKENS) || has_word(key, &["llm", "model", "prompt"]))
            {
                &mut self.of_models
            } else {
                &mut self.of_tools
            };
            known_keys.extend(keys);
            while known_keys.len() > MAX_KEYS {
                known_keys.pop_last();
            }
        }
    }

    /// The attributes of the spans that look like tool or model work.
    pub(super) fn attributes(&self) -> BTreeSet<Text> {
        let keys = self.of_tools.iter().chain(&self.of_models);
        keys.map(|key| attribute_of(key).into()).collect()
    }

    /// Returns the text of the `[[dialect]]` tables.
    pub(super) fn draft(&self) -> String {
        let mut lines = Vec::new();
        if !self.of_tools.is_empty() {
            lines.extend(self.draft_table("tool", TOOL_GUESSES, &self.of_tools, &self.of_models));
        }
        if !self.of_models.is_empty() {
            lines.extend(self.draft_table("model", MODEL_GUESSES, &self.of_models, &self.of_tools));
        }
        let context = guess_facts(
            CONTEXT_GUESSES,
            self.of_others
                .iter()
                .chain(&self.of_tools)
                .chain(&self.of_models),
        );
        if !context.is_empty() {
            lines.push("[[dialect]]".into());
            lines.extend(
                context
                    .iter()
                    .map(|(fact, key)| format!("{fact} = {}", json!(key))),
            );
        }
        lines.join("\n")
    }

    fn draft_table(
        &self,
        role: &str,
        guesses: &[Guess],
        keys: &BTreeSet<String>,
        keys_of_other_role: &BTreeSet<String>,
    ) -> Vec<String> {
        let is_context = |key: &&String| find_guess(CONTEXT_GUESSES, key).is_some();
        let facts = guess_facts(guesses, keys.iter().filter(|key| !is_context(key)));

        // The condition needs an attribute that every such span has, and that no other span has.
        let distinctive_key = ["name", "arguments", "messages.input", "tokens.input"]
            .iter()
            .filter_map(|fact| facts.get(fact))
            .find(|key| !keys_of_other_role.contains(**key) && !self.of_others.contains(**key));
        let condition = match distinctive_key {
            Some(key) => format!("when = {{ {} = \"*\" }}", json!(key)),
            None => {
                format!("when = {{ \"KEY\" = \"VALUE\" }}  # fill in what marks a {role}'s span")
            }
        };

        let mut lines = vec![
            "[[dialect]]".into(),
            condition,
            format!("role = \"{role}\""),
        ];
        if !facts.contains_key("name") {
            lines.push("name = \"span.name\"".into());
        }
        lines.extend(
            facts
                .iter()
                .map(|(fact, key)| format!("{fact} = {}", json!(key))),
        );
        lines
    }
}

/// Lists the keys in a span's column `attributes`. An object of token counts is listed by its members.
fn keys_of(attributes_json: &str) -> Vec<String> {
    let attributes: Map<String, Value> = serde_json::from_str(attributes_json).unwrap_or_default();
    let mut keys = Vec::new();
    for (key, value) in attributes {
        match value {
            _ if is_ordinary_key(&key) => {}
            Value::Object(members) if has_word(&key, TOKENS) => {
                keys.extend(members.keys().map(|member| format!("{key}#/{member}")));
            }
            _ => keys.push(key),
        }
    }
    keys
}

fn attribute_of(key: &str) -> &str {
    key.split_once("#/").map_or(key, |(attribute, _)| attribute)
}

fn has_word(key: &str, wanted: &[&str]) -> bool {
    name_words(key)
        .iter()
        .any(|word| wanted.contains(&word.as_str()))
}

fn find_guess(guesses: &[Guess], key: &str) -> Option<&'static str> {
    let fits = |word_lists: &[&[&str]]| word_lists.iter().all(|words| has_word(key, words));
    guesses
        .iter()
        .find(|(_, word_lists)| fits(word_lists))
        .map(|&(fact, _)| fact)
}

/// For each fact, the key that most likely holds it. Of several, a key that ends with `name` or `id`
/// wins, as `acme.tool.name` does over `acme.tool.version`, and otherwise the shortest.
fn guess_facts<'k>(
    guesses: &[Guess],
    keys: impl Iterator<Item = &'k String>,
) -> BTreeMap<&'static str, &'k String> {
    let mut best_first: Vec<&String> = keys.collect();
    best_first.sort_by_key(|key| (!key.ends_with("name") && !key.ends_with("id"), key.len()));

    let mut facts = BTreeMap::new();
    for key in best_first {
        if let Some(fact) = find_guess(guesses, key) {
            facts.entry(fact).or_insert(key);
        }
    }
    facts
}
