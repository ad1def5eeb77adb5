//! Stores what an experiment measured with the run that it was measured on.

use untaken_assembly::fixture::FixtureTurn;
use untaken_experiments::measurements;
use untaken_ingest::otlp;
use untaken_model::{Measurement, Run};
use untaken_replay::Recording;
use untaken_service::{GetRun, now};
use untaken_store::OpenMode;

use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::terminal::print_note;

/// Adds the measurements to the stored run of the recording's last turn, and returns that run.
///
/// A fixture can be replayed with no store, so a failure here is only worth a note.
pub(crate) fn try_store(
    location: &StoreLocation,
    recording: &Recording,
    measurements: &[Measurement],
) -> Option<Run> {
    if measurements.is_empty() {
        return None;
    }
    match store(location, recording.turns.last()?, measurements) {
        Ok(run) => Some(run),
        Err(CliError::Failure(failure)) => {
            print_note(&format!(
                "the results could not be saved with the run: {failure}"
            ));
            None
        }
        Err(_) => None,
    }
}

fn store(
    location: &StoreLocation,
    turn: &FixtureTurn,
    measurements: &[Measurement],
) -> Result<Run> {
    let get_run = || GetRun {
        id: turn.run_id.into(),
    };
    // Look before writing, so that the measurements create neither a store nor a run.
    location.open(OpenMode::Read)?.execute(get_run())?;

    let log_record = measurements::to_log_record(turn, measurements, now());
    let backend = location.open(OpenMode::Write)?;
    let batch =
        otlp::batch_from_logs(&[log_record], backend.limits()).map_err(CliError::undetermined)?;
    backend.import(batch)?;
    backend.execute(get_run())
}
