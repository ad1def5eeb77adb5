//! What a search of the runs' text reports as it goes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::Time;

use crate::list::ListedRun;

/// A run that has the words.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FoundRun {
    #[serde(flatten)]
    pub run: ListedRun,
    pub snippet: Snippet,
}

/// One line of the text around a match. It has real values, and must never be stored or logged.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Snippet {
    pub source: TextSource,
    /// The line is these, joined.
    pub parts: Vec<SnippetPart>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SnippetPart {
    pub text: String,
    pub is_match: bool,
}

/// The kind of entry that a text is from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TextSource {
    Instructions,
    User,
    Reply,
    Argument,
    Result,
    Document,
}

impl TextSource {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::User => "user",
            Self::Reply => "reply",
            Self::Argument => "argument",
            Self::Result => "result",
            Self::Document => "document",
        }
    }
}

/// How far a search has come, among the runs that pass its filters.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SearchProgress {
    pub found: u64,
    /// How many runs have been searched.
    pub searched: u64,
    /// When the oldest of them began, or when it arrived if it has no start time.
    pub back_to: Option<Time>,
    /// How many runs of the hot tier could not be searched, because their payloads are gone.
    pub without_payloads: u64,
    /// Pass this as `after` to go on from here. At the end, it is null if no run is left.
    pub cursor: Option<String>,
}
