//! What the replayed code tried to do to the world.

use std::collections::BTreeSet;

use serde::Serialize;
use untaken_replay::ProcessAgent;
use untaken_sandbox::Attempt;

#[derive(Default, Serialize)]
pub struct SideEffects {
    /// The writes and connections that the sandbox kept from taking effect.
    pub held_back: BTreeSet<Attempt>,
    /// The hosts that the code really connected to during live steps.
    pub reached: BTreeSet<String>,
}

impl SideEffects {
    pub fn of_agents<'a>(agents: impl IntoIterator<Item = &'a ProcessAgent>) -> Self {
        let mut effects = Self::default();
        for agent in agents {
            effects.held_back.extend(agent.blocked_attempts());
            effects.reached.extend(agent.reached_hosts());
        }
        effects
    }
}
