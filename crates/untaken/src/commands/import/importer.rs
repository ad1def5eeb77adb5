//! Feeds one file after another to the store, and accounts for all that is in them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use serde::Serialize;
use untaken_ingest::file::{self, Cause, Place};
use untaken_ingest::{Batch, Rejection};
use untaken_model::RunId;

use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::terminal::{BAD, inert, note};

/// In a folder, a file with another ending that does not parse is not telemetry, and is no error.
const ENDINGS: [&str; 7] = ["json", "jsonl", "ndjson", "pb", "binpb", "otlp", "gz"];

pub(super) struct Source {
    pub(super) path: PathBuf,
    pub(super) size: u64,
    pub(super) is_in_folder: bool,
}

#[derive(Default, Serialize)]
pub(super) struct Tally {
    pub(super) runs: usize,
    /// Spans and log records.
    pub(super) stored: u64,
    pub(super) repeated: u64,
    /// Spans, log records, and lines or files that could not be read.
    pub(super) rejected: u64,
    pub(super) skipped_files: u64,
    /// Log records that belong to no trace.
    pub(super) skipped_logs: u64,
}

pub(super) struct Importer<'i> {
    pub(super) backend: &'i Backend,
    /// Then the tenant that a file names, as an export does, is not followed.
    pub(super) is_tenant_given: bool,
    pub(super) progress: ProgressBar,
    pub(super) tally: Tally,
    pub(super) runs: BTreeSet<RunId>,
}

impl Importer<'_> {
    pub(super) fn reject(&mut self, count: u64, problem: &str) {
        self.tally.rejected += count;
        self.progress
            .suspend(|| anstream::eprintln!("{BAD}error:{BAD:#} {}", inert(problem)));
    }

    pub(super) fn read(
        &mut self,
        Source {
            path, is_in_folder, ..
        }: &Source,
    ) -> Result {
        let opened: io::Result<Box<dyn Read>> = if path == "-" {
            Ok(Box::new(io::stdin()))
        } else {
            File::open(path).map(|it| Box::new(it) as _)
        };
        let (stream, limits) = match opened {
            Ok(stream) => (self.progress.wrap_read(stream), self.backend.limits()),
            Err(error) => {
                self.reject(1, &format!("{}: {error}", path.display()));
                return Ok(());
            }
        };
        let mut reading = Reading {
            importer: self,
            path,
            may_be_foreign: *is_in_folder,
            first_problem: None,
            failure: None,
        };
        file::read(stream, limits, &mut reading);
        let has_ending = path.extension().is_some_and(|ending| {
            ENDINGS
                .iter()
                .any(|known| ending.eq_ignore_ascii_case(known))
        });
        if let Some((_, cause)) = reading
            .first_problem
            .take_if(|(_, cause)| !has_ending || matches!(cause, Cause::UnknownForm | Cause::Empty))
        {
            let why = if has_ending {
                cause
            } else {
                Cause::UnknownForm
            };
            reading.importer.tally.skipped_files += 1;
            reading
                .importer
                .progress
                .suspend(|| note(&format!("skipped {}: {why}", path.display())));
        }
        reading.rule_out_foreign();
        reading.failure.map_or(Ok(()), Err)
    }
}

struct Reading<'r, 'i> {
    importer: &'r mut Importer<'i>,
    path: &'r Path,
    /// While so, the first problem is held back: the file may only be a README among the data.
    may_be_foreign: bool,
    first_problem: Option<(Place, Cause)>,
    failure: Option<Error>,
}

impl Reading<'_, '_> {
    fn rule_out_foreign(&mut self) {
        self.may_be_foreign = false;
        self.first_problem
            .take()
            .into_iter()
            .for_each(|(place, cause)| file::Receiver::problem(self, place, cause));
    }
}

impl file::Receiver for Reading<'_, '_> {
    fn batch(&mut self, mut batch: Batch) -> ControlFlow<()> {
        if self.importer.is_tenant_given {
            batch.forget_tenants();
        }
        self.rule_out_foreign();
        self.importer.runs.extend(batch.run_ids());
        match self.importer.backend.import(batch) {
            Ok(imported) => {
                self.importer.tally.stored += imported.stored;
                self.importer.tally.repeated += imported.repeated;
                if imported.rejected > 0 {
                    self.importer.reject(
                        imported.rejected,
                        &format!("{}: {}", self.path.display(), imported.reasons),
                    );
                }
                ControlFlow::Continue(())
            }
            Err(error) => {
                self.failure = Some(error);
                ControlFlow::Break(())
            }
        }
    }

    fn problem(&mut self, place: Place, cause: Cause) {
        let count = match cause {
            Cause::Rejected {
                rejection: Rejection::UntiedLog,
                count,
            } => {
                return self.importer.tally.skipped_logs += count;
            }
            Cause::Rejected { count, .. } => count,
            _ if self.may_be_foreign && self.first_problem.is_none() => {
                return self.first_problem = Some((place, cause));
            }
            _ => 1,
        };
        self.rule_out_foreign();
        self.importer
            .reject(count, &format!("{}{place}: {cause}", self.path.display()));
    }
}
