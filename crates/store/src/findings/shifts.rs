//! Judges the counts of each workflow's versions, and finds the stored runs that show a new shift.
//!
//! Each step is one transaction that may be repeated, so any node can take it at any time.

use std::ops::ControlFlow;

use untaken_findings::FindingId;
use untaken_findings::across_runs::RunProfile;
use untaken_findings::across_runs::shift::{Dimension, find_shifts};
use untaken_model::{Influence, Observation, Run, RunId, Tenant, Text, Time};

use super::Findings;
use crate::catalog::run_index;
use crate::catalog::shifts::{self, StoredShift};
use crate::engine::ScanOptions;
use crate::error::Result;
use crate::format::{OverviewFilter, Projection};
use crate::signals::{ShiftRuns, SignalWriter};

impl Findings {
    pub(super) fn judge_shifts(&self, tenant: &Tenant, is_quiet: bool, now: Time) -> Result<()> {
        let catalog = &self.storage.catalog;
        for workflow in catalog.read(|tx| shifts::workflows_to_judge(tx, tenant))? {
            catalog.write(|tx| {
                let _span = tracing::info_span!("signals.judge").entered();
                let mut writer = SignalWriter::new(tx, tenant, now);
                judge_workflow(&mut writer, &workflow)?;
                writer.finish()
            })?;
        }

        let unmarked = catalog.read(|tx| shifts::unmarked(tx, tenant))?;
        if unmarked.is_empty() {
            return Ok(());
        }
        let _span = tracing::info_span!("signals.judge").entered();
        let found = self.find_stored_runs(tenant, &unmarked)?;
        catalog.write(|tx| {
            let mut writer = SignalWriter::new(tx, tenant, now);
            writer.is_quiet = is_quiet;
            for (stored, runs) in unmarked.iter().zip(found) {
                mark(&mut writer, stored, runs)?;
            }
            writer.finish()
        })
    }

    /// The runs that settle from now on are marked as they do.
    fn find_stored_runs(
        &self,
        tenant: &Tenant,
        unmarked: &[StoredShift],
    ) -> Result<Vec<ShiftRuns>> {
        let filter = OverviewFilter {
            columns: vec!["workflow", "release", "prompt_version", "model"],
            keeps: Box::new(|run, _arrived_at| {
                unmarked.iter().any(|stored| may_show(stored, &run))
            }),
        };
        let options = ScanOptions {
            filter: Some(filter),
            projection: Projection::everything()
                .without_table::<Influence>()
                .without_table::<Observation>(),
            ..ScanOptions::default()
        };

        let mut found: Vec<ShiftRuns> =
            unmarked.iter().map(|_shift| ShiftRuns::default()).collect();
        self.engine.scan(tenant, &options, |run, arrived_at| {
            if let Some(profile) = RunProfile::of(&run, arrived_at) {
                for (stored, runs) in unmarked.iter().zip(&mut found) {
                    if may_show(stored, &run) {
                        runs.consider(stored, run.run_id, &profile);
                    }
                }
            }
            ControlFlow::Continue(())
        })?;
        Ok(found)
    }
}

/// From the run's overview alone.
fn may_show(stored: &StoredShift, run: &Run) -> bool {
    let overview = &run.overview;
    let version = &stored.shift.version;
    let has_version = match version.dimension {
        Dimension::Release => overview.release.as_ref() == Some(&version.name),
        Dimension::Prompt => overview.prompt_version.as_ref() == Some(&version.name),
        Dimension::Model => overview.model.as_ref() == Some(&version.name),
        Dimension::Policy => true,
    };
    has_version && overview.workflow.as_deref().unwrap_or_default() == stored.workflow
}

fn judge_workflow(writer: &mut SignalWriter<'_>, workflow: &Text) -> Result<()> {
    let SignalWriter { tx, tenant, .. } = *writer;
    let found = find_shifts(&shifts::take_for_judging(tx, tenant, workflow)?);

    let mut standing = shifts::of_workflow(tx, tenant, workflow)?;
    let is_gone = |stored: &mut StoredShift| found.iter().all(|found| found.shift != stored.shift);
    for gone in standing.extract_if(.., is_gone) {
        shifts::delete(tx, tenant, &gone.finding)?;
        let subject = gone.shift.subject();
        for run_id in writer.run_ids(&gone.finding)? {
            writer.retract(workflow, &subject, run_id)?;
        }
    }

    for found in found {
        let earlier = standing.iter().find(|stored| stored.shift == found.shift);
        let stored = StoredShift {
            finding: FindingId::new(tenant, Some(workflow), &found.shift.subject()),
            workflow: workflow.clone(),
            shift: found.shift,
            evidence: found.evidence,
            is_marked: earlier.is_some_and(|earlier| earlier.is_marked),
            marked_until: earlier.and_then(|earlier| earlier.marked_until),
        };
        if earlier != Some(&stored) {
            shifts::save(tx, tenant, &stored)?;
        }
    }
    Ok(())
}

/// The shift may have been judged again since the scan began, and runs may have gone.
fn mark(writer: &mut SignalWriter<'_>, scanned: &StoredShift, mut found: ShiftRuns) -> Result<()> {
    let SignalWriter { tx, tenant, .. } = *writer;
    let mut current = shifts::of_workflow(tx, tenant, &scanned.workflow)?.into_iter();
    let Some(mut stored) =
        current.find(|stored| stored.shift == scanned.shift && !stored.is_marked)
    else {
        return Ok(());
    };
    stored.is_marked = true;
    shifts::save(tx, tenant, &stored)?;

    let run_ids: Vec<RunId> = found.runs.iter().map(|run| run.run_id).collect();
    let present = run_index::unerased_among(tx, tenant, &run_ids)?;
    found.runs.retain(|run| present.contains(&run.run_id));
    found.mark(writer, stored)
}
