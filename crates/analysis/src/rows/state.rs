//! What the agent knew, where it did not say: the records that it had resolved, and what it had attempted.

use std::collections::VecDeque;
use std::fmt::Write;

use untaken_model::{Status, Text};

use super::Builder;

/// How many of the latest records a summary names.
const NAMED: usize = 3;

#[derive(Default)]
struct State {
    records: VecDeque<Text>,
    calls: usize,
    failed: usize,
    writes: usize,
}

impl Builder<'_, '_> {
    pub(super) fn states(&mut self) {
        let calls = &self.shape.calls;
        let (mut state, mut known) = (State::default(), 0);
        for index in 0..calls.len() {
            // Calls that were chosen together were chosen knowing the same.
            let turn = |at: usize| calls[at].turn.map(|(turn, _)| turn);
            if index > 0 && (turn(index).is_none() || turn(index) != turn(index - 1)) {
                self.run.actions[known..index].iter().for_each(|earlier| state.learn(earlier));
                known = index;
            }
            let action = &mut self.run.actions[index];
            if action.state_summary.is_none() {
                action.state_summary = Some(state.summary());
                action.infer("state_summary");
            }
        }
    }
}

impl State {
    fn learn(&mut self, action: &untaken_model::Action) {
        self.calls += 1;
        self.failed += usize::from(action.status == Status::Failed);
        if action.status == Status::Success {
            self.writes += usize::from(action.effect.is_write());
            for record in action.entities.iter().take(NAMED) {
                self.records.retain(|known| known != record);
                self.records.push_back(record.clone());
            }
            self.records.drain(..self.records.len().saturating_sub(NAMED));
        }
    }

    fn summary(&self) -> Text {
        if self.calls == 0 {
            return Text::const_new("nothing attempted in this run");
        }
        let mut summary = String::with_capacity(128);
        for (at, record) in self.records.iter().enumerate() {
            summary.extend([
                if at == 0 { "resolved " } else { ", " },
                record,
                if at + 1 == self.records.len() { "; " } else { "" },
            ]);
        }
        // Writing to a `String` cannot fail.
        _ = write!(summary, "{} attempted, {} failed, {} written", self.calls, self.failed, self.writes);
        summary.into()
    }
}
