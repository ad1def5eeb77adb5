//! Feeds one file after another to the store, and accounts for all that is in them.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use untaken_ingest::file::{self, FileError, Location, Pages};
use untaken_ingest::{Batch, Rejection};
use untaken_model::RunId;

use super::sources::{FoundSources, Source};
use crate::backend::Backend;
use crate::error::{CliError, Result};
use crate::terminal::{BAD, escape_controls, print_note};

/// In a folder, a file that has none of these and does not parse is skipped, and is no error.
const TELEMETRY_EXTENSIONS: [&str; 8] = [
    "traj", "json", "jsonl", "ndjson", "pb", "binpb", "otlp", "gz",
];

/// What `--json` prints.
#[derive(Default, Serialize)]
pub(super) struct ImportCounts {
    pub(super) runs: usize,
    /// A coding agent's session counts as one. Each may hold several runs.
    #[serde(skip)]
    pub(super) traces: usize,
    /// Spans and log records.
    pub(super) stored: u64,
    pub(super) repeated: u64,
    /// Spans, log records, and lines or files that could not be read.
    pub(super) rejected: u64,
    pub(super) skipped_files: usize,
    /// Log records that belong to no trace.
    pub(super) skipped_logs: u64,
}

pub(super) struct ImportOutcome {
    pub(super) counts: ImportCounts,
    pub(super) run_ids: BTreeSet<RunId>,
}

/// What the user has said in place of what the files say.
pub(super) struct Overrides {
    /// If the user gave a tenant, the tenant that a file names, as an export does, is ignored.
    pub(super) has_explicit_tenant: bool,
    pub(super) workflow: Option<String>,
}

/// Bad input is printed and counted as it is met. Only a failure of the store stops the import.
pub(super) fn import_sources(
    backend: &Backend,
    found: &FoundSources,
    overrides: Overrides,
) -> Result<ImportOutcome> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}")
        .map_err(CliError::undetermined)?;
    let total_bytes = found.sources.iter().map(|source| source.size).sum();
    let mut importer = Importer {
        backend,
        overrides,
        progress: ProgressBar::new(total_bytes).with_style(style),
        counts: ImportCounts::default(),
        run_ids: BTreeSet::new(),
    };
    let result = importer.import_all(found);
    importer.progress.finish_and_clear();
    result?;

    importer.counts.runs = importer.run_ids.len();
    importer.counts.traces = importer.run_ids.len();
    Ok(ImportOutcome {
        counts: importer.counts,
        run_ids: importer.run_ids,
    })
}

struct Importer<'backend> {
    backend: &'backend Backend,
    overrides: Overrides,
    progress: ProgressBar,
    counts: ImportCounts,
    run_ids: BTreeSet<RunId>,
}

impl Importer<'_> {
    fn import_all(&mut self, found: &FoundSources) -> Result {
        for message in &found.errors {
            self.reject(1, message);
        }
        let mut pages = Pages::default();
        for source in &found.sources {
            self.import_source(source, &mut pages)?;
        }
        self.finish_pages(pages)
    }

    /// The pages of an export may be in any of the files, so an error about them names none.
    fn finish_pages(&mut self, pages: Pages) -> Result {
        let limits = self.backend.limits();
        let mut receiver = FileReceiver {
            importer: self,
            path: Path::new("this import"),
            is_table: false,
            may_be_unrelated: false,
            deferred_error: None,
            store_error: None,
        };
        pages.finish(limits, &mut receiver);
        receiver.finish()
    }

    fn import_source(&mut self, source: &Source, pages: &mut Pages) -> Result {
        let content = match source.open() {
            Ok(content) => content,
            Err(error) => {
                self.reject(1, &format!("{}: {error}", source.path.display()));
                return Ok(());
            }
        };
        let stream = self.progress.wrap_read(content.stream);
        let limits = self.backend.limits();
        let mut receiver = FileReceiver {
            importer: self,
            path: &source.path,
            is_table: content.is_table,
            may_be_unrelated: source.is_from_folder,
            deferred_error: None,
            store_error: None,
        };
        file::read_one_of_several(stream, limits, pages, &mut receiver);
        receiver.finish()
    }

    fn store_batch(&mut self, mut batch: Batch, path: &Path) -> Result {
        if self.overrides.has_explicit_tenant {
            batch.remove_tenant_attributes();
        }
        if let Some(workflow) = &self.overrides.workflow {
            batch.set_workflow(workflow);
        }
        self.run_ids.extend(batch.run_ids());
        let imported = self.backend.import(batch)?;
        self.counts.stored += imported.stored;
        self.counts.repeated += imported.repeated;
        if imported.rejected > 0 {
            let message = format!("{}: {}", path.display(), imported.reasons);
            self.reject(imported.rejected, &message);
        }
        Ok(())
    }

    fn reject(&mut self, count: u64, message: &str) {
        self.counts.rejected += count;
        self.progress.suspend(|| {
            anstream::eprintln!("{BAD}error:{BAD:#} {}", escape_controls(message));
        });
    }

    fn skip_file(&mut self, path: &Path, reason: &FileError) {
        self.counts.skipped_files += 1;
        // A folder may have many such files, so the list of the forms that are read is left out.
        let note = match reason {
            FileError::UnknownForm(guess) => {
                format!("skipped {}: it seems to be {guess}", path.display())
            }
            _ => format!("skipped {}: {reason}", path.display()),
        };
        self.progress.suspend(|| print_note(&note));
    }
}

/// Receives the batches and the errors of one file.
struct FileReceiver<'file, 'backend> {
    importer: &'file mut Importer<'backend>,
    path: &'file Path,
    is_table: bool,
    /// True while the file could be something else in the folder, such as a README.
    may_be_unrelated: bool,
    /// The first error of such a file. It is reported only if the file turns out to be telemetry.
    deferred_error: Option<(Location, FileError)>,
    store_error: Option<CliError>,
}

impl FileReceiver<'_, '_> {
    fn treat_as_telemetry(&mut self) {
        self.may_be_unrelated = false;
        if let Some((location, error)) = self.deferred_error.take() {
            self.reject(1, location, &error);
        }
    }

    fn reject(&mut self, count: u64, location: Location, error: &FileError) {
        let message = format!("{}{location}: {error}", self.path.display());
        self.importer.reject(count, &message);
    }

    fn finish(mut self) -> Result {
        if let Some((location, error)) = self.deferred_error.take() {
            let is_unrelated = matches!(error, FileError::UnknownForm(_) | FileError::Empty)
                || !has_telemetry_extension(self.path);
            if is_unrelated {
                self.importer.skip_file(self.path, &error);
            } else {
                self.reject(1, location, &error);
            }
        }
        match self.store_error {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}

impl file::Receiver for FileReceiver<'_, '_> {
    fn on_batch(&mut self, batch: Batch) -> ControlFlow<()> {
        self.treat_as_telemetry();
        if let Err(error) = self.importer.store_batch(batch, self.path) {
            self.store_error = Some(error);
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    fn on_error(&mut self, location: Location, error: FileError) {
        let error = match error {
            FileError::UnknownForm(guess) if self.is_table => {
                FileError::UnknownForm(guess.into_table())
            }
            other => other,
        };
        let rejected_count = match error {
            FileError::Rejected {
                rejection: Rejection::LogWithoutTraceId,
                count,
            } => {
                self.importer.counts.skipped_logs += count;
                return;
            }
            FileError::Rejected { count, .. } => count,
            _ if self.may_be_unrelated && self.deferred_error.is_none() => {
                self.deferred_error = Some((location, error));
                return;
            }
            _ => error.count(),
        };
        self.treat_as_telemetry();
        self.reject(rejected_count, location, &error);
    }
}

fn has_telemetry_extension(path: &Path) -> bool {
    let Some(extension) = path.extension() else {
        return false;
    };
    TELEMETRY_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}
