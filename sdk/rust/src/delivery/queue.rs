//! What waits to be sent. It is bounded, and what matters most is dropped last.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, SystemTime};

use opentelemetry::Value;
use opentelemetry::trace::{SpanId, TraceId};
use opentelemetry_sdk::trace::SpanData;
use parking_lot::{Condvar, Mutex};

const MAX_ITEMS: usize = 50_000;
const MAX_BYTES: usize = 64 << 20;
const BATCH_ITEMS: usize = 512;
const BATCH_BYTES: usize = 8 << 20;
/// How long a batch may gather.
const LINGER: Duration = Duration::from_millis(250);
/// The losses of further runs are counted together.
const MAX_LOSSY_RUNS: usize = 1000;
/// How far back an action looks for its decision.
const LOOK_BACK: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Priority {
    Ordinary,
    /// With the decision that led to it, which becomes consequential too.
    Consequential(Option<SpanId>),
}

/// A log record.
#[derive(Debug)]
pub(crate) struct Payload {
    pub(crate) event: &'static str,
    pub(crate) time: SystemTime,
    pub(crate) attributes: Vec<(&'static str, Value)>,
}

/// A span and its payload, which are kept or dropped together.
#[derive(Debug)]
pub(crate) struct Item {
    pub(crate) run: TraceId,
    pub(crate) id: SpanId,
    pub(crate) run_span: SpanId,
    pub(crate) span: Option<SpanData>,
    pub(crate) payload: Option<Payload>,
    pub(crate) priority: Priority,
}

impl Item {
    pub(crate) fn new(run: TraceId, id: SpanId, run_span: SpanId) -> Self {
        Self {
            run,
            id,
            run_span,
            span: None,
            payload: None,
            priority: Priority::Ordinary,
        }
    }

    fn size(&self) -> usize {
        let of_span = self
            .span
            .iter()
            .flat_map(|span| &span.attributes)
            .map(|it| &it.value);
        let of_payload = self
            .payload
            .iter()
            .flat_map(|payload| &payload.attributes)
            .map(|(_, value)| value);
        let size = |value: &Value| {
            if let Value::String(text) = value {
                text.as_str().len() + 32
            } else {
                64
            }
        };
        of_span.chain(of_payload).map(size).sum::<usize>() + 128
    }
}

/// For each run, its span and how many of its spans were dropped. The invalid id stands for all further runs.
pub(super) type Losses = HashMap<TraceId, (SpanId, u64)>;

#[derive(Debug, Default)]
pub(super) struct Queue {
    is_open: bool,
    state: Mutex<State>,
    has_work: Condvar,
    is_idle: Condvar,
}

#[derive(Debug, Default)]
struct State {
    ordinary: VecDeque<(Item, usize)>,
    consequential: VecDeque<(Item, usize)>,
    bytes: usize,
    losses: Losses,
    /// How many items and losses the sender holds.
    in_flight: usize,
    flushes: usize,
}

impl Queue {
    pub(super) fn new(is_open: bool) -> Self {
        Self {
            is_open,
            ..Self::default()
        }
    }

    pub(super) fn push(&self, item: Item) {
        if !self.is_open {
            return;
        }
        let size = item.size();
        let mut state = self.state.lock();
        state.bytes += size;
        match item.priority {
            Priority::Ordinary => state.ordinary.push_back((item, size)),
            Priority::Consequential(decision) => {
                decision
                    .into_iter()
                    .for_each(|decision| state.promote(decision));
                state.consequential.push_back((item, size));
            }
        }
        while state.len() > MAX_ITEMS || state.bytes > MAX_BYTES {
            let Some((item, size)) = state
                .ordinary
                .pop_front()
                .or_else(|| state.consequential.pop_front())
            else {
                break;
            };
            state.bytes -= size;
            state.lose(item.run, item.run_span, 1);
        }
        if state.len() == BATCH_ITEMS {
            self.has_work.notify_one();
        }
    }

    /// Returns once a batch has had time to gather. What the sender held has been dealt with.
    pub(super) fn wait(&self) {
        let mut state = self.state.lock();
        state.in_flight = 0;
        self.is_idle.notify_all();
        let is_urgent = state.len() >= BATCH_ITEMS || state.flushes > 0 && state.undelivered() > 0;
        if !is_urgent {
            self.has_work.wait_for(&mut state, LINGER);
        }
    }

    /// Pauses between attempts, though not for long while someone waits.
    pub(super) fn pause(&self, time: Duration) {
        let mut state = self.state.lock();
        let time = if state.flushes > 0 {
            time.min(LINGER)
        } else {
            time
        };
        self.has_work.wait_for(&mut state, time);
    }

    pub(super) fn take(&self) -> Vec<Item> {
        let (mut state, mut batch, mut bytes) = (self.state.lock(), Vec::new(), 0);
        while batch.len() < BATCH_ITEMS && bytes < BATCH_BYTES {
            let Some((item, size)) = state
                .consequential
                .pop_front()
                .or_else(|| state.ordinary.pop_front())
            else {
                break;
            };
            bytes += size;
            batch.push(item);
        }
        state.bytes -= bytes;
        state.in_flight = batch.len();
        batch
    }

    pub(super) fn take_losses(&self) -> Losses {
        let mut state = self.state.lock();
        state.in_flight += state.losses.len();
        std::mem::take(&mut state.losses)
    }

    pub(super) fn lose(&self, losses: impl IntoIterator<Item = (TraceId, (SpanId, u64))>) {
        let mut state = self.state.lock();
        losses
            .into_iter()
            .for_each(|(run, (span, count))| state.lose(run, span, count));
    }

    pub(super) fn flush(&self, timeout: Duration) -> bool {
        let mut state = self.state.lock();
        state.flushes += 1;
        self.has_work.notify_one();
        self.is_idle
            .wait_while_for(&mut state, |state| state.undelivered() > 0, timeout);
        state.flushes -= 1;
        state.undelivered() == 0
    }

    pub(super) fn undelivered(&self) -> u64 {
        self.state.lock().undelivered()
    }
}

impl State {
    fn len(&self) -> usize {
        self.ordinary.len() + self.consequential.len()
    }

    fn undelivered(&self) -> u64 {
        (self.len() + self.in_flight) as u64
            + self.losses.values().map(|(_, count)| count).sum::<u64>()
    }

    fn promote(&mut self, id: SpanId) {
        let from_end = self
            .ordinary
            .iter()
            .rev()
            .take(LOOK_BACK)
            .position(|(item, _)| item.id == id);
        let entry =
            from_end.and_then(|from_end| self.ordinary.remove(self.ordinary.len() - 1 - from_end));
        self.consequential.extend(entry);
    }

    fn lose(&mut self, run: TraceId, span: SpanId, count: u64) {
        let has_room = self.losses.len() < MAX_LOSSY_RUNS || self.losses.contains_key(&run);
        let (run, span) = if has_room {
            (run, span)
        } else {
            (TraceId::INVALID, SpanId::INVALID)
        };
        self.losses.entry(run).or_insert((span, 0)).1 += count;
    }
}
