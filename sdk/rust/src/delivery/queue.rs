//! The bounded queue between the app's threads and the exporter.
//!
//! When the queue is full it drops its oldest ordinary items, and only then consequential ones. It
//! counts the dropped items by run, so that the exporter can report them.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use opentelemetry::trace::{SpanId, TraceId};
use parking_lot::{Condvar, Mutex};

use super::item::{ExportItem, Priority};

const MAX_ITEMS: usize = 50_000;
const MAX_BYTES: usize = 64 << 20;
const BATCH_ITEMS: usize = 512;
const BATCH_BYTES: usize = 8 << 20;
/// How long the exporter waits for a batch to fill.
const BATCH_DELAY: Duration = Duration::from_millis(250);
/// The most runs whose losses are counted separately.
const MAX_RUNS_WITH_LOSSES: usize = 1000;
/// How many of the newest ordinary items are searched for the decision of a consequential item.
const DECISION_SEARCH_DEPTH: usize = 4096;

/// The spans of one run that were dropped.
#[derive(Debug)]
pub(super) struct Loss {
    pub(super) run_span: SpanId,
    pub(super) count: u64,
}

/// Losses by run. The runs past [`MAX_RUNS_WITH_LOSSES`] share one entry, which has invalid ids.
pub(super) type Losses = HashMap<TraceId, Loss>;

#[derive(Debug, Default)]
pub(super) struct ExportQueue {
    is_enabled: bool,
    state: Mutex<QueueState>,
    /// Notified when a batch is full or a flush starts.
    wake_exporter: Condvar,
    /// Notified each time that the exporter has finished with a batch.
    batch_finished: Condvar,
}

#[derive(Debug, Default)]
struct QueueState {
    ordinary: VecDeque<QueuedItem>,
    consequential: VecDeque<QueuedItem>,
    /// The estimated size of all queued items.
    bytes: usize,
    losses: Losses,
    /// How many items and losses the exporter has taken and not yet finished with.
    in_flight: usize,
    /// How many threads are waiting in [`ExportQueue::flush`].
    waiting_flushes: usize,
}

#[derive(Debug)]
struct QueuedItem {
    item: ExportItem,
    bytes: usize,
}

impl ExportQueue {
    pub(super) fn enabled() -> Self {
        Self {
            is_enabled: true,
            ..Self::default()
        }
    }

    /// Creates a queue that ignores every item, for when there is nowhere to send them.
    pub(super) fn disabled() -> Self {
        Self::default()
    }

    pub(super) fn push(&self, item: ExportItem) {
        if !self.is_enabled {
            return;
        }
        let bytes = item.estimated_bytes();
        let mut state = self.state.lock();
        state.add(QueuedItem { item, bytes });
        state.drop_items_over_limits();
        if state.len() == BATCH_ITEMS {
            self.wake_exporter.notify_one();
        }
    }

    /// Reports that the exporter has finished with what it took, and waits until the next batch is
    /// due. A batch is due when it is full, when a flush needs it, or after [`BATCH_DELAY`].
    pub(super) fn wait_for_next_batch(&self) {
        let mut state = self.state.lock();
        state.in_flight = 0;
        self.batch_finished.notify_all();

        let is_batch_full = state.len() >= BATCH_ITEMS;
        let is_flush_unfinished = state.waiting_flushes > 0 && state.undelivered_count() > 0;
        if !is_batch_full && !is_flush_unfinished {
            self.wake_exporter.wait_for(&mut state, BATCH_DELAY);
        }
    }

    /// Makes the exporter wait before a retry. The wait is short while a flush is under way.
    pub(super) fn wait_before_retry(&self, mut delay: Duration) {
        let mut state = self.state.lock();
        if state.waiting_flushes > 0 {
            delay = delay.min(BATCH_DELAY);
        }
        self.wake_exporter.wait_for(&mut state, delay);
    }

    /// Takes up to one batch of items, consequential ones first.
    pub(super) fn take_batch(&self) -> Vec<ExportItem> {
        let mut state = self.state.lock();
        let mut batch = Vec::new();
        let mut batch_bytes = 0;
        while batch.len() < BATCH_ITEMS && batch_bytes < BATCH_BYTES {
            let Some(queued) = state.pop_next_to_send() else {
                break;
            };
            batch_bytes += queued.bytes;
            batch.push(queued.item);
        }
        state.bytes -= batch_bytes;
        state.in_flight = batch.len();
        batch
    }

    pub(super) fn take_losses(&self) -> Losses {
        let mut state = self.state.lock();
        state.in_flight += state.losses.len();
        std::mem::take(&mut state.losses)
    }

    /// Puts back losses that the exporter took and could not report.
    pub(super) fn restore_losses(&self, losses: Losses) {
        let mut state = self.state.lock();
        for (trace_id, loss) in losses {
            state.add_loss(trace_id, loss.run_span, loss.count);
        }
    }

    /// Counts the items of a batch that the server refused as lost.
    pub(super) fn count_as_lost(&self, batch: &[ExportItem]) {
        let mut state = self.state.lock();
        for item in batch {
            state.add_loss(item.trace_id, item.run_span, 1);
        }
    }

    /// Waits until everything is delivered. Returns false if the time ran out first.
    pub(super) fn flush(&self, timeout: Duration) -> bool {
        let mut state = self.state.lock();
        state.waiting_flushes += 1;
        self.wake_exporter.notify_one();
        self.batch_finished.wait_while_for(
            &mut state,
            |state| state.undelivered_count() > 0,
            timeout,
        );
        state.waiting_flushes -= 1;
        state.undelivered_count() == 0
    }

    /// Counts the items that are queued, in flight, or lost without the server knowing yet.
    pub(super) fn undelivered_count(&self) -> u64 {
        self.state.lock().undelivered_count()
    }
}

impl QueueState {
    fn len(&self) -> usize {
        self.ordinary.len() + self.consequential.len()
    }

    fn undelivered_count(&self) -> u64 {
        let lost: u64 = self.losses.values().map(|loss| loss.count).sum();
        (self.len() + self.in_flight) as u64 + lost
    }

    fn add(&mut self, queued: QueuedItem) {
        self.bytes += queued.bytes;
        match queued.item.priority {
            Priority::Ordinary => self.ordinary.push_back(queued),
            Priority::Consequential { decision } => {
                if let Some(decision) = decision {
                    self.promote_decision(decision);
                }
                self.consequential.push_back(queued);
            }
        }
    }

    /// Moves a decision to the consequential items, if it is among the newest ordinary ones.
    fn promote_decision(&mut self, decision: SpanId) {
        let oldest_searched = self.ordinary.len().saturating_sub(DECISION_SEARCH_DEPTH);
        let position = (oldest_searched..self.ordinary.len())
            .rfind(|&index| self.ordinary[index].item.span_id == decision);
        if let Some(index) = position
            && let Some(queued) = self.ordinary.remove(index)
        {
            self.consequential.push_back(queued);
        }
    }

    fn drop_items_over_limits(&mut self) {
        while self.len() > MAX_ITEMS || self.bytes > MAX_BYTES {
            let Some(queued) = self.pop_next_to_drop() else {
                break;
            };
            self.bytes -= queued.bytes;
            self.add_loss(queued.item.trace_id, queued.item.run_span, 1);
        }
    }

    fn pop_next_to_send(&mut self) -> Option<QueuedItem> {
        if self.consequential.is_empty() {
            self.ordinary.pop_front()
        } else {
            self.consequential.pop_front()
        }
    }

    fn pop_next_to_drop(&mut self) -> Option<QueuedItem> {
        if self.ordinary.is_empty() {
            self.consequential.pop_front()
        } else {
            self.ordinary.pop_front()
        }
    }

    fn add_loss(&mut self, mut trace_id: TraceId, mut run_span: SpanId, count: u64) {
        if self.losses.len() >= MAX_RUNS_WITH_LOSSES && !self.losses.contains_key(&trace_id) {
            trace_id = TraceId::INVALID;
            run_span = SpanId::INVALID;
        }
        let loss = self
            .losses
            .entry(trace_id)
            .or_insert(Loss { run_span, count: 0 });
        loss.count += count;
    }
}
