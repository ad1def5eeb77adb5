//! What the replayed code tried to do to the world.

use std::collections::BTreeSet;
use std::io::{self, Write};

use untaken_replay::Processes;
use untaken_sandbox::Attempt;

use super::wording::line;
use crate::terminal::count;

const LISTED: usize = 12;

#[derive(Default, serde::Serialize)]
pub(crate) struct Effects {
    held_back: BTreeSet<Attempt>,
    /// What it really connected to during live steps.
    reached: BTreeSet<String>,
}

impl Effects {
    pub(crate) fn of<'a>(agents: impl IntoIterator<Item = &'a Processes>) -> Self {
        let mut effects = Self::default();
        for agent in agents {
            effects.held_back.extend(agent.held_back());
            effects.reached.extend(agent.reached());
        }
        effects
    }

    /// Each after its label.
    pub(crate) fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        let mut attempts: Vec<_> = self.held_back.iter().map(Attempt::to_string).collect();
        attempts.dedup();
        if !attempts.is_empty() {
            let writes = count(attempts.len(), "write");
            lines.push((
                "Held back",
                format!("{writes} outside any tool: {}", listed(attempts)),
            ));
        }
        if !self.reached.is_empty() {
            lines.push((
                "Reached",
                format!(
                    "during live steps: {}",
                    listed(self.reached.iter().cloned().collect())
                ),
            ));
        }
        lines
    }

    pub(crate) fn tell(&self, out: &mut impl Write) -> io::Result<()> {
        self.lines()
            .iter()
            .try_for_each(|(label, text)| line(out, label, text))
    }
}

/// A long list loses its middle, since connections come last.
fn listed(mut names: Vec<String>) -> String {
    if names.len() > LISTED {
        let left_out = names.drain(LISTED / 2..names.len() - LISTED / 2).count();
        names.push(format!("and {left_out} more, which --json lists"));
    }
    names.join(", ")
}
