//! Whole runs that the tests of more than one crate use.

use serde_json::{Value, json};
use untaken_model::Run;

use crate::import::{Import, repository};
use crate::spans::{Span, agent, id, own, own_run, tool};

/// The run in `examples/refund-with-envelopes.json`.
pub fn refund_example() -> Run {
    let path = repository("examples/refund-with-envelopes.json");
    Import::new().add_file(&path).run()
}

/// A run of 10,000 calls, in pairs. `get_rate` returns a new quote's id and always the same
/// currency, and `get_quote` is called with both.
pub fn ten_thousand_calls() -> Vec<Value> {
    let mut spans = vec![agent()];
    for number in (2..10_002).step_by(2) {
        let quote = json!({ "currency": "NOK", "quote_id": format!("Q-{number:05}") });
        spans.push(tool(number, "get_rate", json!({}), quote.clone()));
        spans.push(tool(number + 1, "get_quote", quote, json!({})));
    }
    spans
}

/// A run whose refund is rejected, times out and fails. It then updates a ticket, and the fourth
/// attempt at the refund, span 6, succeeds.
pub fn retried_refund() -> Vec<Value> {
    let refund =
        |number, result| tool(number, "issue_refund", json!({ "attempt": number }), result);
    vec![
        agent(),
        refund(2, json!("Error: amount must be positive")),
        refund(3, Value::Null).failing("gateway timed out"),
        refund(4, json!({ "status": "failed" })),
        tool(5, "update_ticket", json!({}), json!("ok")),
        refund(6, json!({ "status": "succeeded" })),
    ]
}

/// A run with two decisions. `look` chooses both of its candidates, one of which is not in the
/// plan. `pay` rejects its only candidate as over budget.
pub fn two_decisions() -> Vec<Value> {
    let look = json!({
        "decision.name": "look",
        "decision.candidates": [
            { "name": "get_a", "selected": true },
            { "name": "get_b", "selected": true },
        ],
        "decision.rationale": "Both are cheap",
    });
    let pay = json!({
        "decision.name": "pay",
        "decision.candidates": [{
            "name": "wire_money",
            "reason": "over_budget",
            "constraint": { "name": "cap", "field": "amount", "max": 100, "actual": 2500 },
        }],
    });
    let chosen_by_look = |name| json!({ "gen_ai.tool.name": name, "decision.span": id(2) });
    vec![
        own_run(json!({ "plan": ["get_b", "wire_money"] })),
        own(2, 1, "decision", look),
        own(3, 1, "action", chosen_by_look("get_a")),
        own(4, 1, "action", chosen_by_look("get_b")),
        own(5, 1, "decision", pay),
    ]
}
