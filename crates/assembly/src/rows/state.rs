//! Infers what the agent knew when it chose each action, if the agent did not record that itself.
//!
//! The summary names the latest records that the agent had looked up, and counts its earlier calls:
//!
//! ```text
//! resolved order:1042, customer:77; 3 attempted, 1 failed, 0 written
//! ```

use std::collections::VecDeque;
use std::fmt::Write;

use untaken_model::{Action, Status, Text};

use super::RunBuilder;

/// How many of the latest records a summary names.
const MAX_NAMED_RECORDS: usize = 3;

const SUMMARY_CAPACITY: usize = 128;

/// The moment at which a call's result became available.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ResultArrival {
    time: u64,
    call_index: usize,
}

impl RunBuilder<'_, '_> {
    pub(super) fn infer_state_summaries(&mut self) {
        let shape = self.shape;
        let mut arrivals = Vec::with_capacity(shape.calls.len());
        for (call_index, call) in shape.calls.iter().enumerate() {
            let time = shape.result_available_at(call);
            arrivals.push(ResultArrival { time, call_index });
        }
        arrivals.sort_unstable();
        let mut arrivals = arrivals.into_iter().peekable();

        let mut state = AgentState::default();
        for (call_index, call) in shape.calls.iter().enumerate() {
            // When it chose a call, the agent knew only the results that had come back by then.
            let chosen_at = match call.turn_index() {
                Some(turn_index) => shape.turn_span(turn_index).start,
                None => call.start,
            };
            let was_known = |arrival: &ResultArrival| {
                arrival.time <= chosen_at && arrival.call_index < call_index
            };
            while let Some(arrival) = arrivals.next_if(was_known) {
                state.add_result(&self.run.actions[arrival.call_index]);
            }

            let action = &mut self.run.actions[call_index];
            if action.state_summary.is_none() {
                action.state_summary = Some(state.summary());
                action.infer("state_summary");
            }
        }
    }
}

#[derive(Default)]
struct AgentState {
    /// The entities of the latest successful calls, the oldest first.
    latest_records: VecDeque<Text>,
    attempted: usize,
    failed: usize,
    written: usize,
}

impl AgentState {
    fn add_result(&mut self, action: &Action) {
        self.attempted += 1;
        if action.status == Status::Failed {
            self.failed += 1;
        }
        if action.status != Status::Success {
            return;
        }
        if action.effect.is_write() {
            self.written += 1;
        }
        for record in action.entities.iter().take(MAX_NAMED_RECORDS) {
            self.latest_records.retain(|known| known != record);
            self.latest_records.push_back(record.clone());
        }
        while self.latest_records.len() > MAX_NAMED_RECORDS {
            self.latest_records.pop_front();
        }
    }

    fn summary(&self) -> Text {
        if self.attempted == 0 {
            return Text::const_new("no result yet in this run");
        }
        let mut summary = String::with_capacity(SUMMARY_CAPACITY);
        for (index, record) in self.latest_records.iter().enumerate() {
            summary.push_str(if index == 0 { "resolved " } else { ", " });
            summary.push_str(record);
        }
        if !self.latest_records.is_empty() {
            summary.push_str("; ");
        }
        // Writing to a `String` cannot fail.
        _ = write!(
            summary,
            "{} attempted, {} failed, {} written",
            self.attempted, self.failed, self.written
        );
        summary.into()
    }
}
