//! The demo: a support agent that is written with the Rust SDK, and the simulated business that it
//! works for. [`returns_desk`] is a second agent, with no SDK.

mod agent;
mod business;
mod mock_model;
mod policies;
pub mod returns_desk;
mod simulation;
mod tickets;

use untaken_sdk::PolicyError;

use self::agent::Agent;
use self::business::{Business, Rules};
use self::policies::Policies;
pub use self::policies::stricter_policy;
pub use self::simulation::{DemoReport, WrongRefund, record_runs};
use self::tickets::Ticket;

/// The support agent's workflow.
pub const WORKFLOW: &str = "support";

/// Returns the current refund rules as JSON. The agent's cache sometimes returns last year's.
pub fn current_rules() -> String {
    serde_json::json!(Rules::CURRENT).to_string()
}

/// Handles recorded tickets again, for `untaken replay` and `untaken blame`.
pub fn serve_replays() -> Result<(), PolicyError> {
    let policies = Policies::load()?;
    untaken_sdk::serve_rollouts(|ticket: Ticket| {
        // No tool runs under replay, so the business can be empty. The random numbers come from
        // the replay engine.
        let agent = Agent {
            policies: &policies,
            business: &Business::default(),
            random: &untaken_sdk::random,
        };
        agent.handle(&ticket)
    });
    Ok(())
}
