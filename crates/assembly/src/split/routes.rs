//! What is remembered of a trace, so that a record which arrives later finds its run.

use prost::Message;
use untaken_codec::TracePart;
use untaken_model::{RunId, SpanId};

use super::ids;

/// It holds ids, times and keyed hashes, and no content. The tags are a stored format.
#[derive(Clone, PartialEq, Message)]
pub struct Routes {
    /// The first has the trace's id. Empty until it is known whose run that is.
    #[prost(message, repeated, tag = "1")]
    pub(super) runs: Vec<Route>,
    /// The spans that have not arrived, and that will tell whose some stored records are.
    #[prost(fixed64, repeated, tag = "2")]
    pub(super) awaited: Vec<u64>,
    /// The spans that were still awaited when those records were deleted.
    #[prost(fixed64, repeated, tag = "3")]
    pub(super) awaited_in_vain: Vec<u64>,
}

/// One run of a trace.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Route {
    /// What the run's id is made from.
    #[prost(fixed64, tag = "1")]
    pub(super) key: u64,
    #[prost(enumeration = "RouteKind", tag = "2")]
    pub(super) kind: i32,
    /// Keyed hashes, which differ from one trace to the next. Erasing the run removes them.
    #[prost(fixed64, optional, tag = "3")]
    pub(super) session: Option<u64>,
    #[prost(fixed64, optional, tag = "4")]
    pub(super) user: Option<u64>,
    /// The spans within its invocations. An agent under one of these is a sub-agent.
    #[prost(fixed64, repeated, tag = "5")]
    pub(super) inner_spans: Vec<u64>,
    /// Its other spans.
    #[prost(fixed64, repeated, tag = "6")]
    pub(super) outer_spans: Vec<u64>,
    /// The spans directly above its own, whether or not they have arrived.
    #[prost(fixed64, repeated, tag = "7")]
    pub(super) parents: Vec<u64>,
    #[prost(uint64, tag = "8")]
    pub(super) start: u64,
    #[prost(uint64, tag = "9")]
    pub(super) end: u64,
    /// Rises whenever the run's marker changes.
    #[prost(uint32, tag = "10")]
    pub(super) revision: u32,
    #[prost(bool, tag = "11")]
    pub(super) may_lack_records: bool,
    /// Nothing that arrives later can clear `may_lack_records`.
    #[prost(bool, tag = "12")]
    pub(super) is_doubt_final: bool,
    /// The bits of the sources that have reported its prompt, and the other keys that they gave it.
    #[prost(uint32, tag = "20")]
    pub(super) sources: u32,
    #[prost(fixed64, repeated, tag = "21")]
    pub(super) other_keys: Vec<u64>,
    /// See [`TracePart`]. Erasing the run removes these too.
    #[prost(int64, optional, tag = "13")]
    session_above: Option<i64>,
    #[prost(int64, optional, tag = "14")]
    user_above: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub(super) enum RouteKind {
    /// The run with the trace's id, before any invocation has named a session or a user.
    Unclaimed = 0,
    /// The invocations for one session and user.
    Invocation = 1,
    /// The spans that are in no such invocation, or not known to be.
    Shared = 2,
    Prompt = 3,
}

impl Routes {
    /// True if the trace has more than one run.
    pub fn is_split(&self) -> bool {
        self.runs.len() > 1
    }

    /// True if the trace is one run so far, for one session or user, and is under a span that may have
    /// other invocations under it.
    pub fn may_hold_other_invocations(&self) -> bool {
        match self.runs.as_slice() {
            [only] => only.kind() == RouteKind::Invocation && !only.parents.is_empty(),
            _ => false,
        }
    }

    /// The run that the trace's next records are likely to go to. `None` if its runs are invocations,
    /// which may be under way at the same time.
    pub fn latest_run(&self, trace_id: RunId) -> Option<RunId> {
        if !self.is_split() {
            return Some(trace_id);
        }
        if !self.has_prompts() {
            return None;
        }
        let latest = (0..self.runs.len()).max_by_key(|&index| self.runs[index].start)?;
        Some(self.run_id(trace_id, latest))
    }

    /// Removes what could link an erased run to a session or a user. Returns false if there was
    /// nothing to remove.
    pub fn forget_identity(&mut self, trace_id: RunId, is_erased: impl Fn(RunId) -> bool) -> bool {
        let mut has_changed = false;
        for index in 0..self.runs.len() {
            if is_erased(self.run_id(trace_id, index)) {
                let route = &mut self.runs[index];
                has_changed |= route.session.take().is_some();
                has_changed |= route.user.take().is_some();
                has_changed |= route.session_above.take().is_some();
                has_changed |= route.user_above.take().is_some();
            }
        }
        has_changed
    }

    pub(super) fn has_prompts(&self) -> bool {
        let first = self.runs.first();
        first.is_some_and(|route| route.kind() == RouteKind::Prompt)
    }

    pub(super) fn run_id(&self, trace_id: RunId, index: usize) -> RunId {
        if index == 0 {
            return trace_id;
        }
        ids::split_off(trace_id, self.runs[index].key)
    }

    pub(super) fn run_ids(&self, trace_id: RunId) -> Vec<RunId> {
        let indexes = 0..self.runs.len();
        indexes.map(|index| self.run_id(trace_id, index)).collect()
    }
}

impl Route {
    pub(super) fn new(kind: RouteKind, key: u64) -> Self {
        Self {
            key,
            kind: kind.into(),
            ..Self::default()
        }
    }

    /// `earlier` is how many shared runs the trace has had.
    pub(super) fn shared(earlier: usize) -> Self {
        Self::new(RouteKind::Shared, u64::MAX - earlier as u64)
    }

    pub(super) fn set_doubt(&mut self, may_lack_records: bool) {
        let may_lack_records = may_lack_records || self.is_doubt_final;
        if self.may_lack_records != may_lack_records {
            self.may_lack_records = may_lack_records;
            self.revision += 1;
        }
    }

    pub(super) fn set_final_doubt(&mut self) {
        self.is_doubt_final = true;
        self.set_doubt(true);
    }

    /// Keeps the first session and the first user that it is given.
    pub(super) fn inherit(&mut self, session: Option<i64>, user: Option<i64>) {
        let session = self.session_above.or(session);
        let user = self.user_above.or(user);
        if session != self.session_above || user != self.user_above {
            self.session_above = session;
            self.user_above = user;
            self.revision += 1;
        }
    }

    pub(super) fn to_marker(&self, trace_id: RunId) -> TracePart {
        TracePart {
            trace_id: trace_id.0.to_vec(),
            revision: self.revision,
            is_invocation: self.kind() == RouteKind::Invocation,
            may_lack_records: self.may_lack_records,
            session_above: self.session_above,
            user_above: self.user_above,
        }
    }
}

/// A span's id, as [`Routes`] stores it.
pub(super) fn number_of(span_id: SpanId) -> u64 {
    u64::from_be_bytes(span_id.0)
}

pub(super) fn span_id_of(number: u64) -> SpanId {
    SpanId(number.to_be_bytes())
}
