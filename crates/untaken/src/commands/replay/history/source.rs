//! Gives an experiment on history its runs, from a local store or a server.

use std::cell::RefCell;
use std::collections::HashMap;

use untaken_assembly::fixture::Fixture;
use untaken_gate::EarlierTurns;
use untaken_model::{Run, RunId};
use untaken_replay::model_agent::ModelSetup;
use untaken_replay::model_agent::history::RunSource;
use untaken_service::{FailureKind, FixtureOptions, GetFixture, NoteModelSend};

use crate::backend::Backend;
use crate::commands::gate::read_earlier_turns;
use crate::error::{CliError, Result};
use crate::experiment::ModelFlags;
use crate::location::StoreLocation;

/// A store with more workflows than this has some of them looked up again.
const MAX_CACHED_SETUPS: usize = 100;

pub(super) struct StoredRuns<'a> {
    pub(super) backend: &'a Backend,
    location: &'a StoreLocation,
    flags: &'a ModelFlags,
    /// Inferring a workflow's tools takes a query, which is made once.
    setups: RefCell<HashMap<SetupKey, ModelSetup>>,
}

#[derive(PartialEq, Eq, Hash)]
struct SetupKey {
    workflow: Option<String>,
    has_schemas: bool,
}

impl<'a> StoredRuns<'a> {
    pub(super) fn new(
        backend: &'a Backend,
        location: &'a StoreLocation,
        flags: &'a ModelFlags,
    ) -> Self {
        Self {
            backend,
            location,
            flags,
            setups: RefCell::default(),
        }
    }
}

impl RunSource for StoredRuns<'_> {
    type Error = CliError;

    fn fixture(&self, run_id: RunId) -> Result<Option<Fixture>> {
        let options = FixtureOptions {
            session: false,
            keep_sensitive: true,
        };
        let id = run_id.into();
        match self.backend.execute(GetFixture { id, options }) {
            Err(CliError::Failure(failure)) if failure.kind == FailureKind::NotFound => Ok(None),
            result => result.map(Some),
        }
    }

    fn setup(&self, fixture: &Fixture) -> Result<ModelSetup> {
        let key = SetupKey {
            workflow: fixture.turns.first().map(|turn| turn.workflow.clone()),
            has_schemas: fixture.prompts.has_schemas(),
        };
        let mut setups = self.setups.borrow_mut();
        if let Some(setup) = setups.get(&key) {
            return Ok(setup.clone());
        }
        if setups.len() >= MAX_CACHED_SETUPS {
            setups.clear();
        }
        let setup = self.flags.setup(fixture, true, self.location)?;
        setups.insert(key, setup.clone());
        Ok(setup)
    }

    fn earlier_turns(&self, run: &Run) -> Result<EarlierTurns> {
        read_earlier_turns(run, self.backend)
    }

    fn note_send(&self, run_id: RunId, host: &str, max_calls: u32) -> Result {
        self.backend.execute(NoteModelSend {
            runs: vec![run_id],
            host: host.into(),
            max_calls,
        })?;
        Ok(())
    }
}
