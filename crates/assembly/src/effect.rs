//! Guesses what a tool does, where nothing declares it. A read leaves no evidence, so any hint of a write rules it out.

use untaken_model::Effect;
use untaken_privacy::{Memo, Raw, Segment, name_words};

const READS: &[&str] = &[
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
const REVERSIBLE: &[&str] = &[
    "add", "append", "archive", "assign", "change", "close", "create", "disable", "edit", "enable",
    "insert", "lock", "modify", "move", "patch", "put", "rename", "replace", "reset", "resume",
    "save", "set", "suspend", "toggle", "unlock", "update", "upload", "upsert", "write",
];
const IRREVERSIBLE: &[&str] = &[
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
/// Irreversible as verbs, but as often nouns: `refund_order` writes, and `refund_status` does not.
const NOUNS_TOO: &[&str] = &[
    "book", "deploy", "charge", "exchange", "issue", "payment", "post", "purchase", "refund",
    "return", "ship", "transfer", "wire",
];
const THINGS_READ: &[&str] = &[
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

/// Writes as verbs, and things to read as nouns: `search_archive` may be either.
const AMBIGUOUS: &[&str] = &[
    "archive", "change", "close", "drop", "edit", "lock", "move", "patch", "pay", "place", "reset",
    "resume", "set", "update", "upload", "put", "buy", "sell", "submit", "publish",
];
/// `load_funds` puts them somewhere.
const THINGS_LOADED: &[&str] = &[
    "balance", "card", "cash", "credit", "credits", "funds", "into", "money", "to", "wallet",
];
/// The keys under which a general tool is told what to do.
const OPERATION_KEYS: &[&str] = &[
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
const WRITING_FLAGS: &[&str] = &[
    "commit",
    "create",
    "create_if_missing",
    "delete",
    "overwrite",
    "replace",
    "replacement",
    "upsert",
];

/// The effect of one call of a tool whose name suggests a read.
pub(crate) fn of_seeming_read(name: &str, arguments: Raw<'_>, are_withheld: bool) -> Effect {
    let mut may_write = are_withheld
        && name_words(name)
            .iter()
            .any(|word| matches!(word.as_str(), "query" | "sql" | "fetch"));
    arguments.leaves(&mut |path, value| {
        let key = if let Some(Segment::Field(key)) = path.last() {
            *key
        } else {
            Raw::NULL
        };
        let names_a_write = || {
            [REVERSIBLE, IRREVERSIBLE, &["post", "rm", "mv"]]
                .iter()
                .any(|verbs| value.opens_with_word(verbs))
        };
        let is_named_for_a_write = || {
            [REVERSIBLE, IRREVERSIBLE, &["mark"]]
                .iter()
                .any(|verbs| key.opens_with_word(verbs))
        };
        may_write |= value.is_writing_statement()
            || value.boolean() == Some(true) && is_named_for_a_write()
            || key.among(OPERATION_KEYS).is_some() && names_a_write()
            || key.among(WRITING_FLAGS).is_some()
                && value.is_some()
                && value.boolean() != Some(false);
    });
    if may_write {
        Effect::Unknown
    } else {
        Effect::Read
    }
}

pub fn guess(name: &str) -> Effect {
    thread_local!(static GUESSES: Memo<Effect> = Memo::default());
    GUESSES.with(|guesses| guesses.get(name, by_words))
}

fn by_words(name: &str) -> Effect {
    let words = name_words(name);
    let words: Vec<_> = words.iter().map(|word| word.as_str()).collect();
    let verb = |word: &&str| {
        let lists = [
            (READS, Effect::Read),
            (REVERSIBLE, Effect::Reversible),
            (IRREVERSIBLE, Effect::Irreversible),
        ];
        lists
            .into_iter()
            .find(|(list, _)| list.contains(word))
            .map(|(_, effect)| effect)
    };
    let clause = |words: &[&str]| match (words, words.iter().find_map(verb)) {
        (
            [
                "transfer",
                "to",
                ..,
                "agent" | "agents" | "human" | "operator" | "support",
            ],
            _,
        ) => None,
        (["dry", "run", ..], _) => Some(Effect::Read),
        // A query may write, and checking in is no check.
        (["execute" | "exec" | "run", ..] | ["check", "in" | "out", ..], Some(Effect::Read)) => {
            None
        }
        (
            [
                ..,
                "create",
                "refund" | "payment" | "charge" | "transfer" | "payout" | "wire",
            ],
            _,
        ) => Some(Effect::Irreversible),
        (["load", rest @ ..], _) if rest.iter().any(|word| THINGS_LOADED.contains(word)) => None,
        ([.., last], Some(Effect::Read)) if THINGS_READ.contains(last) => Some(Effect::Read),
        (_, Some(Effect::Read)) => match words
            .iter()
            .find(|word| verb(word).is_some_and(Effect::is_write))
        {
            Some(word) if AMBIGUOUS.contains(word) => None,
            Some(word) => verb(word),
            None => Some(Effect::Read),
        },
        (_, Some(effect)) => Some(effect),
        ([.., last], _) if THINGS_READ.contains(last) => Some(Effect::Read),
        _ => words
            .iter()
            .any(|word| NOUNS_TOO.contains(word))
            .then_some(Effect::Irreversible),
    };
    // `get_or_create_order` is as grave as its gravest clause.
    let clauses: Vec<_> = words
        .split(|word| matches!(*word, "and" | "or" | "then"))
        .collect();
    match clauses.iter().filter_map(|words| clause(words)).max() {
        // What follows `then` is done too, whatever it is.
        Some(Effect::Read)
            if words.contains(&"then") && clauses.iter().any(|words| clause(words).is_none()) =>
        {
            Effect::Unknown
        }
        gravest => gravest.unwrap_or(Effect::Unknown),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn effects_are_guessed_from_names() {
        for (expected, names) in [
            (
                Effect::Read,
                "get_invoice crm_lookup_customer getRefundStatus refund_status issue_search helm_list_releases deploy_status dry_run_delete",
            ),
            (
                Effect::Reversible,
                "update_reservation_flights create_issue get_or_create_user update_status search_and_replace search_replace",
            ),
            (
                Effect::Irreversible,
                "issue_refund book_reservation send_email transfer_to_savings find_and_delete fetch_then_delete make_payment mcp__stripe__create_refund",
            ),
            (
                Effect::Unknown,
                "transfer_to_human_agents escalate_to_human frobnicate execute_query check_in_passenger load_funds search_archive get_then_frob",
            ),
        ] {
            names
                .split(' ')
                .for_each(|name| assert_eq!(guess(name), expected, "{name}"));
        }
    }

    #[test]
    fn arguments_that_suggest_a_write_rule_out_a_read() {
        for (arguments, expected) in [
            (r#"{"sql": "DELETE FROM orders"}"#, Effect::Unknown),
            (
                r#"{"sql": "with old as (select 1) update orders set paid = 1"}"#,
                Effect::Unknown,
            ),
            (
                r#"{"query": "mutation { cancel(id: 1) }"}"#,
                Effect::Unknown,
            ),
            (
                r#"{"url": "https://shop.example/1", "method": "POST"}"#,
                Effect::Unknown,
            ),
            (
                r#"{"sql": "SELECT * INTO copy FROM orders"}"#,
                Effect::Unknown,
            ),
            (r#"{"purge": true}"#, Effect::Unknown),
            (r#"{"mark_as_read": true}"#, Effect::Unknown),
            (r#"{"purge": false, "include_deleted": true}"#, Effect::Read),
            (
                r#"{"sql": "SELECT updated_at, deleted FROM orders"}"#,
                Effect::Read,
            ),
            (
                r#"{"query": "how do I delete my account", "method": "GET"}"#,
                Effect::Read,
            ),
        ] {
            let arena = bumpalo::Bump::new();
            assert_eq!(
                of_seeming_read("query", Raw::from(arguments).json(&arena), false),
                expected,
                "{arguments}"
            );
        }
    }
}
