//! A support agent, written on the Rust SDK, and the simulated business that it works for.

mod agent;
mod business;
mod judgement;
mod shift;
mod tickets;

use untaken_sdk::PolicyError;

pub use self::shift::{Report, WrongRefund, work};

/// The refund rules as they stand, in JSON. The agent's cache sometimes holds last year's.
pub fn current_rules() -> String {
    serde_json::json!(business::Rules::CURRENT).to_string()
}

/// The later policy, with one more constraint: no refund past the window, whatever a document says.
pub fn stricter_policy() -> String {
    include_str!("../policies/support-v2.toml").replace("support-v2", "support-v3")
        + r#"
[[constraint]]
name = "refund-window"
reason = "forbidden_by_policy"
candidate = "issue_refund"
field = "days_since_purchase"
max = 30
"#
}

/// Plays recorded tickets for `untaken replay` and `untaken blame`.
pub fn replay() -> Result<(), PolicyError> {
    let policies = agent::Policies::load()?;
    untaken_sdk::serve_rollouts(|ticket: tickets::Ticket| {
        // No tool runs under replay, so the business is never asked. Chance comes from the engine.
        agent::Agent {
            policies: &policies,
            business: &business::Business::default(),
            chance: &untaken_sdk::random,
        }
        .handle(&ticket)
    });
    Ok(())
}
