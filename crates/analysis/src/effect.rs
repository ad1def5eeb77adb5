//! Guesses what a tool does from its name, where nothing declares it.

use untaken_model::Effect;
use untaken_privacy::{Memo, name_words};

const READS: &[&str] = &[
    "browse", "calculate", "check", "compute", "count", "describe", "fetch", "find", "get", "grep", "inspect", "list",
    "load", "look", "lookup", "preview", "query", "read", "retrieve", "search", "show", "summarize", "think",
    "validate", "verify", "view",
];
const REVERSIBLE: &[&str] = &[
    "add", "append", "archive", "assign", "change", "close", "create", "disable", "edit", "enable", "insert", "lock",
    "modify", "move", "patch", "put", "rename", "replace", "reset", "resume", "save", "set", "suspend", "toggle",
    "unlock", "update", "upload", "upsert", "write",
];
const IRREVERSIBLE: &[&str] = &[
    "buy", "cancel", "delete", "destroy", "drop", "erase", "notify", "pay", "place", "publish", "purge", "remove",
    "revoke", "sell", "send", "submit", "terminate", "uninstall", "withdraw",
];
/// Irreversible as verbs, but as often nouns: `refund_order` writes, and `refund_status` does not.
const NOUNS_TOO: &[&str] = &[
    "book", "deploy", "charge", "exchange", "issue", "payment", "post", "purchase", "refund", "return", "ship",
    "transfer", "wire",
];
const THINGS_READ: &[&str] =
    &["details", "eligibility", "estimate", "history", "info", "policy", "quote", "rate", "rates", "status"];

pub(crate) fn guess(name: &str) -> Effect {
    thread_local!(static GUESSES: Memo<Effect> = Memo::default());
    GUESSES.with(|guesses| guesses.get(name, by_words))
}

fn by_words(name: &str) -> Effect {
    let words = name_words(name);
    let words: Vec<_> = words.iter().map(|word| word.as_str()).collect();
    let verb = |word: &&str| {
        let lists = [(READS, Effect::Read), (REVERSIBLE, Effect::Reversible), (IRREVERSIBLE, Effect::Irreversible)];
        lists.into_iter().find(|(list, _)| list.contains(word)).map(|(_, effect)| effect)
    };
    let clause = |words: &[&str]| match (words, words.iter().find_map(verb)) {
        (["transfer", "to", .., "agent" | "agents" | "human" | "operator" | "support"], _) => None,
        (["dry", "run", ..], _) => Some(Effect::Read),
        // A query may write, and checking in is no check.
        (["execute" | "exec" | "run", ..] | ["check", "in" | "out", ..], Some(Effect::Read)) => None,
        ([.., "create", "refund" | "payment" | "charge" | "transfer" | "payout" | "wire"], _) => {
            Some(Effect::Irreversible)
        }
        (_, Some(effect)) => Some(effect),
        ([.., last], _) if THINGS_READ.contains(last) => Some(Effect::Read),
        _ => words.iter().any(|word| NOUNS_TOO.contains(word)).then_some(Effect::Irreversible),
    };
    // `get_or_create_order` is as grave as its gravest clause.
    words.split(|&word| word == "and" || word == "or").filter_map(clause).max().unwrap_or(Effect::Unknown)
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
                "update_reservation_flights create_issue get_or_create_user update_status search_and_replace",
            ),
            (
                Effect::Irreversible,
                "issue_refund book_reservation send_email transfer_to_savings find_and_delete make_payment mcp__stripe__create_refund",
            ),
            (Effect::Unknown, "transfer_to_human_agents escalate_to_human frobnicate execute_query check_in_passenger"),
        ] {
            names.split(' ').for_each(|name| assert_eq!(guess(name), expected, "{name}"));
        }
    }
}
