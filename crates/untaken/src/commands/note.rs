//! `untaken note`: leaves a label, a score or a line on a run, or those of a file on many runs.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ArgGroup;
use untaken_ingest::note_file::{self, NoteFile, NoteFileError, NoteRow, PlacedNote};
use untaken_service::{AddNotes, NotesReport, UnmatchedNote};
use untaken_store::OpenMode;
use untaken_wording::{format_number, pluralize, shorten};

use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::terminal::{BAD, escape_controls, print_json, print_note, stdout};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("target").required(true).args(["run", "session", "file"]))]
pub(crate) struct Note {
    /// The run's id or the start of it, or the id of an imported transcript
    run: Option<String>,
    /// Leave the note on every run of this conversation
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Read CSV or JSON Lines with the columns run or session, and name, label, score and text; or - for standard input
    #[arg(long, value_name = "PATH", conflicts_with_all = ["step", "name", "label", "score", "text"])]
    file: Option<PathBuf>,
    /// Leave it on the step with this number, as `show` prints it, or with this span id
    #[arg(long, conflicts_with = "session")]
    step: Option<String>,
    /// What the note judges, such as helpfulness [default: review]
    #[arg(long)]
    name: Option<String>,
    /// A verdict, such as wrong or right
    #[arg(long)]
    label: Option<String>,
    /// A number
    #[arg(long, allow_negative_numbers = true)]
    score: Option<f64>,
    /// One line, such as the reason
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Note {
    pub(crate) fn run(self) -> Result {
        match &self.file {
            Some(path) => self.add_file(path),
            None => self.add_one(),
        }
    }

    fn add_one(&self) -> Result {
        let row = NoteRow {
            run: self.run.clone(),
            session: self.session.clone(),
            step: self.step.clone(),
            name: self.name.clone(),
            label: self.label.clone(),
            score: self.score,
            text: self.text.clone(),
        };
        if !row.says_something() {
            return Err(CliError::usage("give --label, --score or --text"));
        }
        AddNotes::check(&row).map_err(CliError::usage)?;

        let report = self.add(AddNotes {
            notes: vec![row.clone()],
            allow_short_ids: true,
        })?;
        if let Some(unmatched) = report.unmatched.first() {
            return Err(CliError::usage(describe_mismatch(&row, unmatched)));
        }
        Ok(self.print_report(&report)?)
    }

    fn add_file(&self, path: &Path) -> Result {
        let file = read_file(path).map_err(|error| nothing_written(path, error))?;
        for PlacedNote { place, row } in &file.notes {
            AddNotes::check(row)
                .map_err(|fault| nothing_written(path, format!("{place}: {fault}")))?;
        }
        let mut report = self.add(AddNotes {
            notes: file.notes.iter().map(|note| note.row.clone()).collect(),
            allow_short_ids: false,
        })?;

        for unmatched in &mut report.unmatched {
            if let Some(PlacedNote { place, row }) = file.notes.get(unmatched.index) {
                unmatched.reason = format!("{place}: {}", describe_mismatch(row, unmatched));
            }
            let message = format!("{}: {}", path.display(), unmatched.reason);
            anstream::eprintln!("{BAD}error:{BAD:#} {}", escape_controls(&message));
        }
        if file.unfilled_rows > 0 {
            let rows = pluralize(file.unfilled_rows, "row");
            print_note(&format!("skipped {rows} with no label, score or text"));
        }
        self.print_report(&report)?;
        if !report.unmatched.is_empty() {
            return Err(CliError::AlreadyReported);
        }
        Ok(())
    }

    fn add(&self, request: AddNotes) -> Result<NotesReport> {
        self.location.require_store()?;
        let backend = self.location.open(OpenMode::Write)?;
        let report = backend.execute(request)?;
        backend.settle()?;
        Ok(report)
    }

    fn print_report(&self, report: &NotesReport) -> io::Result<()> {
        if report.shortened > 0 {
            let texts = pluralize(report.shortened, "long text");
            print_note(&format!(
                "the tables keep the first 200 bytes of {texts}; `show --raw` has the rest while the payloads last"
            ));
        }
        if self.json {
            return print_json(report);
        }

        let mut out = stdout();
        let notes = pluralize(report.added + report.repeated, "note");
        write!(out, "{notes} on {}: ", pluralize(report.runs, "run"))?;
        write!(out, "{} added", format_number(report.added))?;
        write!(out, ", {} already there.", format_number(report.repeated))?;
        if !report.unmatched.is_empty() {
            let rows = pluralize(report.unmatched.len(), "row");
            write!(out, " {rows} matched no run.")?;
        }
        writeln!(out)?;
        out.flush()
    }
}

fn read_file(path: &Path) -> Result<NoteFile, NoteFileError> {
    if path == Path::new("-") {
        return note_file::read(io::stdin().lock());
    }
    note_file::read(File::open(path).map_err(NoteFileError::Io)?)
}

fn nothing_written(path: &Path, fault: impl std::fmt::Display) -> CliError {
    CliError::in_file(path, format!("{fault}. No note was stored"))
}

fn describe_mismatch(row: &NoteRow, unmatched: &UnmatchedNote) -> String {
    match row.run.as_ref().or(row.session.as_ref()) {
        Some(id) => format!("`{}`: {}", shorten(id), unmatched.reason),
        None => unmatched.reason.clone(),
    }
}
