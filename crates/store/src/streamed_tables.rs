//! The SQL tables that are not files of the hot tier: the aggregates, the ledger, findings and their
//! signals, and the cold tier's actions. Each is produced a batch at a time.

use std::ops::{ControlFlow, Range};

use arrow::array::RecordBatch;
use serde::Deserialize;
use untaken_model::table::{Row, Table};
use untaken_model::{
    Aggregate, ClosedSet, FindingRow, LedgerRow, RunId, SignalRow, SpanId, Tenant, Text, Time,
};
use untaken_retention::cold_extract::is_consequential;

use crate::error::{FirstError, Result};
use crate::evidence::{ALL_TIME, ColdSelection};
use crate::format::columns::{self, RowKey};
use crate::{ScanMonitor, Snapshot, Store};

const BATCH_ROWS: usize = 4096;

/// A callback for each batch, which returns `Break` to stop.
type BatchSink<'a> = &'a mut dyn FnMut(RecordBatch) -> ControlFlow<()>;

impl Store {
    /// `table` is one of `untaken_model::STREAMED`. Its batches have the stored schema.
    pub fn stream_table(
        &self,
        tenant: &Tenant,
        table: &Table,
        now: Time,
        sink: BatchSink<'_>,
    ) -> Result<()> {
        if table.name == Aggregate::TABLE.name {
            self.stream_aggregates(tenant, sink)
        } else if table.name == LedgerRow::TABLE.name {
            self.stream_ledger(tenant, sink)
        } else if table.name == FindingRow::TABLE.name {
            self.stream_findings(tenant, now, sink)
        } else if table.name == SignalRow::TABLE.name {
            self.stream_signals(tenant, sink)
        } else {
            self.stream_cold_actions(tenant, sink)
        }
    }

    /// Takes a snapshot of these hours, and streams their aggregates as they are at the same moment.
    /// `sink` is called in a transaction, so it must not wait.
    pub fn snapshot_with_aggregates(
        &self,
        tenant: &Tenant,
        hours: &Range<Time>,
        sink: BatchSink<'_>,
    ) -> Result<Snapshot> {
        let mut batcher = Batcher::new(tenant, sink);
        let add_row = |row| batcher.add(None, None, row);
        let snapshot = self
            .engine
            .snapshot_visiting_aggregates(tenant, hours, add_row)?;
        batcher.finish()?;
        Ok(snapshot)
    }

    fn stream_aggregates(&self, tenant: &Tenant, sink: BatchSink<'_>) -> Result<()> {
        let mut batcher = Batcher::new(tenant, sink);
        self.engine
            .visit_aggregates(tenant, |row| batcher.add(None, None, row))?;
        batcher.finish()
    }

    fn stream_ledger(&self, tenant: &Tenant, sink: BatchSink<'_>) -> Result<()> {
        let mut batcher = Batcher::new(tenant, sink);
        self.ledger.visit_lines(tenant, |number, line| {
            let (run_id, row) = parse_ledger_line(number, line);
            batcher.add(run_id, None, row)
        })?;
        batcher.finish()
    }

    fn stream_findings(&self, tenant: &Tenant, now: Time, sink: BatchSink<'_>) -> Result<()> {
        let mut batcher = Batcher::new(tenant, sink);
        for finding in self.findings.list(tenant, now)? {
            if batcher.add(None, None, finding.into_row()).is_break() {
                break;
            }
        }
        batcher.finish()
    }

    fn stream_signals(&self, tenant: &Tenant, sink: BatchSink<'_>) -> Result<()> {
        let mut batcher = Batcher::new(tenant, sink);
        self.findings.visit_signals(tenant, |finding, kind, run| {
            let row = SignalRow {
                finding: finding.0.clone(),
                kind: kind.as_str().into(),
                span_id: run.span_id,
            };
            batcher.add(Some(run.run_id), None, row)
        })?;
        batcher.finish()
    }

    fn stream_cold_actions(&self, tenant: &Tenant, sink: BatchSink<'_>) -> Result<()> {
        let mut batcher = Batcher::new(tenant, sink);
        self.cold.visit_segments(
            tenant,
            &ColdSelection::Period(ALL_TIME),
            &ScanMonitor::default(),
            |reader, records| {
                let mut flow = ControlFlow::Continue(());
                reader.visit_runs(records, |record, run| {
                    let Some(mut run) = run else { return Ok(()) };
                    self.cold.unredact(tenant, &record, &mut run)?;
                    for action in run.actions.into_iter().filter(is_consequential) {
                        flow = batcher.add(Some(run.run_id), Some(record.entry.arrived_at), action);
                    }
                    Ok(())
                })?;
                Ok(flow)
            },
        )?;
        batcher.finish()
    }
}

/// Reads the line as plain JSON, so that an entry of a kind that this release does not know still
/// gets a row. Also returns the run that the entry is about.
fn parse_ledger_line(number: u64, line: &[u8]) -> (Option<RunId>, LedgerRow) {
    let entry: serde_json::Value = serde_json::from_slice(line).unwrap_or_default();
    let text = |field: &str| entry[field].as_str().map(Text::from);
    let row = LedgerRow {
        line: number as i64,
        noted_at: Time::deserialize(&entry["at"]).ok(),
        kind: text("kind"),
        span_id: entry["span_id"].as_str().and_then(SpanId::from_hex),
        outcome: text("outcome"),
        policy_version: text("policy_version"),
        asked_by: text("by"),
        entry: Text::from_utf8_lossy(line),
    };
    (entry["run_id"].as_str().and_then(RunId::from_hex), row)
}

/// Gathers rows into batches.
struct Batcher<'a, 'sink, R> {
    tenant: &'a Tenant,
    sink: BatchSink<'sink>,
    keys: Vec<RowKey>,
    rows: Vec<R>,
    /// Whether the sink wants more.
    flow: ControlFlow<()>,
    first_error: FirstError,
}

impl<'a, 'sink, R: Row> Batcher<'a, 'sink, R> {
    fn new(tenant: &'a Tenant, sink: BatchSink<'sink>) -> Self {
        Self {
            tenant,
            sink,
            keys: Vec::new(),
            rows: Vec::new(),
            flow: ControlFlow::Continue(()),
            first_error: FirstError::default(),
        }
    }

    fn add(&mut self, run_id: Option<RunId>, arrived_at: Option<Time>, row: R) -> ControlFlow<()> {
        self.flow?;
        self.keys
            .push(RowKey::new(self.tenant, run_id, 0, arrived_at));
        self.rows.push(row);
        if self.rows.len() == BATCH_ROWS {
            self.emit();
        }
        self.flow
    }

    fn finish(mut self) -> Result<()> {
        if self.flow.is_continue() {
            self.emit();
        }
        self.first_error.into_result()
    }

    fn emit(&mut self) {
        let batch = columns::to_record_batch(
            columns::schema(&R::TABLE),
            self.keys.iter().collect(),
            self.rows.iter().collect(),
        );
        self.keys.clear();
        self.rows.clear();
        self.flow = match self.first_error.record(batch) {
            Some(batch) => (self.sink)(batch),
            None => ControlFlow::Break(()),
        };
    }
}
