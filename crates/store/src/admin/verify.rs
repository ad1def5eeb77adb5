//! Verification: checks the ledger, the cold files against the ledger, and the catalog against both
//! of those and against the hot files.
//!
//! It takes no lock. The ledger and the catalog are compared as they were at one moment, and each
//! segment is checked against the catalog as it is when the segment's turn comes.

mod ledger;
mod moment;
mod segments;

use std::collections::BTreeSet;

use untaken_ledger::PublicKey;
use untaken_model::Tenant;
use untaken_reports::VerifyReport;

use crate::Store;
use crate::catalog::{self, pins};
use crate::error::{Error, Result};
use crate::monitor::ScanMonitor;
use crate::storage::SegmentWalk;

/// A signed checkpoint that was kept outside the store.
pub struct SavedCheckpoint {
    /// Names the checkpoint in the report.
    pub name: String,
    pub signed_note: String,
}

/// Signatures are checked with `key`. By default that is the store's own key or, if the root key is
/// missing, the one that the ledger names.
pub fn verify(
    store: &Store,
    tenant: &Tenant,
    key: Option<PublicKey>,
    checkpoints: &[SavedCheckpoint],
    monitor: &ScanMonitor,
) -> Result<VerifyReport> {
    let storage = &store.storage;
    storage.objects.backend.evict_all();

    let report = VerifyReport {
        tenants: vec![tenant.clone()],
        ..VerifyReport::default()
    };
    let mut verifier = Verifier {
        store,
        tenant,
        report,
        monitor,
        faulty_cold_segments: BTreeSet::new(),
    };
    match verifier.check_ledger_and_cold_files(key, checkpoints) {
        Err(Error::Ledger(altered @ untaken_ledger::Error::Altered { .. })) => {
            verifier.add_fault(altered.to_string())
        }
        result => result?,
    }
    if store.settings.current().is_damaged {
        verifier.add_fault("the catalog: its retention settings have changed".into());
    }
    verifier.report_damage(storage.catalog.check_integrity())?;
    verifier.report_damage(storage.catalog.read(|tx| pins::verify_checksum(tx, tenant)))?;

    let mut walk = SegmentWalk::new(storage, tenant, monitor);
    while let Some(indexed) = walk.next_segment()? {
        let result = verifier.check_hot_segment(&indexed);
        verifier.report_damage(walk.unless_replaced(&indexed.segment, result))?;
    }

    let cold_segments = storage
        .catalog
        .read(|tx| catalog::segments::cold(tx, tenant))?;
    monitor.add_total(cold_segments.iter().map(|segment| segment.runs).sum());
    for segment in cold_segments {
        monitor.check()?;
        if !verifier.faulty_cold_segments.contains(&segment.id.name) {
            verifier.report_damage(verifier.check_cold_segment(&segment.id))?;
        }
        monitor.add_done(segment.runs);
    }
    Ok(verifier.report)
}

struct Verifier<'a> {
    store: &'a Store,
    tenant: &'a Tenant,
    report: VerifyReport,
    monitor: &'a ScanMonitor,
    /// The names of the cold segments that have been reported already.
    faulty_cold_segments: BTreeSet<String>,
}

impl Verifier<'_> {
    fn add_fault(&mut self, fault: String) {
        self.report.faults.push(fault);
    }

    /// Damage goes in the report. Any other failure means that verification could not be done.
    fn report_damage(&mut self, result: Result<()>) -> Result<()> {
        if let Err(Error::Damaged { path, reason }) = result {
            self.add_fault(format!("{}: {reason}", path.display()));
            return Ok(());
        }
        result
    }
}
