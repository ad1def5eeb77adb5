//! Checking the stored runs against rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_gate::{Gate, GateReport, Rule};
use untaken_model::Completeness;
use untaken_store::{OpenMode, Scope, Snapshot};

use super::selection::{ExpressionNeeds, RunMatcher, RunSelection, require_sampling_weights};
use crate::{Failure, Operation, Service};

/// How much memory the runs may take that wait for the other turns of their sessions.
const MAX_WAITING_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GateRequest {
    /// The text of a rules file.
    pub rules: String,
    #[serde(default)]
    pub runs: RunSelection,
}

impl Operation for GateRequest {
    const NAME: &str = "gate";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = GateReport;

    async fn run(self, service: &Service) -> Result<GateReport, Failure> {
        service.scanning(|service| self.check(service)).await
    }
}

impl GateRequest {
    fn check(self, service: &Service) -> Result<GateReport, Failure> {
        let rules = Rule::parse_all(&self.rules).map_err(Failure::invalid)?;
        let gate = Gate::new(rules);
        let needs = ExpressionNeeds {
            compared_texts: gate.compared_texts().collect(),
            reads_identities: gate.reads_identities(),
        };
        let mut matcher = RunMatcher::new(service, Self::NAME, self.runs, needs)?;

        let mut gate = gate.grouped_by(matcher.unit.clone());
        gate.note_resolved_pseudonyms();
        // What has been sampled out is looked up after this, so that nothing goes unnoticed in between.
        let snapshot = if gate.needs_earlier_turns() {
            // A session's earlier turns may be of any time.
            service.store.engine.snapshot(&service.tenant)?
        } else {
            matcher.snapshot()?
        };
        let records = service.store.engine.record_counts(&service.tenant)?;
        if records.sampled_out > 0 {
            gate.note_sampling();
        }
        if gate.needs_earlier_turns() {
            check_sessions(service, &snapshot, &mut gate, &mut matcher)?;
        } else {
            check_runs(&snapshot, &mut gate, &mut matcher)?;
        }

        let report = gate.finish(None);
        if report.rules.iter().any(|rule| rule.rate.is_some()) {
            require_sampling_weights(service)?;
        }
        matcher.finish()?;
        Ok(report)
    }
}

/// Checks each selected run as a session of its own.
fn check_runs(
    snapshot: &Snapshot,
    gate: &mut Gate,
    matcher: &mut RunMatcher<'_>,
) -> Result<(), Failure> {
    snapshot.scan(&matcher.scan_options(), |mut run, arrived_at| {
        gate.begin_session();
        matcher.prepare(&mut run);
        if matcher.is_selected(&run, arrived_at) && run.overview.is_agent {
            gate.check(&run, &Completeness::of(&run), None);
        }
        matcher.flow()
    })?;
    Ok(())
}

/// Goes through each session in order. A turn that is not selected still counts as an earlier turn.
fn check_sessions(
    service: &Service,
    snapshot: &Snapshot,
    gate: &mut Gate,
    matcher: &mut RunMatcher<'_>,
) -> Result<(), Failure> {
    let missing_turns = service.store.engine.missing_turns(&service.tenant)?;
    snapshot.visit_sessions(&matcher.scan_options(), MAX_WAITING_BYTES, |turn| {
        let mut run = turn.run;
        if turn.is_first {
            gate.begin_session();
        }
        if missing_turns.any_before(&run, turn.arrived_at) {
            gate.note_missing_turn();
        }
        matcher.prepare(&mut run);
        if matcher.is_selected(&run, turn.arrived_at) && run.overview.is_agent {
            gate.check(&run, &Completeness::of(&run), None);
        } else {
            gate.note_earlier_turn(&run);
        }
        matcher.flow()
    })?;
    Ok(())
}
