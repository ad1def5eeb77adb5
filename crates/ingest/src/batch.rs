//! Collects valid records and groups them by run.
//!
//! Each record is validated separately, so an invalid record never causes another to be rejected.

mod evaluations;
mod losses;
mod tenants;
mod wire;
mod workflow;

use std::collections::BTreeMap;

use bytes::Bytes;
use untaken_codec::proto::{RecordKind, Span};
use untaken_codec::{Bundle, Group, Rejection};
use untaken_dialects::filing::{Filer, Filing};
use untaken_dialects::names_only_a_response;
use untaken_model::RunId;

use self::evaluations::AWAITING_RUN;
use crate::limits::Limits;
use crate::rejection_counts::RejectionCounts;
use crate::validate::{ValidSpan, trace_of_log, validate_log, validate_outline, validate_span};

/// Valid records, grouped by run, and the losses that take the place of rejected records.
pub struct Batch {
    limits: Limits,
    runs: BTreeMap<RunId, RunEntry>,
    accepted_bytes: usize,
    /// A span that must be decoded to be validated is decoded into this one, to reuse its buffers.
    scratch_span: Span,
    /// The filer of the latest scope, which the next record usually shares.
    filer: Filer,
    filer_scope: Bytes,
    /// The rejections that the sender has not been told about yet.
    pub rejections: RejectionCounts,
    /// How many other records were rejected. The sender has already been told about them, but the
    /// store still has to count them.
    pub reported_rejections: u64,
}

/// The records that a batch has for one run.
pub struct BatchRun {
    pub run_id: RunId,
    pub bundle: Bundle,
    /// The run's root span is among the records.
    pub has_root: bool,
}

/// The encoded resource and instrumentation scope that a record was sent under.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(crate) resource: Bytes,
    pub(crate) scope: Bytes,
}

#[derive(Default)]
struct RunEntry {
    bundle: Bundle,
    has_root: bool,
}

impl RunEntry {
    /// [`Batch::entry_for`] ensures that there is a last group.
    fn last_group(&mut self) -> &mut Group {
        let last_index = self.bundle.groups.len() - 1;
        &mut self.bundle.groups[last_index]
    }
}

impl Batch {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            runs: BTreeMap::new(),
            accepted_bytes: 0,
            scratch_span: Span::default(),
            filer: Filer::default(),
            filer_scope: Bytes::new(),
            rejections: RejectionCounts::default(),
            reported_rejections: 0,
        }
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Whether the batch has neither records nor losses. It may still have counted rejections.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The size of the accepted records, including their resources and scopes.
    pub fn accepted_bytes(&self) -> usize {
        self.accepted_bytes
    }

    /// Yields the ids in ascending order, which is also the order of [`Self::into_runs`].
    pub fn run_ids(&self) -> impl Iterator<Item = RunId> {
        self.runs.keys().copied().filter(|&id| id != AWAITING_RUN)
    }

    /// Leaves out the evaluations that [`Self::place_evaluations`] has not given a run.
    pub fn into_runs(mut self) -> impl Iterator<Item = BatchRun> {
        self.runs.remove(&AWAITING_RUN);
        self.runs.into_iter().map(|(run_id, entry)| BatchRun {
            run_id,
            bundle: entry.bundle,
            has_root: entry.has_root,
        })
    }

    /// Adds an encoded record to its run, or rejects it if it is not valid.
    pub(crate) fn add_record(&mut self, kind: RecordKind, origin: &Origin, encoded: Bytes) {
        match kind {
            RecordKind::Span => self.add_span(origin, encoded),
            RecordKind::Log => self.add_log(origin, encoded),
        }
    }

    fn add_span(&mut self, origin: &Origin, encoded: Bytes) {
        let span = match self.place_span(origin, &encoded) {
            Ok(span) => span,
            Err(rejection) => {
                return self.reject_record(RecordKind::Span, origin, &encoded, rejection);
            }
        };
        self.accepted_bytes += encoded.len();
        let entry = self.entry_for(span.run_id, origin);
        entry.has_root |= span.is_root;
        entry.last_group().spans.push(encoded);
    }

    /// Validates a span, and finds the id to store it under.
    fn place_span(&mut self, origin: &Origin, encoded: &Bytes) -> Result<ValidSpan, Rejection> {
        let filer = self.filer_for(origin);
        if !filer.reads_spans()
            && let Some(span) = validate_outline(encoded)
        {
            return Ok(span);
        }
        let mut span = validate_span(encoded.clone(), &mut self.scratch_span, &self.limits)?;
        let filing = filer.file_span(&self.scratch_span);
        if let Some(session) = self.apply_filing(filing, origin) {
            span.run_id = session;
            span.is_root = false;
        }
        Ok(span)
    }

    fn add_log(&mut self, origin: &Origin, encoded: Bytes) {
        match self.run_of_log(origin, encoded.clone()) {
            Ok(run_id) => {
                self.accepted_bytes += encoded.len();
                let entry = self.entry_for(run_id, origin);
                entry.last_group().logs.push(encoded);
            }
            Err(rejection) => self.reject_record(RecordKind::Log, origin, &encoded, rejection),
        }
    }

    fn run_of_log(&mut self, origin: &Origin, encoded: Bytes) -> Result<RunId, Rejection> {
        let log = validate_log(encoded)?;
        if names_only_a_response(&log) {
            return Ok(AWAITING_RUN);
        }
        let filing = self.filer_for(origin).file_log(&log);
        match self.apply_filing(filing, origin) {
            Some(session) => Ok(session),
            None => trace_of_log(&log),
        }
    }

    /// Returns the id to store the record under, if that is not its trace's.
    fn apply_filing(&mut self, filing: Option<Filing>, origin: &Origin) -> Option<RunId> {
        match filing? {
            Filing::Session(session) => Some(session),
            Filing::TraceWithPointer(pointer) => {
                self.add_log(origin, pointer);
                None
            }
        }
    }

    fn filer_for(&mut self, origin: &Origin) -> Filer {
        if !is_same(&self.filer_scope, &origin.scope) {
            self.filer_scope = origin.scope.clone();
            self.filer = Filer::new(&origin.scope);
        }
        self.filer
    }

    /// Adds a group from another batch, and validates its records again. A record names its own
    /// run, but a loss does not, so the group's losses are kept only if `run_id` is known.
    fn add_group(&mut self, run_id: Option<RunId>, group: Group) {
        let origin = Origin {
            resource: group.resource,
            scope: group.scope,
        };
        for span in group.spans {
            self.add_span(&origin, span);
        }
        for log in group.logs {
            self.add_log(&origin, log);
        }
        if let Some(run_id) = run_id {
            for loss in group.losses {
                self.add_loss(run_id, &origin, loss);
            }
        }
    }

    /// Finds or creates a run's entry, and ensures that its last group has this origin.
    fn entry_for(&mut self, run_id: RunId, origin: &Origin) -> &mut RunEntry {
        let entry = self.runs.entry(run_id).or_default();
        let groups = &mut entry.bundle.groups;
        let continues_last_group = groups.last().is_some_and(|last| {
            is_same(&last.resource, &origin.resource) && is_same(&last.scope, &origin.scope)
        });
        if !continues_last_group {
            self.accepted_bytes += origin.resource.len() + origin.scope.len();
            groups.push(Group::new(origin.resource.clone(), origin.scope.clone()));
        }
        entry
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        self.runs.values().flat_map(|entry| &entry.bundle.groups)
    }
}

/// The records of one request share their origin's bytes, so these seldom need to be compared.
fn is_same(left: &[u8], right: &[u8]) -> bool {
    std::ptr::eq(left, right) || left == right
}
