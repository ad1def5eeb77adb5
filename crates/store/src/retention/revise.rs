//! Revision: brings stored runs into line with today's `[actions]`, `[prices]`, `[privacy]` and
//! `[[dialect]]`.
//!
//! It commits one segment at a time. After a crash it can simply be run again.

mod run;

use std::collections::BTreeSet;
use std::sync::Arc;

use untaken_assembly::Rules;
use untaken_model::{Tenant, Time};
use untaken_retention::aggregates::AggregateDelta;
use untaken_retention::{RevisionReport, cold_extract};

use self::run::RunReviser;
use super::Retention;
use crate::catalog::segments::{self, Segment};
use crate::catalog::{aggregates, tenants};
use crate::error::Result;
use crate::format::{PayloadReader, SegmentWriter};
use crate::settings::{PendingRevision, StoredSettings};
use crate::signals::{RunRows, SignalDelta, SignalReader};
use crate::storage::MaintenanceLock;

/// A callback that takes the number of runs revised so far, and the total.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

#[derive(Clone, Copy)]
pub struct RevisionRequest<'a> {
    /// `None` means every tenant.
    pub tenant: Option<&'a Tenant>,
    /// The store's owner has confirmed that stored values may be masked, which cannot be undone.
    pub may_mask: bool,
    pub is_dry_run: bool,
    pub now: Time,
}

impl Retention {
    pub fn revise(&self, request: RevisionRequest<'_>) -> Result<RevisionReport> {
        let settings = self.settings.current();
        let pending = &settings.pending_revision;
        let masks = request.may_mask && pending.needs_masking();
        if !masks && !pending.effects_and_prices && !pending.dialects {
            return Ok(RevisionReport::default());
        }
        let mut rules = Rules::clone(&settings.rules);
        if !masks && let Some(earlier_privacy) = &pending.privacy_before_tightening {
            rules.privacy = earlier_privacy.clone();
        }

        let lock = self.storage.lock_maintenance()?;
        let tenants = match request.tenant {
            Some(tenant) => vec![tenant.clone()],
            None => self.storage.catalog.read(tenants::list)?,
        };
        let mut revision = Revision {
            retention: self,
            lock: &lock,
            request,
            reviser: RunReviser {
                rules,
                masks,
                has_new_dialects: pending.dialects,
            },
            current_fingerprint: settings.rules_fingerprint,
            report: RevisionReport::default(),
        };
        for tenant in &tenants {
            revision.revise_tenant(tenant)?;
        }
        if !request.is_dry_run && request.tenant.is_none() {
            self.mark_revised(settings.rules_fingerprint, masks)?;
        }
        Ok(revision.report)
    }

    fn mark_revised(&self, rules_fingerprint: u32, has_masked: bool) -> Result<()> {
        self.settings.update(|tx| {
            let mut latest = StoredSettings::load(tx)?;
            // If the rules have changed again meanwhile, another revision is still due.
            if latest.rules_fingerprint != rules_fingerprint {
                return Ok(latest);
            }
            if has_masked {
                latest.pending_revision = PendingRevision::default();
            } else {
                latest.pending_revision.effects_and_prices = false;
                latest.pending_revision.dialects = false;
            }
            Ok(latest)
        })
    }
}

struct Revision<'a> {
    retention: &'a Retention,
    lock: &'a MaintenanceLock<'a>,
    request: RevisionRequest<'a>,
    reviser: RunReviser,
    /// A run that was assembled under the rules with this fingerprint needs no revision.
    current_fingerprint: u32,
    report: RevisionReport,
}

impl Revision<'_> {
    fn revise_tenant(&mut self, tenant: &Tenant) -> Result<()> {
        let retention = self.retention;
        let mut finished_names = BTreeSet::new();
        // The segments are listed afresh each time, since settling may have merged some of them.
        loop {
            let all_segments = retention
                .storage
                .catalog
                .read(|tx| segments::hot(tx, tenant))?;
            let (finished, remaining): (Vec<Segment>, Vec<Segment>) = all_segments
                .into_iter()
                .partition(|segment| finished_names.contains(&segment.id.name));
            if let Some(progress) = &retention.revision_progress {
                progress(
                    count_runs(&finished),
                    count_runs(&finished) + count_runs(&remaining),
                );
            }
            let Some(segment) = remaining.first() else {
                break;
            };

            let replacement_name = self.revise_segment(tenant, segment)?;
            finished_names.insert(segment.id.name.clone());
            finished_names.extend(replacement_name);
            if !self.request.is_dry_run {
                retention
                    .engine
                    .settle_between_steps(self.lock, self.request.now)?;
            }
        }
        if !self.request.is_dry_run {
            retention.cold.flush(self.lock, tenant, self.request.now)?;
            retention.ledger.flush_or_log(tenant);
        }
        Ok(())
    }

    /// Returns the name of the new segment, if one has replaced this one.
    fn revise_segment(&mut self, tenant: &Tenant, segment: &Segment) -> Result<Option<String>> {
        let storage = &self.retention.storage;
        let (reader, entries) = storage.open_segment_with_entries(&segment.id)?;
        // Superseded rows cannot be masked, so they must be dropped from the files.
        let mut must_replace = self.reviser.masks && segment.superseded_runs > 0;
        let is_up_to_date = entries
            .iter()
            .all(|entry| entry.location.rules_fingerprint == self.current_fingerprint);
        if is_up_to_date && !must_replace {
            return Ok(None);
        }

        let keys = self.retention.keyring.get_or_create(tenant)?;
        let mut payload_reader = PayloadReader::new(&storage.objects, &keys);
        let mut writer = SegmentWriter::new(&storage.objects, tenant, &keys, segment.id.tier)?;
        let mut delta = AggregateDelta::default();
        let signal_reader = SignalReader::new(&keys, self.retention.settings.current());
        let mut signals = SignalDelta::default();
        reader.visit_runs(entries, |mut entry, mut rows| {
            let payloads = payload_reader.read_settled(&entry)?;
            if let Some(run) = &mut rows
                && entry.location.rules_fingerprint != self.current_fingerprint
            {
                // A thinned run has fewer rows than assembling its payloads would give.
                let whole_payloads = if entry.dedup.is_empty() {
                    payloads.as_ref()
                } else {
                    None
                };
                let revised = self.reviser.revise(run, whole_payloads, &keys);
                // A revised run keeps its earlier masks and cost, so it follows no one set of rules.
                entry.location.rules_fingerprint = 0;
                if revised != *run {
                    must_replace = true;
                    self.reviser.count_changes(run, &revised, &mut self.report);
                    delta.subtract_run(run, entry.arrived_at);
                    delta.add_run(&revised, entry.arrived_at);
                    let next = RunRows::of(&entry, Some(&revised));
                    let previous = RunRows::of(&entry, Some(run));
                    signals.add_run(signal_reader.read(entry.run_id, next, Some(previous)));
                }
                // A cold record never changes, so a different extract needs a new version.
                if cold_extract::has_extract(&revised)
                    && cold_extract::extract(&revised) != cold_extract::extract(run)
                {
                    entry.version += 1;
                    entry.cold_pending = true;
                }
                *run = revised;
            }
            if !self.request.is_dry_run {
                writer.add(entry, rows, payloads)?;
            }
            Ok(())
        })?;
        if self.request.is_dry_run || !must_replace {
            return Ok(None);
        }

        let replacement = writer.finish()?;
        storage.catalog.write(|tx| {
            if let Some(replacement) = &replacement {
                segments::publish(tx, tenant, replacement)?;
            }
            segments::delete(tx, &segment.id)?;
            signals.apply(tx, tenant, self.request.now)?;
            aggregates::apply(tx, tenant, delta)
        })?;
        storage.retire_segment(&segment.id);
        Ok(replacement.map(|replacement| replacement.id.name))
    }
}

fn count_runs(segments: &[Segment]) -> u64 {
    segments.iter().map(|segment| segment.runs).sum()
}
