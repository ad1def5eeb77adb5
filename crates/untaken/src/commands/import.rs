use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use untaken_ingest::file::{self, Cause, Place};
use untaken_ingest::{Batch, Rejection};
use untaken_model::RunId;
use untaken_store::Access;
use walkdir::WalkDir;

use crate::backend::{Backend, Location};
use crate::error::{Error, Result};
use crate::story;
use crate::terminal::{BAD, count, inert, note, number, print_json, stdout};

/// In a folder, a file with another ending that does not parse is not telemetry, and is no error.
const ENDINGS: [&str; 7] = ["json", "jsonl", "ndjson", "pb", "binpb", "otlp", "gz"];

#[derive(clap::Args)]
pub(crate) struct Import {
    /// Files and folders, gzipped or not, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Then explain each run that was read
    #[arg(long, conflicts_with = "json")]
    show: bool,
    /// Print the closing count as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

struct Source {
    path: PathBuf,
    size: u64,
    is_in_folder: bool,
}

#[derive(Default, Serialize)]
struct Tally {
    runs: usize,
    /// Spans and log records.
    stored: u64,
    repeated: u64,
    /// Spans, log records, and lines or files that could not be read.
    rejected: u64,
    skipped_files: u64,
    /// Log records that belong to no trace.
    skipped_logs: u64,
}

impl Import {
    pub(crate) fn run(self) -> Result {
        let mut problems = Vec::new();
        let sources = self.sources(&mut problems);
        if sources.is_empty() {
            return Err(Error::usage(if problems.is_empty() {
                "there are no files to import".into()
            } else {
                problems.join("\n")
            }));
        }
        let backend = self.location.open(Access::Write)?;
        let style =
            ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}").map_err(Error::undetermined)?;
        let progress = ProgressBar::new(sources.iter().map(|source| source.size).sum()).with_style(style);
        let mut importer = Importer { backend: &backend, progress, tally: Tally::default(), runs: BTreeSet::new() };
        problems.iter().for_each(|problem| importer.reject(1, problem));
        let read = sources.iter().try_for_each(|source| importer.read(source));
        importer.progress.finish_and_clear();
        read?;
        // A server settles by itself.
        if let Backend::Local(..) = backend {
            backend.maintain()?;
        }
        let tally = Tally { runs: importer.runs.len(), ..importer.tally };
        self.close(&backend, &tally, &importer.runs)?;
        match tally {
            Tally { rejected: 1.., .. } => Err(Error::Reported),
            Tally { runs: 0, skipped_files, .. } if skipped_files == sources.len() as u64 => {
                Err(Error::usage("no file held any runs"))
            }
            _ => Ok(()),
        }
    }

    fn sources(&self, problems: &mut Vec<String>) -> Vec<Source> {
        let mut sources = Vec::new();
        for path in &self.paths {
            if path == "-" {
                sources.push(Source { path: path.clone(), size: 0, is_in_folder: false });
                continue;
            }
            let is_wanted = |entry: &walkdir::DirEntry| {
                entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
            };
            for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted) {
                match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                    // A named pipe is read only if it was asked for by name.
                    Ok((file, entry)) if file.is_file() || !file.is_dir() && entry.depth() == 0 => {
                        sources.push(Source {
                            is_in_folder: entry.depth() > 0,
                            size: file.len(),
                            path: entry.into_path(),
                        });
                    }
                    Ok(_) => {}
                    Err(error) => {
                        let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                        problems.push(format!("{}: {cause}", error.path().unwrap_or(path).display()));
                    }
                }
            }
        }
        sources
    }

    fn close(&self, backend: &Backend, tally: &Tally, runs: &BTreeSet<RunId>) -> Result {
        if tally.skipped_logs > 0 {
            note(&format!("skipped {} with no trace id", count(tally.skipped_logs, "log record")));
        }
        if self.json {
            return Ok(print_json(tally)?);
        }
        let mut out = stdout();
        let [stored, repeated, rejected] = [tally.stored, tally.repeated, tally.rejected].map(number);
        writeln!(
            out,
            "Read {}. Spans and log records: {stored} stored, {repeated} repeated, {rejected} rejected.",
            count(tally.runs, "trace")
        )?;
        if self.show {
            // A trace of log records alone has nothing to show.
            let mut runs: Vec<_> =
                runs.iter().filter_map(|&id| backend.run(id.into()).ok()).filter(|run| run.overview.is_agent).collect();
            runs.sort_by_key(|run| run.overview.started_at);
            runs.iter().try_for_each(|run| writeln!(out).and_then(|()| story::tell(run, &mut out)))?;
        } else if tally.stored > 0 {
            writeln!(out, "Next: untaken runs{}", self.location.flags())?;
        }
        Ok(out.flush()?)
    }
}

struct Importer<'i> {
    backend: &'i Backend,
    progress: ProgressBar,
    tally: Tally,
    runs: BTreeSet<RunId>,
}

impl Importer<'_> {
    fn reject(&mut self, count: u64, problem: &str) {
        self.tally.rejected += count;
        self.progress.suspend(|| anstream::eprintln!("{BAD}error:{BAD:#} {}", inert(problem)));
    }

    fn read(&mut self, Source { path, is_in_folder, .. }: &Source) -> Result {
        let opened: io::Result<Box<dyn Read>> =
            if path == "-" { Ok(Box::new(io::stdin())) } else { File::open(path).map(|it| Box::new(it) as _) };
        let (stream, limits) = match opened {
            Ok(stream) => (self.progress.wrap_read(stream), self.backend.limits()),
            Err(error) => {
                self.reject(1, &format!("{}: {error}", path.display()));
                return Ok(());
            }
        };
        let mut reading =
            Reading { importer: self, path, may_be_foreign: *is_in_folder, first_problem: None, failure: None };
        file::read(stream, limits, &mut reading);
        let has_ending =
            path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)));
        if let Some((_, cause)) = reading
            .first_problem
            .take_if(|(_, cause)| !has_ending || matches!(cause, Cause::UnknownForm | Cause::Empty))
        {
            let why = if has_ending { cause } else { Cause::UnknownForm };
            reading.importer.tally.skipped_files += 1;
            reading.importer.progress.suspend(|| note(&format!("skipped {}: {why}", path.display())));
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
        self.first_problem.take().into_iter().for_each(|(place, cause)| file::Receiver::problem(self, place, cause));
    }
}

impl file::Receiver for Reading<'_, '_> {
    fn batch(&mut self, batch: Batch) -> ControlFlow<()> {
        self.rule_out_foreign();
        self.importer.runs.extend(batch.run_ids());
        match self.importer.backend.import(batch) {
            Ok(imported) => {
                self.importer.tally.stored += imported.stored;
                self.importer.tally.repeated += imported.repeated;
                if imported.rejected > 0 {
                    self.importer.reject(imported.rejected, &format!("{}: {}", self.path.display(), imported.reasons));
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
            Cause::Rejected { rejection: Rejection::UntiedLog, count } => {
                return self.importer.tally.skipped_logs += count;
            }
            Cause::Rejected { count, .. } => count,
            _ if self.may_be_foreign && self.first_problem.is_none() => {
                return self.first_problem = Some((place, cause));
            }
            _ => 1,
        };
        self.rule_out_foreign();
        let place = match place {
            Place::Whole => String::new(),
            Place::Line(line) => format!(", line {line}"),
            Place::Item(item) => format!(", item {item}"),
        };
        self.importer.reject(count, &format!("{}{place}: {cause}", self.path.display()));
    }
}
