//! Checks runs as they were recorded, with no replay.

use std::collections::BTreeSet;

use untaken_assembly::ActionRules;
use untaken_assembly::fixture::{FixtureTurn, ProseArguments};
use untaken_cases::{read_fixture, read_rules, runs_of_fixture};
use untaken_gate::{EarlierTurns, Gate, GateReport};
use untaken_model::{Completeness, Run, RunPrefix};
use untaken_privacy::is_summary;
use untaken_reports::RunFilter;
use untaken_service::{GateRequest, GetRun, ListRuns, MayLackEarlierTurn};
use untaken_store::OpenMode;

use super::NamedSubject;
use crate::backend::Backend;
use crate::error::{CliError, Result};
use crate::subject::Subject;

impl super::Gate {
    /// The store checks its own runs, so that they do not have to be sent here.
    pub(super) fn check_stored_runs(&self) -> Result<GateReport> {
        let mut runs = self.selection.to_run_selection(&self.location)?;
        runs.group_by = self.grouping.group_by.clone();
        let rules = read_rules(&self.rules)?.text;
        self.location.execute(GateRequest { rules, runs })
    }

    /// Checks the named fixtures and runs, each as a session of its own.
    pub(super) fn check_recordings(&self) -> Result<GateReport> {
        let mut gate = Gate::new(read_rules(&self.rules)?.rules).grouped_by(self.grouping.unit());
        let effects_for_files = self.location.rule_sections()?.actions;
        let effects_for_stored = self.location.explicit_action_rules()?;

        for NamedSubject { name, subject } in self.named_subjects()? {
            gate.begin_session();
            match subject {
                Subject::File(path) => {
                    let fixture = read_fixture(&path)?;
                    let prose = ProseArguments::default();
                    for run in runs_of_fixture(&fixture, &path, &prose, FixtureTurn::run_for_gate)?
                    {
                        check_run(&mut gate, run, effects_for_files.as_ref(), Some(&name));
                    }
                }
                Subject::Stored(prefix) => {
                    let backend = self.location.open(OpenMode::Read)?;
                    let run = read_stored_run(prefix, &gate, &backend)?;
                    if gate.needs_earlier_turns() {
                        gate.resume_session(&read_earlier_turns(&run, &backend)?);
                    }
                    check_run(&mut gate, run, effects_for_stored.as_ref(), None);
                }
            }
        }
        Ok(gate.finish(None))
    }
}

fn check_run(gate: &mut Gate, mut run: Run, effects: Option<&ActionRules>, source: Option<&str>) {
    if let Some(effects) = effects {
        effects.apply_to_run(&mut run);
    }
    gate.check(&run, &Completeness::of(&run), source);
}

/// Reads a run, with the names that the gate's rules need in readable form.
fn read_stored_run(prefix: RunPrefix, gate: &Gate, backend: &Backend) -> Result<Run> {
    let mut run = backend.execute(GetRun { id: prefix })?;
    if gate.reads_identities() && run.identities_mut().any(|identity| identity.is_sealed()) {
        return Err(CliError::usage(
            "these rules read an approver or a principal, which needs the key",
        ));
    }
    resolve_session_pseudonym(&mut run, gate, backend)?;
    Ok(run)
}

/// If the run's session is the pseudonym of a text in the rules, puts that text in its place. Only
/// the store can compute a pseudonym, so it is asked whether the run is in each such session.
fn resolve_session_pseudonym(run: &mut Run, gate: &Gate, backend: &Backend) -> Result {
    let is_pseudonym = run.overview.session.as_deref().is_some_and(is_summary);
    if !is_pseudonym || !gate.references_name(".session") {
        return Ok(());
    }
    for text in gate.compared_texts() {
        let filter = RunFilter {
            session: Some(text.into()),
            id: Some(run.run_id.to_string()),
            ..RunFilter::default()
        };
        if !backend.execute(ListRuns(filter))?.is_empty() {
            run.overview.session = Some(text.into());
        }
    }
    Ok(())
}

/// Reads the turns of the run's session that came before it.
pub(crate) fn read_earlier_turns(run: &Run, backend: &Backend) -> Result<EarlierTurns> {
    let Some(session) = run.overview.session.as_deref() else {
        return Ok(EarlierTurns::default());
    };
    let turns = backend.execute(ListRuns(RunFilter {
        session: Some(session.into()),
        ..RunFilter::default()
    }))?;
    // The order is that of a gate over the store, also among turns that began at the same time.
    let places = turns
        .iter()
        .map(|turn| (turn.overview.started_at, turn.run_id));
    let places = BTreeSet::from_iter(places);
    let earlier = places.range(..(run.overview.started_at, run.run_id));
    let run_ids = Vec::from_iter(earlier.map(|&(_started_at, run_id)| run_id));
    let runs = backend.read_runs(&run_ids)?;

    // This is asked last, so that it covers a turn that was removed meanwhile.
    let id = run.run_id.into();
    Ok(EarlierTurns {
        runs,
        may_lack_some: backend.execute(MayLackEarlierTurn { id })?,
    })
}
