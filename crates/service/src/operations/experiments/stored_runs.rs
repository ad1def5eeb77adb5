//! The store, as an experiment on a server reads it and writes to it. Every method blocks, and acts
//! with the scopes of the caller who started the experiment.

use std::cell::RefCell;
use std::collections::HashMap;

use tokio::runtime::Handle;
use untaken_assembly::fixture::{Fixture, ProseArguments};
use untaken_experiments::{measurements, setup};
use untaken_gate::EarlierTurns;
use untaken_ingest::otlp;
use untaken_model::{Measurement, Run, RunId};
use untaken_replay::Recording;
use untaken_replay::model_agent::history::RunSource;
use untaken_replay::model_agent::{ModelRecording, ModelSetup, SeenCall};
use untaken_reports::SheetLimit;
use untaken_store::Scope;

use crate::operations::model_sends::NoteModelSend;
use crate::operations::payloads::{FixtureOptions, GetFixture};
use crate::operations::sql::SqlSheet;
use crate::{Failure, FailureKind, Operation, Service};

pub(super) struct StoredRuns {
    pub(super) service: Service,
    runtime: Handle,
    /// The endpoint's name for the recorded model.
    model_name: Option<String>,
    /// By workflow.
    seen_calls: RefCell<HashMap<String, Vec<SeenCall>>>,
}

impl StoredRuns {
    pub(super) fn new(service: &Service, runtime: Handle, model_name: Option<String>) -> Self {
        Self {
            service: service.without_names(),
            runtime,
            model_name,
            seen_calls: RefCell::default(),
        }
    }

    pub(super) fn execute<O: Operation>(&self, operation: O) -> Result<O::Response, Failure> {
        self.runtime.block_on(self.service.execute(operation))
    }

    pub(super) fn recording(&self, run_id: RunId) -> Result<ModelRecording, Failure> {
        let fixture = self.read_fixture(run_id)?;
        let setup = self.setup(&fixture)?;
        Ok(ModelRecording::new(
            fixture,
            ProseArguments::default(),
            &setup,
        )?)
    }

    fn read_fixture(&self, run_id: RunId) -> Result<Fixture, Failure> {
        let options = FixtureOptions {
            session: false,
            keep_sensitive: true,
        };
        let id = run_id.into();
        self.execute(GetFixture { id, options })
    }

    fn calls_of_workflow(&self, workflow: &str) -> Result<Vec<SeenCall>, Failure> {
        if let Some(calls) = self.seen_calls.borrow().get(workflow) {
            return Ok(calls.clone());
        }
        let sheet = self.execute(SqlSheet {
            sql: setup::seen_calls_statement(workflow),
            limit: SheetLimit::UNLIMITED,
        })?;
        let mut calls = Vec::new();
        for row in &sheet.rows {
            if let [Some(name), arguments] = row.as_slice() {
                calls.push(setup::seen_call(name, arguments.as_deref()));
            }
        }
        self.seen_calls
            .borrow_mut()
            .insert(workflow.into(), calls.clone());
        Ok(calls)
    }

    /// Measurements are telemetry, so storing them takes the same scope.
    pub(super) fn may_store(&self) -> bool {
        self.service.caller.allows(Scope::Ingest)
    }

    /// Returns false if there is nothing to store, or the caller may not store it.
    pub(super) fn store(
        &self,
        recording: &Recording,
        measurements: &[Measurement],
    ) -> Result<bool, Failure> {
        let Some(turn) = recording.turns.last() else {
            return Ok(false);
        };
        if measurements.is_empty() || !self.may_store() {
            return Ok(false);
        }
        // Look before writing, so that the measurements do not bring back a run that has gone.
        self.service.find_run(&turn.run_id.into())?;
        let record = measurements::to_log_record(turn, measurements, crate::now());
        let batch = otlp::batch_from_logs(&[record], self.service.limits());
        let report = self
            .service
            .import_batch(batch.map_err(Failure::unavailable)?)?;
        if report.rejected > 0 {
            return Err(Failure::invalid(report.reasons));
        }
        Ok(true)
    }
}

impl RunSource for StoredRuns {
    type Error = Failure;

    fn fixture(&self, run_id: RunId) -> Result<Option<Fixture>, Failure> {
        match self.read_fixture(run_id) {
            Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
            result => result.map(Some),
        }
    }

    fn setup(&self, fixture: &Fixture) -> Result<ModelSetup, Failure> {
        let mut setup = ModelSetup {
            model_name: self.model_name.clone(),
            actions: self.service.store.settings.rules().actions.clone(),
            ..ModelSetup::default()
        };
        if let Some(workflow) = setup::workflow_to_infer_tools_from(fixture) {
            setup.seen_calls = self.calls_of_workflow(workflow)?;
        }
        Ok(setup)
    }

    fn earlier_turns(&self, _run: &Run) -> Result<EarlierTurns, Failure> {
        Err(Failure::invalid("a server's experiment takes no rules"))
    }

    fn note_send(&self, run_id: RunId, host: &str, max_calls: u32) -> Result<(), Failure> {
        self.execute(NoteModelSend {
            runs: vec![run_id],
            host: host.into(),
            max_calls,
        })?;
        Ok(())
    }
}
