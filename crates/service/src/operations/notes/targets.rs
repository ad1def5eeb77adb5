//! Finds the runs that a note is for, by whichever id its author knows.

use std::collections::HashMap;

use untaken_ingest::file::run_id_of_exported_trace;
use untaken_ingest::note_file::NoteRow;
use untaken_model::{RunId, RunPrefix};
use untaken_store::Error as StoreError;

use crate::{Failure, Service};

/// A shorter text is too likely to be the start of some run's id by chance. Most other ids are
/// numbers, so those need more characters.
const MIN_PREFIX_LENGTH: usize = 6;
const MIN_NUMERIC_PREFIX_LENGTH: usize = 8;

/// Why a note has no run to go on.
#[derive(Debug, thiserror::Error)]
pub(super) enum Mismatch {
    #[error("it names no run and no session")]
    NoId,
    #[error("no run or transcript has this id")]
    NoSuchRun,
    #[error(
        "no transcript has this id, and it is too short to stand for a run's; give {MIN_NUMERIC_PREFIX_LENGTH} characters or more"
    )]
    TooShort,
    #[error("no run in the hot tier has this session")]
    NoSuchSession,
    #[error(
        "a spreadsheet has turned the id into a number and lost its digits; format the column as text, and paste the ids again"
    )]
    TurnedIntoNumber,
    #[error("several runs' ids start with this; give more of it")]
    Ambiguous,
    #[error("this is a session of {0} runs; give it as `session` to note them all")]
    IsSession(usize),
    #[error("the run has been erased")]
    Erased,
    #[error("no step of the run is left to put a note on")]
    NoSteps,
    #[error("the run has no such step")]
    NoSuchStep,
}

/// The runs that a note is for, or why there is none.
pub(super) type Targets = Result<Vec<RunId>, Mismatch>;

pub(super) struct RunFinder {
    /// A transcript's `id` is its run's session, so this has the ids of both columns.
    runs_by_session: HashMap<String, Vec<RunId>>,
    allow_short_ids: bool,
}

impl RunFinder {
    pub(super) async fn new(
        service: &Service,
        rows: &[NoteRow],
        allow_short_ids: bool,
    ) -> Result<Self, Failure> {
        let ids: Vec<&str> = rows
            .iter()
            .filter_map(|row| row.run.as_deref().or(row.session.as_deref()))
            .collect();
        let queries = service.queries_without_names();
        Ok(Self {
            runs_by_session: queries.runs_of_sessions(&ids).await?,
            allow_short_ids,
        })
    }

    /// Blocks.
    pub(super) fn find(&self, service: &Service, row: &NoteRow) -> Result<Targets, Failure> {
        if let Some(id) = &row.run {
            return self.find_run(service, id);
        }
        let Some(session) = &row.session else {
            return Ok(Err(Mismatch::NoId));
        };
        Ok(match self.runs_by_session.get(session) {
            Some(run_ids) => Ok(run_ids.clone()),
            None if is_in_scientific_notation(session) => Err(Mismatch::TurnedIntoNumber),
            None => Err(Mismatch::NoSuchSession),
        })
    }

    /// A whole id comes first, then a transcript's, and only then the start of an id.
    fn find_run(&self, service: &Service, id: &str) -> Result<Targets, Failure> {
        if let Some(run_id) = run_id_of_exported_trace(id)
            && let Ok(run_ids) = look_up(service, &run_id.into())?
        {
            return Ok(Ok(run_ids));
        }
        match self.runs_by_session.get(id).map(Vec::as_slice) {
            Some(&[run_id]) => return Ok(Ok(vec![run_id])),
            Some(run_ids) => return Ok(Err(Mismatch::IsSession(run_ids.len()))),
            None => {}
        }

        if is_in_scientific_notation(id) {
            return Ok(Err(Mismatch::TurnedIntoNumber));
        }
        let Ok(prefix) = id.parse() else {
            return Ok(Err(Mismatch::NoSuchRun));
        };
        if !self.allow_short_ids && is_too_short(id) {
            return Ok(Err(Mismatch::TooShort));
        }
        look_up(service, &prefix)
    }
}

fn look_up(service: &Service, prefix: &RunPrefix) -> Result<Targets, Failure> {
    match service.store.engine.find_run(&service.tenant, prefix) {
        Ok(run_id) => Ok(Ok(vec![run_id])),
        Err(StoreError::AmbiguousRun { .. }) => Ok(Err(Mismatch::Ambiguous)),
        Err(StoreError::NoSuchRun(_) | StoreError::NoSuchRunOrExpired(_)) => {
            Ok(Err(Mismatch::NoSuchRun))
        }
        Err(error) => Err(error.into()),
    }
}

fn is_too_short(prefix: &str) -> bool {
    if prefix.bytes().all(|byte| byte.is_ascii_digit()) {
        return prefix.len() < MIN_NUMERIC_PREFIX_LENGTH;
    }
    prefix.len() < MIN_PREFIX_LENGTH
}

/// True for `1.2E+31` and `1,2E+31`. Without its sign, `12e31` may well be the start of an id.
fn is_in_scientific_notation(id: &str) -> bool {
    let is_number = id.replace(',', ".").parse::<f64>().is_ok();
    is_number && id.contains(['e', 'E']) && id.contains(['+', '.', ','])
}
