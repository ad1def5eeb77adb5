mod importer;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};
use untaken_model::RunId;
use untaken_store::Access;
use walkdir::WalkDir;

use self::importer::{Importer, Source, Tally};
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::story;
use crate::terminal::{count, note, number, print_json, stdout};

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
        let backend = self
            .location
            .open_with(Access::Write, self.location.options()?)?;
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}")
            .map_err(Error::undetermined)?;
        let progress =
            ProgressBar::new(sources.iter().map(|source| source.size).sum()).with_style(style);
        let mut importer = Importer {
            backend: &backend,
            is_tenant_given: self.location.tenant.is_some(),
            progress,
            tally: Tally::default(),
            runs: BTreeSet::new(),
        };
        problems
            .iter()
            .for_each(|problem| importer.reject(1, problem));
        let read = sources.iter().try_for_each(|source| importer.read(source));
        importer.progress.finish_and_clear();
        read?;
        backend.settle()?;
        if let Backend::Local(service, _) = &backend {
            service.revise()?;
        }
        let tally = Tally {
            runs: importer.runs.len(),
            ..importer.tally
        };
        self.close(&backend, &tally, &importer.runs)?;
        match tally {
            Tally { rejected: 1.., .. } => Err(Error::Reported),
            Tally {
                runs: 0,
                skipped_files,
                ..
            } if skipped_files == sources.len() as u64 => {
                Err(Error::usage("no file held any runs"))
            }
            _ => Ok(()),
        }
    }

    fn sources(&self, problems: &mut Vec<String>) -> Vec<Source> {
        let mut sources = Vec::new();
        for path in &self.paths {
            if path == "-" {
                sources.push(Source {
                    path: path.clone(),
                    size: 0,
                    is_in_folder: false,
                });
                continue;
            }
            let is_wanted = |entry: &walkdir::DirEntry| {
                entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
            };
            for entry in WalkDir::new(path)
                .follow_links(true)
                .sort_by_file_name()
                .into_iter()
                .filter_entry(is_wanted)
            {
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
                        let cause = error
                            .io_error()
                            .map_or_else(|| error.to_string(), ToString::to_string);
                        problems.push(format!(
                            "{}: {cause}",
                            error.path().unwrap_or(path).display()
                        ));
                    }
                }
            }
        }
        sources
    }

    fn close(&self, backend: &Backend, tally: &Tally, runs: &BTreeSet<RunId>) -> Result {
        if tally.skipped_logs > 0 {
            note(&format!(
                "skipped {} with no trace id",
                count(tally.skipped_logs, "log record")
            ));
        }
        if self.json {
            return Ok(print_json(tally)?);
        }
        let mut out = stdout();
        let [stored, repeated, rejected] =
            [tally.stored, tally.repeated, tally.rejected].map(number);
        writeln!(
            out,
            "Read {}. Spans and log records: {stored} stored, {repeated} repeated, {rejected} rejected.",
            count(tally.runs, "trace")
        )?;
        if self.show {
            // A trace of log records alone has nothing to show.
            let mut runs: Vec<_> = runs
                .iter()
                .filter_map(|&id| backend.run(id.into()).ok())
                .filter(|run| run.overview.is_agent)
                .collect();
            runs.sort_by_key(|run| run.overview.started_at);
            runs.iter()
                .try_for_each(|run| writeln!(out).and_then(|()| story::tell(run, &mut out)))?;
        } else if tally.stored > 0 {
            writeln!(out, "Next: untaken runs{}", self.location.flags())?;
        }
        Ok(out.flush()?)
    }
}
