//! Visits the runs of a snapshot, with only a bounded number of them in memory.
//!
//! A scan holds no lock and no transaction. It reads the files that the snapshot lists, so settling,
//! compaction and retention go on meanwhile and change nothing that it sees.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use untaken_model::{Run, Tenant, Time};

use super::Engine;
use super::snapshot::{Snapshot, SnapshotSegment};
use crate::error::{Result, WithPath};
use crate::format::{OverviewFilter, Projection, run_stream};
use crate::monitor::ScanMonitor;

const MAX_READER_THREADS: usize = 4;
/// A reader hands its runs to the visitor in chunks of about this many rows.
const CHUNK_ROWS: usize = 2048;
/// How many chunks a reader may be ahead of the visitor. This is about one segment.
const CHUNKS_AHEAD: usize = 16;

/// The default reads the whole of every run.
pub struct ScanOptions<'a> {
    pub filter: Option<OverviewFilter<'a>>,
    pub projection: Projection,
    pub monitor: ScanMonitor,
}

impl Default for ScanOptions<'_> {
    fn default() -> Self {
        Self {
            filter: None,
            projection: Projection::everything(),
            monitor: ScanMonitor::default(),
        }
    }
}

type Visitor<'a> = dyn FnMut(Run, Time) -> ControlFlow<()> + 'a;

/// What a reader sends to the visitor.
enum Message {
    Runs(Vec<(Run, Time)>),
    EndOfSegment(Result<()>),
}

impl Engine {
    /// Takes a snapshot, and [scans](Snapshot::scan) it.
    pub fn scan(
        &self,
        tenant: &Tenant,
        options: &ScanOptions<'_>,
        visit: impl FnMut(Run, Time) -> ControlFlow<()>,
    ) -> Result<()> {
        self.snapshot(tenant)?.scan(options, visit)
    }
}

impl Snapshot {
    /// Visits the latest version of each run once, with the time of its arrival. `visit` is called on
    /// this thread, and every scan of one snapshot has the same order.
    pub fn scan(
        &self,
        options: &ScanOptions<'_>,
        mut visit: impl FnMut(Run, Time) -> ControlFlow<()>,
    ) -> Result<()> {
        let monitor = &options.monitor;
        let settled_runs: u64 = self.segments.iter().map(|segment| segment.runs).sum();
        let unsettled_runs = self.open_runs.run_ids().count() as u64;
        monitor.add_total(settled_runs + unsettled_runs);
        let mut visit = |run, arrived_at| {
            monitor.flow()?;
            visit(run, arrived_at)
        };
        let flow = with_progress(monitor, unsettled_runs, &mut visit, |visit| {
            self.scan_unsettled(options, visit)
        })?;
        if flow.is_continue() {
            self.scan_segments(options, &mut visit)?;
        }
        monitor.check()
    }

    fn scan_unsettled(
        &self,
        options: &ScanOptions<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<ControlFlow<()>> {
        // A note does not bring back the steps of a run that has been removed.
        let is_left_out = |run_id| self.open_runs.removed.contains(&run_id);
        let filter = options.filter.as_ref();
        for group in self.open_runs.row_groups() {
            let flow =
                run_stream::visit_runs(group, &is_left_out, filter, &options.projection, visit)?;
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Of `n` readers, each takes every `n`th segment. The visitor goes round them in turn.
    fn scan_segments(&self, options: &ScanOptions<'_>, visit: &mut Visitor<'_>) -> Result<()> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let reader_count = cores.min(MAX_READER_THREADS).min(self.segments.len());
        thread::scope(|scope| {
            let mut receivers = Vec::new();
            for first in 0..reader_count {
                let (sender, receiver) = sync_channel(CHUNKS_AHEAD);
                let segments = self.segments[first..].iter().step_by(reader_count);
                thread::Builder::new()
                    .name("scan".into())
                    .spawn_scoped(scope, move || {
                        self.send_segments(segments, options, &sender)
                    })
                    .with_path(&self.storage.folder)?;
                receivers.push(receiver);
            }
            // Returning drops the receivers, which stops the readers.
            for (segment, receiver) in self.segments.iter().zip(receivers.iter().cycle()) {
                options.monitor.check()?;
                let flow = with_progress(&options.monitor, segment.runs, visit, |visit| {
                    receive_segment(receiver, visit)
                })?;
                if flow.is_break() {
                    break;
                }
            }
            Ok(())
        })
    }

    fn send_segments<'s>(
        &self,
        segments: impl Iterator<Item = &'s SnapshotSegment>,
        options: &ScanOptions<'_>,
        sender: &SyncSender<Message>,
    ) {
        for segment in segments {
            let result = self.send_runs(segment, options, sender);
            let result = result.map_err(|error| self.explain_failure(segment, error));
            if sender.send(Message::EndOfSegment(result)).is_err() {
                return;
            }
        }
    }

    fn send_runs(
        &self,
        segment: &SnapshotSegment,
        options: &ScanOptions<'_>,
        sender: &SyncSender<Message>,
    ) -> Result<()> {
        let mut chunk = Vec::new();
        let mut rows = 0;
        let mut add_to_chunk = |run: Run, arrived_at| {
            rows += run.row_counts().iter().sum::<usize>();
            chunk.push((run, arrived_at));
            if rows >= CHUNK_ROWS {
                rows = 0;
                let full_chunk = Message::Runs(std::mem::take(&mut chunk));
                if sender.send(full_chunk).is_err() {
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        };

        let reader = self
            .storage
            .segment_reader(&segment.id, segment.files.clone());
        let is_left_out = |run_id| segment.superseded.contains(&run_id);
        let filter = options.filter.as_ref();
        let projection = &options.projection;
        _ = run_stream::visit_runs(&reader, &is_left_out, filter, projection, &mut add_to_chunk)?;
        _ = sender.send(Message::Runs(chunk));
        Ok(())
    }
}

/// Has `read` visit some of `run_count` runs. Each counts as done once it has been visited, and those
/// that are left out count at the end.
fn with_progress(
    monitor: &ScanMonitor,
    run_count: u64,
    visit: &mut Visitor<'_>,
    read: impl FnOnce(&mut Visitor<'_>) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    let mut remaining = run_count;
    let flow = read(&mut |run, arrived_at| {
        visit(run, arrived_at)?;
        if remaining > 0 {
            remaining -= 1;
            monitor.add_done(1);
        }
        ControlFlow::Continue(())
    })?;
    if flow.is_continue() {
        monitor.add_done(remaining);
    }
    Ok(flow)
}

fn receive_segment(
    receiver: &Receiver<Message>,
    visit: &mut Visitor<'_>,
) -> Result<ControlFlow<()>> {
    for message in receiver {
        match message {
            Message::Runs(runs) => {
                for (run, arrived_at) in runs {
                    if visit(run, arrived_at).is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
            Message::EndOfSegment(result) => return result.map(ControlFlow::Continue),
        }
    }
    // The reader has panicked, and the end of its scope passes the panic on.
    Ok(ControlFlow::Break(()))
}
