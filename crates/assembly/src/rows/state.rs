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
        let shape = self.shape;
        let mut answered: Vec<_> = shape
            .calls
            .iter()
            .enumerate()
            .map(|(index, call)| (shape.answered_at(call), index))
            .collect();
        answered.sort_unstable();
        let (mut state, mut answered) = (State::default(), answered.into_iter().peekable());
        for (index, call) in shape.calls.iter().enumerate() {
            // A call is chosen knowing what had come back by then.
            let chosen_at = call.turn.map_or(call.start, |(turn, _)| {
                shape.steps[shape.turns[turn].step].start
            });
            while let Some((_, earlier)) =
                answered.next_if(|&(at, earlier)| at <= chosen_at && earlier < index)
            {
                state.learn(&self.run.actions[earlier]);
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
            self.records
                .drain(..self.records.len().saturating_sub(NAMED));
        }
    }

    fn summary(&self) -> Text {
        if self.calls == 0 {
            return Text::const_new("no result yet in this run");
        }
        let mut summary = String::with_capacity(128);
        for (at, record) in self.records.iter().enumerate() {
            summary.extend([
                if at == 0 { "resolved " } else { ", " },
                record,
                if at + 1 == self.records.len() {
                    "; "
                } else {
                    ""
                },
            ]);
        }
        // Writing to a `String` cannot fail.
        _ = write!(
            summary,
            "{} attempted, {} failed, {} written",
            self.calls, self.failed, self.writes
        );
        summary.into()
    }
}
