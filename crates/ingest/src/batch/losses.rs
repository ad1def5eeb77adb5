//! Records a [`Loss`] in each run that rejected input belonged to, so that the run is known to be
//! incomplete.

use std::io::{self, Read};

use foldhash::HashSet;
use memchr::memmem;
use untaken_codec::id_scan::{MAX_MATCH_BYTES, find_ids};
use untaken_codec::proto::{RecordKind, TRACE_ID_BYTES};
use untaken_codec::{Loss, Rejection};
use untaken_model::RunId;

use super::{Batch, Origin};
use crate::rejection_counts::RejectionCounts;
use crate::signal::Signal;

/// The tag and the length with which the trace id of an encoded span begins.
const SPAN_TRACE_ID_HEADER: &[u8] = b"\x0a\x10";

/// How much of a rejected body is read at a time.
const SCAN_CHUNK_BYTES: u64 = 256 << 10;

/// The scan of a rejected body stops once it has found this many records.
const MAX_SCANNED_RECORDS: usize = 100_000;

impl Batch {
    /// Drops the records and the counts of rejections, and keeps the losses. This is for a request
    /// that is rejected as a whole.
    pub fn keep_only_losses(&mut self) {
        for entry in self.runs.values_mut() {
            for group in &mut entry.bundle.groups {
                group.spans.clear();
                group.logs.clear();
            }
            entry.has_root = false;
        }
        self.rejections = RejectionCounts::default();
    }

    /// Adds a loss for each record whose ids can be found in a body that is rejected as a whole.
    ///
    /// The body may be of any size, because only one chunk of it is in memory at a time. If reading
    /// fails, the losses that were found up to that point are kept.
    pub fn add_losses_for_body(
        &mut self,
        rejection: Rejection,
        signal: Signal,
        mut body: impl Read,
    ) {
        let Some(kind) = signal.record_kind() else {
            return;
        };
        let mut window = Vec::new();
        let mut seen_ids = HashSet::default();
        while seen_ids.len() < MAX_SCANNED_RECORDS {
            let bytes_read = io::copy(&mut body.by_ref().take(SCAN_CHUNK_BYTES), &mut window);
            for ids in find_ids(&window) {
                let is_unseen = seen_ids.insert(ids);
                if is_unseen {
                    let loss = Loss::rejected(rejection, ids.span_id, kind);
                    self.add_loss(ids.run_id, &Origin::default(), loss);
                }
            }

            let is_last_chunk = !matches!(bytes_read, Ok(SCAN_CHUNK_BYTES));
            if is_last_chunk {
                break;
            }
            // Ids at the end of the window may be incomplete, so the end is scanned again together
            // with the next chunk.
            window.drain(..window.len() - MAX_MATCH_BYTES);
        }
    }

    /// Counts a record as rejected, and adds a loss to its run if the run can be identified.
    /// `record` is the record's protobuf or its JSON.
    pub(crate) fn reject_record(
        &mut self,
        kind: RecordKind,
        origin: &Origin,
        record: &[u8],
        rejection: Rejection,
    ) {
        self.rejections.add(rejection, 1);
        if matches!(
            rejection,
            Rejection::InvalidTraceId | Rejection::LogWithoutTraceId
        ) {
            return;
        }
        if let Some(run_id) = run_id_of_rejected_record(record) {
            let loss = Loss::rejected_record(rejection, record, kind);
            self.add_loss(run_id, origin, loss);
        }
    }

    /// Adds a loss for rejected text, if the text looks like a chat transcript. A transcript has no
    /// trace id, so the loss becomes a run of its own, whose id is a hash of the text.
    pub(crate) fn add_loss_if_transcript(&mut self, text: &[u8]) {
        let contains = |key: &[u8]| memmem::find(text, key).is_some();
        if !contains(b"\"messages\"") || !contains(b"\"role\"") {
            return;
        }
        let hash = blake3::hash(text);
        if let Some(run_id) = RunId::from_bytes(&hash.as_bytes()[..TRACE_ID_BYTES]) {
            let loss = Loss::rejected(Rejection::UnreadableTranscript, None, RecordKind::Span);
            self.add_loss(run_id, &Origin::default(), loss);
        }
    }

    pub(crate) fn add_loss(&mut self, run_id: RunId, origin: &Origin, loss: Loss) {
        let entry = self.entry_for(run_id, origin);
        entry.last_group().losses.push(loss);
    }
}

fn run_id_of_rejected_record(record: &[u8]) -> Option<RunId> {
    // An encoded span begins with its trace id, whatever is wrong with the rest of it.
    if let Some(after_header) = record.strip_prefix(SPAN_TRACE_ID_HEADER)
        && let Some(trace_id) = after_header.get(..TRACE_ID_BYTES)
        && let Some(run_id) = RunId::from_bytes(trace_id)
    {
        return Some(run_id);
    }
    find_ids(record).next().map(|ids| ids.run_id)
}
