//! Recognises a rationale that only points somewhere else, such as "see the prompt".

/// Words that name a place where the real reason might be.
const LOCATION_WORDS: &[&str] = &[
    "above",
    "attached",
    "attachment",
    "blob",
    "completion",
    "context",
    "log",
    "logs",
    "message",
    "messages",
    "output",
    "payload",
    "payloads",
    "prompt",
    "reasoning",
    "ref",
    "response",
    "span",
    "trace",
    "transcript",
];

/// Words that state no fact by themselves.
const FILLER_WORDS: &[&str] = &[
    "a",
    "and",
    "archive",
    "as",
    "at",
    "available",
    "details",
    "explained",
    "for",
    "from",
    "full",
    "given",
    "id",
    "in",
    "is",
    "its",
    "llm",
    "model",
    "model's",
    "more",
    "of",
    "per",
    "raw",
    "reason",
    "refer",
    "rationale",
    "see",
    "stored",
    "the",
    "to",
    "why",
];

/// A word with a digit in it counts as an id if it has at least this many bytes.
const MIN_ID_LENGTH: usize = 4;

/// True if the rationale names a location and has nothing else but ids and filler words. Examples
/// are "see the prompt", "payload 8f3a1c" and a bare link.
pub(super) fn is_pointer(rationale: &str) -> bool {
    let lowercase = rationale.to_lowercase();
    let mut has_location = false;
    for token in lowercase.split([' ', ',', ';', '(', ')', '[', ']', '=']) {
        let word = token.trim_matches(['.', ':', '#']);
        if is_location(word) {
            has_location = true;
        } else if !is_filler(word) && !is_id(word) {
            return false;
        }
    }
    has_location
}

/// True for "payload", for "payload:abc123", for a link, and for the summary of a link.
fn is_location(word: &str) -> bool {
    let prefix = word
        .split([':', '_', '-', '/', '#'])
        .next()
        .unwrap_or_default();
    LOCATION_WORDS.contains(&prefix) || word.contains("://") || word.starts_with("<url")
}

fn is_filler(word: &str) -> bool {
    word.is_empty() || FILLER_WORDS.contains(&word)
}

fn is_id(word: &str) -> bool {
    let has_digit = word.contains(|character: char| character.is_ascii_digit());
    (has_digit && word.len() >= MIN_ID_LENGTH) || word.parse::<u32>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rationale_that_only_names_a_location_is_a_pointer() {
        for rationale in [
            "See the prompt.",
            "see payload 8f3a1c for details",
            "payload:abc123",
            "https://logs.example/r/1",
            "As explained above",
            "ref: s3://b/k",
        ] {
            assert!(is_pointer(rationale), "{rationale}");
        }
    }

    #[test]
    fn a_rationale_that_states_a_fact_is_not_a_pointer() {
        for rationale in [
            "Bought 12 days ago",
            "The log shows a duplicate charge",
            "See invoice INV-20931",
            "Best score",
            "Context window is full",
        ] {
            assert!(!is_pointer(rationale), "{rationale}");
        }
    }
}
