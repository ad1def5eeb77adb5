//! A change to what is remembered of one workflow's runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use untaken_findings::across_runs::shift::{Dimension, Version, VersionCounts};
use untaken_findings::across_runs::{RunProfile, WorkflowHistory};
use untaken_model::{ClosedSet, RunId};

use super::extremes::HistoryChange;
use super::shift_runs::ShiftRuns;
use super::writer::SignalWriter;
use crate::catalog::{histories, shifts};
use crate::error::Result;

/// For each dimension. Those that were used last are kept.
const MAX_VERSIONS: usize = 20;
/// A sender that gives each run a version of its own must not fill the memory with counts.
const MAX_VERSIONS_IN_DELTA: usize = 1000;

#[derive(Default)]
pub(super) struct WorkflowDelta {
    added: Vec<(RunId, RunProfile)>,
    /// These two are the sums of `added`, which are made before the transaction begins.
    history: WorkflowHistory,
    versions: BTreeMap<Version, VersionCounts>,
    replaced: Vec<(RunId, RunProfile)>,
}

impl WorkflowDelta {
    pub(super) fn add(&mut self, run_id: RunId, profile: RunProfile) {
        self.history.add(&profile);
        if let Some(conduct) = &profile.conduct {
            for version in &conduct.versions {
                if self.versions.len() < MAX_VERSIONS_IN_DELTA
                    || self.versions.contains_key(version)
                {
                    let counts = self.versions.entry(version.clone()).or_default();
                    counts.add(conduct, profile.began_at);
                }
            }
        }
        self.added.push((run_id, profile));
    }

    pub(super) fn subtract(&mut self, run_id: RunId, profile: RunProfile) {
        self.replaced.push((run_id, profile));
    }

    /// The earlier versions of the `uncounted` runs were never added, so they are not subtracted.
    pub(super) fn apply(
        &self,
        writer: &mut SignalWriter<'_>,
        workflow: &str,
        uncounted: &HashSet<RunId>,
    ) -> Result<()> {
        let Some(before) = histories::get_or_begin(writer.tx, writer.tenant, workflow)? else {
            return Ok(());
        };
        let mut subtracted = Vec::new();
        for (run_id, profile) in &self.replaced {
            if !uncounted.contains(run_id) {
                subtracted.push(profile);
            }
        }

        let mut after = before.clone();
        for profile in &subtracted {
            after.subtract(profile);
        }
        after.merge(&self.history);
        histories::save(writer.tx, writer.tenant, workflow, &after)?;
        let change = HistoryChange {
            workflow,
            before: &before,
            after: &after,
            added: &self.added,
        };
        change.judge(writer)?;

        self.update_versions(writer, workflow, &subtracted)?;
        self.mark_shifted_runs(writer, workflow)
    }

    fn update_versions(
        &self,
        writer: &SignalWriter<'_>,
        workflow: &str,
        subtracted: &[&RunProfile],
    ) -> Result<()> {
        let SignalWriter { tx, tenant, .. } = *writer;
        let mut changed = self.latest_versions();
        for conduct in subtracted
            .iter()
            .filter_map(|profile| profile.conduct.as_ref())
        {
            changed.extend(&conduct.versions);
        }

        let mut grown_dimensions = BTreeSet::new();
        for version in changed {
            let stored = shifts::counts(tx, tenant, workflow, version)?;
            if stored.is_none() {
                grown_dimensions.insert(version.dimension);
            }
            let mut counts = stored.unwrap_or_default();
            for profile in subtracted {
                if let Some(conduct) = &profile.conduct
                    && conduct.versions.contains(version)
                {
                    counts.subtract(conduct, profile.began_at);
                }
            }
            if let Some(added) = self.versions.get(version) {
                counts.merge(added);
            }
            shifts::save_counts(tx, tenant, workflow, version, &counts)?;
        }
        for dimension in grown_dimensions {
            shifts::keep_latest_versions(tx, tenant, workflow, dimension, MAX_VERSIONS)?;
        }
        Ok(())
    }

    /// The catalog would not keep any other.
    fn latest_versions(&self) -> BTreeSet<&Version> {
        let mut versions: Vec<_> = self.versions.iter().collect();
        versions.sort_by_key(|(_version, counts)| Reverse(counts.last_start()));
        let mut latest = BTreeSet::new();
        for &dimension in Dimension::ALL {
            let all = versions.iter().map(|&(version, _counts)| version);
            latest.extend(
                all.filter(|version| version.dimension == dimension)
                    .take(MAX_VERSIONS),
            );
        }
        latest
    }

    fn mark_shifted_runs(&self, writer: &mut SignalWriter<'_>, workflow: &str) -> Result<()> {
        if self.versions.is_empty() {
            return Ok(());
        }
        for stored in shifts::of_workflow(writer.tx, writer.tenant, workflow)? {
            // Runs that have no version of this shift's need no look.
            if !self.versions.contains_key(&stored.shift.version) {
                continue;
            }
            let mut runs = ShiftRuns::default();
            for (run_id, profile) in &self.added {
                runs.consider(&stored, *run_id, profile);
            }
            runs.mark(writer, stored)?;
        }
        Ok(())
    }
}
