//! Erasure. It rewrites the hot files and payloads that hold a run, and destroys the secret that
//! decrypts the personal part of each of the run's cold records. It never changes a cold file.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use untaken_codec::Records;
use untaken_dialects::search::contains_identifier;
use untaken_model::{RunId, Tenant, Text, Time};
use untaken_privacy::Identifier;
use untaken_retention::{Planner, RetentionConfig, RetentionReport, cold_extract};

use super::Retention;
use super::hot_pass::HotPass;
use crate::catalog::{clock, cold, erasures, missing_turns, pins};
use crate::engine::SettleScope;
use crate::error::{FirstError, Result};
use crate::ledger_entry::{Event, Outbox, Requester, commitment};
use crate::random;
use crate::session_key::session_tag;
use crate::signals;
use crate::storage::MaintenanceLock;

#[derive(Clone, Copy)]
pub struct EraseRequest<'a> {
    pub run_ids: &'a [RunId],
    /// The person or conversation by which the runs were found. The ledger gets only a salted
    /// hash of it.
    pub subject: Option<&'a str>,
    pub is_dry_run: bool,
}

/// What an erasure did, or in a dry run would do.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Erased")]
pub struct EraseReport {
    pub runs: Vec<RunId>,
    /// The runs that were not erased, because they are under a legal hold.
    pub held: Vec<RunId>,
    /// The ledger holds a salted hash of the person or conversation. This is the salt, which you need
    /// to check that hash. The store does not keep it.
    pub salt: Option<String>,
    /// True if some erased data remains until the reads and backups that were under way have ended,
    /// and the next retention pass has run.
    pub lingers: bool,
    /// A description of each of `runs` and `held`.
    pub about: Vec<ErasedRun>,
    /// The arguments, each as `tool.argument`, whose numbers are readable in cold files of format
    /// version 1. Those numbers cannot be erased.
    pub numbers_kept: BTreeSet<String>,
    /// When a person is erased: how many other runs contain the value that was searched for, but
    /// not as anyone's name or id. They are kept.
    pub namesakes: u64,
    /// The tenants that were not searched.
    pub other_tenants: Vec<Tenant>,
}

/// Enough about a run for a user to recognise it.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "About")]
pub struct ErasedRun {
    pub run_id: RunId,
    pub started_at: Option<Time>,
    pub workflow: Option<Text>,
    pub session: Option<Text>,
    pub user_id: Option<Text>,
}

/// An erased run's place in its session.
struct ErasedTurn {
    session_tag: u32,
    started_at: Option<Time>,
}

impl Retention {
    /// When this returns, no file holds the runs' payloads or hot rows, unless the report says
    /// that something [lingers](EraseReport::lingers).
    pub fn erase(
        &self,
        tenant: &Tenant,
        request: EraseRequest<'_>,
        requester: &Requester,
    ) -> Result<EraseReport> {
        if !request.is_dry_run {
            // Settling moves pending records out of their batch files and into segments, where the
            // purge below finds them. It also writes the runs' cold records.
            self.engine.settle(SettleScope::All, requester.at)?;
        }
        let lock = self.storage.lock_maintenance()?;
        let mut report = self.plan_erasure(tenant, request.run_ids, requester.at)?;
        if request.is_dry_run || report.runs.is_empty() {
            return Ok(report);
        }

        self.spare_other_invocations(&lock, tenant, &report.runs, request.subject, requester.at);

        let mut subject_commitment = None;
        if let Some(subject) = request.subject {
            let salt = hex::encode(random::bytes::<16>()?);
            subject_commitment = Some(commitment(&salt, subject));
            report.salt = Some(salt);
        }
        let mut outbox = Outbox::new(requester.at);
        for &run_id in &report.runs {
            outbox.add_by(
                requester,
                Event::Erasure {
                    run_id,
                    subject: subject_commitment.clone(),
                },
            );
        }
        let turns = self.list_turns(tenant, &report.runs)?;
        // Once this commits, the next retention pass finishes the erasure even if we crash.
        self.storage.catalog.write(|tx| {
            for &run_id in &report.runs {
                erasures::erase(tx, tenant, run_id, requester.at)?;
            }
            for turn in &turns {
                missing_turns::add_erased(
                    tx,
                    tenant,
                    turn.session_tag,
                    turn.started_at,
                    requester.at,
                )?;
            }
            signals::remove_runs(tx, tenant, &report.runs, requester.at)?;
            outbox.post(tx, tenant)
        })?;
        self.engine.forget_open_runs(tenant);
        self.purge_erased_runs(&lock, tenant, requester.at)?;
        // The rest may wait for readers, and settling need not wait with it.
        drop(lock);
        self.ledger.flush_or_log(tenant);

        let are_objects_deleted =
            self.storage
                .collector
                .delete_retired_now()
                .unwrap_or_else(|error| {
                    tracing::error!("{error}");
                    false
                });
        let are_secrets_scrubbed = self.storage.catalog.scrub_deleted_rows()?;
        report.lingers = !are_objects_deleted || !are_secrets_scrubbed;
        Ok(report)
    }

    /// The runs are hidden from readers before their segments are rewritten, so their sessions must
    /// be marked at once.
    fn list_turns(&self, tenant: &Tenant, run_ids: &[RunId]) -> Result<Vec<ErasedTurn>> {
        let keys = self.keyring.get_or_create(tenant)?;
        let mut turns = Vec::new();
        for &run_id in run_ids {
            // A run that cannot be read can still be erased.
            if let Ok(run) = self.engine.read_run(tenant, run_id)
                && let Some(session_tag) = session_tag(&run, &keys)
            {
                turns.push(ErasedTurn {
                    session_tag,
                    started_at: run.overview.started_at,
                });
            }
        }
        Ok(turns)
    }

    /// Moves the spans that may be another customer's out of the runs. A run that cannot be read must
    /// still be erased, so a failure only leaves its spans where they are.
    fn spare_other_invocations(
        &self,
        lock: &MaintenanceLock<'_>,
        tenant: &Tenant,
        run_ids: &[RunId],
        subject: Option<&str>,
        now: Time,
    ) {
        let mut identifiers = Vec::from_iter(subject.and_then(Identifier::new));
        // The records of the person `crm:4471` hold only `4471`.
        if let Some((_kind, id)) = subject.and_then(|subject| subject.rsplit_once(':')) {
            let Some(identifier) = Identifier::new(id) else {
                return;
            };
            identifiers.push(identifier);
        }
        let holds_subject = |records: &Records| {
            let mut identifiers = identifiers.iter();
            identifiers.any(|identifier| contains_identifier(records, identifier))
        };
        for &run_id in run_ids {
            let engine = &self.engine;
            if let Err(error) = engine.set_aside_unplaced(lock, tenant, run_id, &holds_subject, now)
            {
                tracing::error!("run {run_id} is erased whole: {error}");
            }
        }
    }

    /// Sorts the runs into those to erase and those that are held. This changes nothing.
    fn plan_erasure(&self, tenant: &Tenant, run_ids: &[RunId], now: Time) -> Result<EraseReport> {
        let catalog = &self.storage.catalog;
        // Neither a corrupted pin nor a wrong clock may lift a legal hold.
        catalog.read(|tx| pins::verify_checksum(tx, tenant))?;
        let now = catalog.read(|tx| clock::expiry_time(tx, now))?;

        let mut report = EraseReport::default();
        for &run_id in run_ids {
            report.about.push(self.describe_run(tenant, run_id));
            let run_pins = catalog.read(|tx| pins::in_force_on_run(tx, tenant, run_id, now))?;
            if run_pins.iter().any(|pin| pin.hold) {
                report.held.push(run_id);
            } else {
                report.runs.push(run_id);
                report
                    .numbers_kept
                    .extend(self.unerasable_numbers(tenant, run_id)?);
            }
        }
        Ok(report)
    }

    fn describe_run(&self, tenant: &Tenant, run_id: RunId) -> ErasedRun {
        // A run that cannot be read, such as a trace of log records alone, can still be erased.
        let overview = self
            .engine
            .read_run(tenant, run_id)
            .unwrap_or_default()
            .overview;
        ErasedRun {
            run_id,
            started_at: overview.started_at,
            workflow: overview.workflow,
            session: overview.session,
            user_id: overview.user_id,
        }
    }

    /// See [`EraseReport::numbers_kept`].
    fn unerasable_numbers(&self, tenant: &Tenant, run_id: RunId) -> Result<BTreeSet<String>> {
        let catalog = &self.storage.catalog;
        let mut arguments = BTreeSet::new();
        for record in catalog.read(|tx| cold::all_versions(tx, tenant, run_id))? {
            // Only format version 1 wrote no checksum.
            let is_format_version_1 = record.entry.location.checksum.is_none();
            if !is_format_version_1 {
                continue;
            }
            let reader = catalog.read(|tx| self.storage.open_segment(tx, &record.entry.segment))?;
            if let Some(run) = reader.read_run(&record.entry)? {
                arguments.extend(cold_extract::unredacted_number_arguments(&run));
            }
        }
        Ok(arguments)
    }

    /// A pass in which nothing expires or is sampled out, so that only erased runs are removed.
    fn purge_erased_runs(
        &self,
        lock: &MaintenanceLock<'_>,
        tenant: &Tenant,
        now: Time,
    ) -> Result<()> {
        let config = RetentionConfig::keep_everything();
        let rules = self.settings.rules();
        let pass = HotPass {
            retention: self,
            lock,
            tenant,
            planner: Planner::new(&config, &rules.actions, now),
            now,
            is_dry_run: false,
        };
        let mut first_error = FirstError::default();
        pass.run(&mut RetentionReport::default(), &mut first_error)?;
        first_error.into_result()
    }
}
