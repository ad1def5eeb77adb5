//! Storing spans and log records. A method that stores anything blocks until it is durable.

use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_assembly::{RuleSections, Rules};
use untaken_ingest::Batch;
use untaken_ingest::file::{self, FileError, Location};
use untaken_store::{AppendReport, DuplicateCheck, Event};

use crate::{Failure, Service, now};

/// How many reasons for rejection the report of a file lists.
const MAX_REASONS: usize = 20;

/// What became of the spans and log records of one batch.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Imported")]
pub struct ImportReport {
    pub stored: u64,
    pub repeated: u64,
    pub rejected: u64,
    pub reasons: String,
}

impl Service {
    /// Stores each record under the tenant that it names, or else under this service's. A record
    /// that names a tenant which the caller lacks is rejected.
    pub fn append(
        &self,
        batch: Batch,
        duplicate_check: DuplicateCheck,
    ) -> Result<AppendReport, Failure> {
        let engine = &self.store.engine;
        let batches = batch.split_by_tenant(&self.tenant, |tenant| self.caller.has_tenant(tenant));

        let mut total = AppendReport::default();
        for (tenant, batch) in batches {
            let report = engine.append(&tenant, batch, duplicate_check, now())?;
            total.stored += report.stored;
            total.duplicates += report.duplicates;
            total.rejections.merge(&report.rejections);
        }
        Ok(total)
    }

    /// Appends, and checks for duplicates at once so that the report can count them.
    pub fn import_batch(&self, batch: Batch) -> Result<ImportReport, Failure> {
        let report = self.append(batch, DuplicateCheck::Now)?;
        Ok(ImportReport {
            stored: report.stored,
            repeated: report.duplicates,
            rejected: report.rejections.total(),
            reasons: report.rejections.to_string(),
        })
    }

    /// Imports a file in any form that `untaken import` reads, except Parquet. It fails if all of the file is
    /// rejected.
    pub fn import_file(
        &self,
        content: &[u8],
        workflow: Option<&str>,
    ) -> Result<ImportReport, Failure> {
        let mut import = FileImport {
            service: self,
            workflow,
            total: ImportReport::default(),
            reasons: Vec::new(),
            failure: None,
        };
        file::read(content, self.limits(), &mut import);
        import.finish()
    }

    /// Fails unless the store runs under each section of rules that has one of these fingerprints.
    pub fn require_rules<'f>(
        &self,
        mut fingerprints: impl Iterator<Item = &'f str>,
    ) -> Result<(), Failure> {
        let rules = Rules::clone(&self.store.settings.rules());
        let in_force = RuleSections::from(rules).fingerprints();
        if fingerprints.all(|wanted| in_force.iter().any(|section| section == wanted)) {
            return Ok(());
        }
        Err(Failure::invalid(
            "the server runs under other [actions], [privacy], [prices] or [[dialect]] settings than this configuration; restart it with these, or run `untaken maintain`",
        ))
    }

    /// Adds decisions of Open Policy Agent to the ledger, each with its id. Returns how many were
    /// new.
    pub fn record_opa_decisions(&self, decisions: Vec<(String, Event)>) -> Result<u64, Failure> {
        let ledger = &self.store.ledger;
        Ok(ledger.record_opa_decisions(&self.tenant, &self.requester(), decisions)?)
    }
}

/// Imports the batches of one file, and adds up their reports.
struct FileImport<'s> {
    service: &'s Service,
    workflow: Option<&'s str>,
    total: ImportReport,
    reasons: Vec<String>,
    /// A failure of the store, which ends the import.
    failure: Option<Failure>,
}

impl FileImport<'_> {
    fn add(&mut self, report: ImportReport) {
        self.total.stored += report.stored;
        self.total.repeated += report.repeated;
        self.total.rejected += report.rejected;
        if report.rejected > 0 && self.reasons.len() < MAX_REASONS {
            self.reasons.push(report.reasons);
        }
    }

    fn finish(self) -> Result<ImportReport, Failure> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let total = self.total;
        let reasons = self.reasons.join("; ");
        if total.stored == 0 && total.repeated == 0 && total.rejected > 0 {
            return Err(Failure::invalid(reasons));
        }
        Ok(ImportReport { reasons, ..total })
    }
}

impl file::Receiver for FileImport<'_> {
    fn on_batch(&mut self, mut batch: Batch) -> ControlFlow<()> {
        if let Some(workflow) = self.workflow {
            batch.set_workflow(workflow);
        }
        match self.service.import_batch(batch) {
            Ok(report) => self.add(report),
            Err(failure) => self.failure = Some(failure),
        }
        if self.failure.is_some() {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    fn on_error(&mut self, location: Location, error: FileError) {
        let rejected = error.count();
        self.add(ImportReport {
            rejected,
            reasons: format!("the file{location}: {error}"),
            ..ImportReport::default()
        });
    }
}
