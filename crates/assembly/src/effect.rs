//! Guesses whether a tool reads or writes, when neither the configuration nor the sender says so.
//!
//! The guess comes from the verbs in the tool's name: `get_order` reads, `update_order` is a
//! reversible write, and `cancel_order` is irreversible. A call that is taken for a read leaves no
//! long-term evidence, so any hint of a write, in the name or in the arguments, rules out a read.

use untaken_model::Effect;
use untaken_privacy::{Memo, Raw, Segment, name_words};

const READ_VERBS: &[&str] = &[
    "browse",
    "calculate",
    "check",
    "compute",
    "count",
    "describe",
    "fetch",
    "find",
    "get",
    "grep",
    "inspect",
    "list",
    "load",
    "look",
    "lookup",
    "preview",
    "query",
    "read",
    "retrieve",
    "search",
    "show",
    "summarize",
    "think",
    "validate",
    "verify",
    "view",
];

const REVERSIBLE_VERBS: &[&str] = &[
    "add", "append", "archive", "assign", "change", "close", "create", "disable", "edit", "enable",
    "insert", "lock", "modify", "move", "patch", "put", "rename", "replace", "reset", "resume",
    "save", "set", "suspend", "toggle", "unlock", "update", "upload", "upsert", "write",
];

const IRREVERSIBLE_VERBS: &[&str] = &[
    "buy",
    "cancel",
    "delete",
    "destroy",
    "drop",
    "erase",
    "notify",
    "pay",
    "place",
    "publish",
    "purge",
    "remove",
    "revoke",
    "sell",
    "send",
    "submit",
    "terminate",
    "uninstall",
    "withdraw",
];

/// Words that are irreversible as verbs, but are just as often nouns. `refund_order` writes and
/// `refund_status` does not, so these words count only if nothing else in the name decides.
const IRREVERSIBLE_VERBS_OR_NOUNS: &[&str] = &[
    "book", "deploy", "charge", "exchange", "issue", "payment", "post", "purchase", "refund",
    "return", "ship", "transfer", "wire",
];

/// Rarer verbs. They too count only if nothing else in the name decides, so `approve_refund` is
/// irreversible and `get_renew_date` reads.
const RARE_IRREVERSIBLE_VERBS: &[&str] =
    &["disburse", "redeem", "reimburse", "remit", "void", "waive"];
#[rustfmt::skip]
const RARE_REVERSIBLE_VERBS: &[&str] = &[
    "activate", "approve", "deactivate", "downgrade", "enroll", "freeze", "reassign", "reject",
    "renew", "reschedule", "subscribe", "unassign", "unfreeze", "unsubscribe",
];

/// A name that ends with one of these words asks for information, as `refund_status` does.
const INFORMATION_NOUNS: &[&str] = &[
    "details",
    "eligibility",
    "estimate",
    "history",
    "info",
    "policy",
    "quote",
    "rate",
    "rates",
    "status",
];

/// Write verbs that can also name the thing being read. `search_archive` could mean either.
const AMBIGUOUS_WRITE_VERBS: &[&str] = &[
    "archive", "change", "close", "drop", "edit", "lock", "move", "patch", "pay", "place", "reset",
    "resume", "set", "update", "upload", "put", "buy", "sell", "submit", "publish",
];

/// With one of these words, `load` may mean putting something somewhere, as in `load_funds`.
const LOAD_AS_WRITE_WORDS: &[&str] = &[
    "balance", "card", "cash", "credit", "credits", "funds", "into", "money", "to", "wallet",
];

/// Creating one of these moves money, which cannot be undone.
const MONEY_MOVEMENTS: &[&str] = &["refund", "payment", "charge", "transfer", "payout", "wire"];

/// Transferring to one of these passes on the conversation, and moves no money.
const CONVERSATION_RECIPIENTS: &[&str] = &["agent", "agents", "human", "operator", "support"];

/// Tools with one of these words in their name can read or write, depending on their arguments.
const GENERAL_PURPOSE_WORDS: &[&str] = &["query", "sql", "fetch"];

/// The arguments that tell a general-purpose tool what to do, as in `{"method": "POST"}`.
const OPERATION_ARGUMENTS: &[&str] = &[
    "action",
    "command",
    "cmd",
    "method",
    "http_method",
    "mode",
    "op",
    "operation",
    "verb",
];

/// The arguments that turn on writing, unless they are null or false.
const WRITE_OPTION_ARGUMENTS: &[&str] = &[
    "commit",
    "create",
    "create_if_missing",
    "delete",
    "overwrite",
    "replace",
    "replacement",
    "upsert",
];

/// The effect that a tool's name suggests. Results are cached, since the same names recur.
pub fn guess_from_name(name: &str) -> Effect {
    thread_local!(static CACHE: Memo<Effect> = Memo::default());
    CACHE.with(|cache| cache.get(name, effect_of_name))
}

/// A name such as `get_or_create_order` has several clauses, and the most serious effect wins.
fn effect_of_name(name: &str) -> Effect {
    let words = name_words(name);
    let words: Vec<&str> = words.iter().map(|word| word.as_str()).collect();

    let mut most_serious = None;
    let mut has_unknown_clause = false;
    for clause in words.split(|word| matches!(*word, "and" | "or" | "then")) {
        let effect = effect_of_clause(clause);
        has_unknown_clause |= effect.is_none();
        most_serious = most_serious.max(effect);
    }

    // With `then`, every clause is carried out, so a clause that is not understood may be a write.
    if most_serious == Some(Effect::Read) && has_unknown_clause && words.contains(&"then") {
        return Effect::Unknown;
    }
    most_serious.unwrap_or(Effect::Unknown)
}

/// Returns `None` if the words do not show the effect.
fn effect_of_clause(words: &[&str]) -> Option<Effect> {
    let first_verb_effect = words.iter().find_map(|word| effect_of_verb(word));
    let first_verb_reads = first_verb_effect == Some(Effect::Read);

    // In these phrases the verb does not have its usual meaning.
    match words {
        ["transfer", "to", .., last] if CONVERSATION_RECIPIENTS.contains(last) => return None,
        ["dry", "run", ..] => return Some(Effect::Read),
        // `execute_query` may run a statement that writes.
        ["execute" | "exec" | "run", ..] if first_verb_reads => return None,
        ["check", "in" | "out", ..] => return None,
        [.., "create", last] if MONEY_MOVEMENTS.contains(last) => {
            return Some(Effect::Irreversible);
        }
        ["load", rest @ ..] if contains_any(rest, LOAD_AS_WRITE_WORDS) => return None,
        _ => {}
    }

    let asks_for_information = words
        .last()
        .is_some_and(|last| INFORMATION_NOUNS.contains(last));
    match first_verb_effect {
        Some(Effect::Read) | None if asks_for_information => Some(Effect::Read),
        Some(Effect::Read) => effect_after_read_verb(words),
        Some(write_effect) => Some(write_effect),
        None if contains_any(words, IRREVERSIBLE_VERBS_OR_NOUNS) => Some(Effect::Irreversible),
        None if contains_any(words, RARE_IRREVERSIBLE_VERBS) => Some(Effect::Irreversible),
        None if contains_any(words, RARE_REVERSIBLE_VERBS) => Some(Effect::Reversible),
        None => None,
    }
}

/// A clause whose first verb reads is still a write if a write verb follows, as in
/// `search_replace`.
fn effect_after_read_verb(words: &[&str]) -> Option<Effect> {
    for word in words {
        if let Some(effect) = effect_of_verb(word)
            && effect.is_write()
        {
            if AMBIGUOUS_WRITE_VERBS.contains(word) {
                return None;
            }
            return Some(effect);
        }
    }
    Some(Effect::Read)
}

fn effect_of_verb(word: &str) -> Option<Effect> {
    if READ_VERBS.contains(&word) {
        Some(Effect::Read)
    } else if REVERSIBLE_VERBS.contains(&word) {
        Some(Effect::Reversible)
    } else if IRREVERSIBLE_VERBS.contains(&word) {
        Some(Effect::Irreversible)
    } else {
        None
    }
}

fn contains_any(words: &[&str], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.contains(word))
}

/// Whether a tool can write despite a name that suggests a read, so that only its arguments tell.
pub(crate) fn is_general_purpose_tool(name: &str) -> bool {
    let words = name_words(name);
    words
        .iter()
        .any(|word| GENERAL_PURPOSE_WORDS.contains(&word.as_str()))
}

/// Whether any argument, at any depth, hints that the call writes.
pub(crate) fn arguments_suggest_write(arguments: Raw<'_>) -> bool {
    let mut suggests_write = false;
    arguments.leaves(&mut |path, value| {
        let key = match path.last() {
            Some(Segment::Field(key)) => *key,
            _ => Raw::NULL,
        };
        suggests_write |= argument_suggests_write(key, value);
    });
    suggests_write
}

fn argument_suggests_write(key: Raw<'_>, value: Raw<'_>) -> bool {
    // For example, `"sql": "DELETE FROM orders"`.
    if value.is_writing_statement() {
        return true;
    }
    // For example, `"purge": true` or `"mark_as_read": true`.
    if value.boolean() == Some(true)
        && (starts_with_write_verb(key) || key.opens_with_word(&["mark"]))
    {
        return true;
    }
    // For example, `"method": "POST"` or `"command": "rm notes.txt"`.
    if key.among(OPERATION_ARGUMENTS).is_some()
        && (starts_with_write_verb(value) || value.opens_with_word(&["post", "rm", "mv"]))
    {
        return true;
    }
    // For example, `"replacement": "new text"`.
    key.among(WRITE_OPTION_ARGUMENTS).is_some() && value.is_some() && value.boolean() != Some(false)
}

fn starts_with_write_verb(text: Raw<'_>) -> bool {
    text.opens_with_word(REVERSIBLE_VERBS) || text.opens_with_word(IRREVERSIBLE_VERBS)
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;

    fn check_names(expected: Effect, names: &[&str]) {
        for name in names {
            assert_eq!(guess_from_name(name), expected, "{name}");
        }
    }

    fn suggests_write(json: &str) -> bool {
        let arena = Bump::new();
        arguments_suggest_write(Raw::from(json).json(&arena))
    }

    #[test]
    fn effects_are_guessed_from_names() {
        check_names(
            Effect::Read,
            &[
                "get_invoice",
                "crm_lookup_customer",
                "getRefundStatus",
                "refund_status",
                "issue_search",
                "helm_list_releases",
                "deploy_status",
                "get_renew_date",
                "dry_run_delete",
            ],
        );
        check_names(
            Effect::Reversible,
            &[
                "update_reservation_flights",
                "create_issue",
                "approve_leave",
                "get_or_create_user",
                "update_status",
                "search_and_replace",
                "search_replace",
            ],
        );
        check_names(
            Effect::Irreversible,
            &[
                "issue_refund",
                "book_reservation",
                "send_email",
                "transfer_to_savings",
                "find_and_delete",
                "fetch_then_delete",
                "make_payment",
                "waive_fee",
                "approve_refund",
                "mcp__stripe__create_refund",
            ],
        );
        check_names(
            Effect::Unknown,
            &[
                "transfer_to_human_agents",
                "escalate_to_human",
                "frobnicate",
                "execute_query",
                "check_in_passenger",
                "load_funds",
                "search_archive",
                "get_then_frob",
            ],
        );
    }

    #[test]
    fn statements_operations_and_flags_can_suggest_a_write() {
        for arguments in [
            r#"{"sql": "DELETE FROM orders"}"#,
            r#"{"sql": "with old as (select 1) update orders set paid = 1"}"#,
            r#"{"query": "mutation { cancel(id: 1) }"}"#,
            r#"{"url": "https://shop.example/1", "method": "POST"}"#,
            r#"{"sql": "SELECT * INTO copy FROM orders"}"#,
            r#"{"purge": true}"#,
            r#"{"mark_as_read": true}"#,
        ] {
            assert!(suggests_write(arguments), "{arguments}");
        }
    }

    #[test]
    fn merely_mentioning_a_write_verb_does_not_suggest_a_write() {
        for arguments in [
            r#"{"purge": false, "include_deleted": true}"#,
            r#"{"sql": "SELECT updated_at, deleted FROM orders"}"#,
            r#"{"query": "how do I delete my account", "method": "GET"}"#,
        ] {
            assert!(!suggests_write(arguments), "{arguments}");
        }
    }
}
