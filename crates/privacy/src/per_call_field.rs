//! Recognises the fields whose values differ on every call, though nothing else has changed.

use crate::memo::Memo;
use crate::name_style::name_words;
use crate::raw::{Node, Raw};

/// Such fields are at the top of a value, or in an envelope such as `headers` or `meta`. Those in a
/// list belong to its items.
const MAX_DEPTH: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PerCallField {
    /// The system that is called carries out only one of the calls that share it.
    IdempotencyKey,
    /// A nonce, or an id that correlates logs.
    Nonce,
    /// It may instead name a record, such as a request for leave.
    RequestId,
    /// When the call was answered, or how long that took. `updated_at` says that something changed,
    /// and is not one.
    Timing,
}

impl PerCallField {
    pub fn of(key: Raw<'_>, value: Raw<'_>) -> Option<Self> {
        thread_local!(static CACHE: Memo<Option<PerCallField>> = Memo::default());
        // `"deduplicate": true` is an option.
        if matches!(
            value.0,
            Node::Null | Node::Boolean(_) | Node::List(_) | Node::Map(_)
        ) {
            return None;
        }
        let key = key.text()?;
        CACHE.with(|cache| cache.get(key, Self::of_key))
    }

    fn of_key(key: &str) -> Option<Self> {
        let words = name_words(key);
        let words: Vec<&str> = words.iter().map(|word| word.as_str()).collect();
        match words.strip_prefix(&["x"]).unwrap_or(&words) {
            [.., "idempotency"]
            | [
                ..,
                "idempotency" | "idempotence" | "idempotent",
                "key" | "id" | "token",
            ]
            | [
                ..,
                "dedup" | "dedupe" | "deduplication",
                "key" | "id" | "token",
            ]
            | ["client", "request", "token"] => Some(Self::IdempotencyKey),
            ["nonce" | "traceparent"] | ["correlation", "id"] | ["client", "request", "id"] => {
                Some(Self::Nonce)
            }
            ["request" | "req" | "trace", "id" | "uuid"] | ["requestid"] => Some(Self::RequestId),
            ["timestamp" | "ts" | "time" | "now" | "took"]
            | ["as", "of"]
            | ["elapsed" | "latency", ..]
            | ["duration" | "took" | "timestamp", "ms"]
            | [
                "server" | "current" | "response" | "request" | "query" | "execution",
                "time" | "timestamp",
                ..,
            ]
            | [
                "checked" | "fetched" | "generated" | "queried" | "retrieved" | "served",
                "at",
            ] => Some(Self::Timing),
            _ => None,
        }
    }

    /// Calls `visit` with the kind, key and value of each such field of `value`.
    pub fn find_all<'a>(value: Raw<'a>, visit: &mut impl FnMut(Self, Raw<'a>, Raw<'a>)) {
        Self::find_within(value, MAX_DEPTH, visit);
    }

    fn find_within<'a>(
        value: Raw<'a>,
        depth: usize,
        visit: &mut impl FnMut(Self, Raw<'a>, Raw<'a>),
    ) {
        for (key, child) in value.entries() {
            if let Some(kind) = Self::of(key, child) {
                visit(kind, key, child);
            } else if depth > 1 {
                Self::find_within(child, depth - 1, visit);
            }
        }
    }
}
