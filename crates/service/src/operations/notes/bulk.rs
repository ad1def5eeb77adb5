//! Leaving many notes at once, on runs that are named by whichever id their reviewer knows.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use untaken_ingest::note_file::NoteRow;
use untaken_ingest::otlp::batch_from_logs;
use untaken_model::{Note, Run, RunId, SpanId, Time};
use untaken_privacy::Keys;
use untaken_store::{OpenMode, Scope};

use super::targets::{Mismatch, RunFinder};
use super::{AddNote, MAX_TEXT_BYTES, check_target, trim_to_none};
use crate::{Failure, Operation, Service, now};

/// The tables keep the start of a longer text than [`MAX_TEXT_BYTES`], and the payloads all of it.
const MAX_LONG_TEXT_BYTES: usize = 64 << 10;

/// Reading runs one by one would decode the same pages of each table again and again.
const RUNS_READ_TOGETHER: usize = 512;

/// If any note is invalid, none is stored. A note that its run already has is not stored again.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddNotes {
    pub notes: Vec<NoteRow>,
    /// Take even a few characters for the start of a run's id. In a long list, one such as `17` is
    /// more likely the id of a transcript that was never imported.
    #[serde(default)]
    pub allow_short_ids: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NotesReport {
    /// How many notes were stored. A note for a session counts once for each of its runs.
    pub added: u64,
    /// How many were there already.
    pub repeated: u64,
    /// How many runs have those notes.
    pub runs: u64,
    /// How many of the added texts are too long for the tables to keep whole.
    pub shortened: u64,
    pub unmatched: Vec<UnmatchedNote>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UnmatchedNote {
    /// Its position in `notes`, from 0.
    pub index: usize,
    pub reason: String,
}

/// Why a note cannot be stored on any run.
#[derive(Debug, thiserror::Error)]
pub enum InvalidNote {
    #[error("a note needs a label, a score or a text")]
    Empty,
    #[error("a note's name and label each have up to {MAX_TEXT_BYTES} bytes")]
    LongLabel,
    #[error("a note's text has up to {} KiB", MAX_LONG_TEXT_BYTES >> 10)]
    LongText,
    #[error("a score is a finite number")]
    InfiniteScore,
}

impl Operation for AddNotes {
    const NAME: &str = "add_notes";
    const SCOPE: Scope = Scope::Note;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = NotesReport;

    async fn run(self, service: &Service) -> Result<NotesReport, Failure> {
        let rows: Vec<NoteRow> = self.notes.into_iter().map(trim_row).collect();
        for (index, row) in rows.iter().enumerate() {
            Self::check(row)
                .map_err(|fault| Failure::invalid(format!("notes[{index}]: {fault}")))?;
        }
        let finder = RunFinder::new(service, &rows, self.allow_short_ids).await?;
        service
            .blocking(move |service| add_rows(service, &finder, &rows))
            .await
    }
}

impl AddNotes {
    /// For a caller that can say better than an index where a faulty note is.
    pub fn check(row: &NoteRow) -> Result<(), InvalidNote> {
        let is_longer =
            |text: &Option<String>, max| text.as_ref().is_some_and(|text| text.len() > max);
        if !row.says_something() {
            return Err(InvalidNote::Empty);
        }
        if is_longer(&row.name, MAX_TEXT_BYTES) || is_longer(&row.label, MAX_TEXT_BYTES) {
            return Err(InvalidNote::LongLabel);
        }
        if is_longer(&row.text, MAX_LONG_TEXT_BYTES) {
            return Err(InvalidNote::LongText);
        }
        if row.score.is_some_and(|score| !score.is_finite()) {
            return Err(InvalidNote::InfiniteScore);
        }
        Ok(())
    }
}

/// A label keeps its capitals, by which the summariser tells a person's name from a word.
fn trim_row(row: NoteRow) -> NoteRow {
    let one_line = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    NoteRow {
        run: trim_to_none(row.run),
        session: trim_to_none(row.session),
        step: trim_to_none(row.step),
        name: trim_to_none(row.name),
        label: trim_to_none(row.label),
        score: row.score,
        text: trim_to_none(row.text).map(one_line),
    }
}

fn add_rows(
    service: &Service,
    finder: &RunFinder,
    rows: &[NoteRow],
) -> Result<NotesReport, Failure> {
    service.require_known_tenant()?;
    let mut writer = NoteWriter {
        rows,
        author: service.caller.ledger_name().into(),
        started_at: now(),
        records: Vec::new(),
        mismatches: BTreeMap::new(),
        report: NotesReport::default(),
    };
    let mut indexes_by_run: BTreeMap<RunId, Vec<usize>> = BTreeMap::new();
    for (index, row) in rows.iter().enumerate() {
        match finder.find(service, row)? {
            Ok(run_ids) => {
                for run_id in run_ids {
                    indexes_by_run.entry(run_id).or_default().push(index);
                }
            }
            Err(mismatch) => writer.reject(index, &mismatch),
        }
    }

    // A tenant with no keys has no runs.
    if let Some(keys) = service.store.keyring.get(&service.tenant)? {
        add_to_runs(service, &mut writer, indexes_by_run, &keys)?;
    }
    writer.store(service)
}

fn add_to_runs(
    service: &Service,
    writer: &mut NoteWriter<'_>,
    mut indexes_by_run: BTreeMap<RunId, Vec<usize>>,
    keys: &Keys,
) -> Result<(), Failure> {
    let engine = &service.store.engine;
    let run_ids: Vec<RunId> = indexes_by_run.keys().copied().collect();
    for chunk in run_ids.chunks(RUNS_READ_TOGETHER) {
        for run in engine.read_hot_runs(&service.tenant, chunk)? {
            let indexes = indexes_by_run.remove(&run.run_id).unwrap_or_default();
            writer.add_to_run(&run, &indexes, keys);
        }
    }

    // The rest are in the cold tier, or have been removed.
    for (run_id, indexes) in indexes_by_run {
        match engine.read_run(&service.tenant, run_id) {
            Ok(run) => writer.add_to_run(&run, &indexes, keys),
            Err(untaken_store::Error::OnlyLogs(_)) => {
                writer.reject_all(&indexes, &Mismatch::NoSteps)
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

struct NoteWriter<'r> {
    rows: &'r [NoteRow],
    author: String,
    started_at: Time,
    /// Log records in OTLP's JSON.
    records: Vec<Value>,
    /// By the index of the row.
    mismatches: BTreeMap<usize, String>,
    report: NotesReport,
}

struct PlannedNote {
    index: usize,
    note: AddNote,
    fingerprint: i64,
}

impl NoteWriter<'_> {
    fn reject(&mut self, index: usize, mismatch: &Mismatch) {
        self.mismatches.insert(index, mismatch.to_string());
    }

    fn reject_all(&mut self, indexes: &[usize], mismatch: &Mismatch) {
        for &index in indexes {
            self.reject(index, mismatch);
        }
    }

    fn add_to_run(&mut self, run: &Run, indexes: &[usize], keys: &Keys) {
        let mut planned = Vec::new();
        for &index in indexes {
            match plan_note(run, &self.rows[index], index, keys) {
                Ok(note) => planned.push(note),
                Err(mismatch) => self.reject(index, &mismatch),
            }
        }
        self.report.runs += u64::from(!planned.is_empty());

        let missing = missing_notes(&run.notes, &planned);
        self.report.repeated += (planned.len() - missing.len()) as u64;
        for PlannedNote {
            index,
            note,
            fingerprint,
        } in missing
        {
            // Of two rows about the same thing, the later one is the current note.
            let time = Time(self.started_at.0 + *index as i64);
            let record = note.to_log_record(run.run_id, &self.author, time, Some(*fingerprint));
            self.records.push(record);
            self.report.added += 1;
            let text_bytes = note.text.as_ref().map_or(0, String::len);
            self.report.shortened += u64::from(text_bytes > MAX_TEXT_BYTES);
        }
    }

    fn store(mut self, service: &Service) -> Result<NotesReport, Failure> {
        if !self.records.is_empty() {
            let batch =
                batch_from_logs(&self.records, service.limits()).map_err(Failure::invalid)?;
            let imported = service.import_batch(batch)?;
            if imported.rejected > 0 {
                return Err(Failure::invalid(imported.reasons));
            }
        }
        for (index, reason) in self.mismatches {
            self.report.unmatched.push(UnmatchedNote { index, reason });
        }
        Ok(self.report)
    }
}

fn plan_note(run: &Run, row: &NoteRow, index: usize, keys: &Keys) -> Result<PlannedNote, Mismatch> {
    let span_id = match &row.step {
        Some(step) => Some(find_step(run, step).ok_or(Mismatch::NoSuchStep)?),
        None => None,
    };
    check_target(run, span_id)?;

    let name = row.name.as_deref().unwrap_or(Note::REVIEW);
    let content = json!([span_id, name, row.label, row.score, row.text]);
    Ok(PlannedNote {
        index,
        fingerprint: keys.hash(&content.to_string()),
        note: AddNote {
            run: run.run_id.into(),
            span_id,
            name: Some(name.into()),
            label: row.label.clone(),
            score: row.score,
            text: row.text.clone(),
        },
    })
}

/// `step` is a span's id, or the number that `show` prints before an action.
fn find_step(run: &Run, step: &str) -> Option<SpanId> {
    if let Some(span_id) = SpanId::from_hex(step) {
        return Some(span_id);
    }
    let position: i64 = step.parse().ok()?;
    let action = run
        .actions
        .iter()
        .find(|action| action.position == position)?;
    Some(action.span_id)
}

/// The planned notes that must be stored for the run to read as they say, in their order.
fn missing_notes<'p>(stored: &[Note], planned: &'p [PlannedNote]) -> Vec<&'p PlannedNote> {
    let wanted: BTreeSet<i64> = planned.iter().map(|plan| plan.fingerprint).collect();
    // A note that one of its own list has replaced is as it should be. One that may have been
    // replaced by any other note is left again.
    let mut in_place = BTreeMap::new();
    let mut is_before_other_note = false;
    for note in stored.iter().rev() {
        match note
            .fingerprint
            .filter(|fingerprint| wanted.contains(fingerprint))
        {
            Some(fingerprint) => {
                let is_in_place = note.is_current || !is_before_other_note;
                in_place.entry(fingerprint).or_insert(is_in_place);
            }
            None => is_before_other_note = true,
        }
    }

    let mut missing = Vec::new();
    let mut reopened_subjects = BTreeSet::new();
    for plan in planned {
        // What follows a stored note on the same subject must be stored after it again.
        let subject = plan.subject();
        let is_reopened = reopened_subjects.contains(&subject);
        if is_reopened || in_place.get(&plan.fingerprint) != Some(&true) {
            missing.push(plan);
            reopened_subjects.insert(subject);
        }
    }
    missing
}

impl PlannedNote {
    /// Notes with different subjects never replace each other. `right` withdraws a `wrong` of any
    /// name, so those labels are one subject.
    fn subject(&self) -> Option<&str> {
        let label = self.note.label.as_deref().map(str::to_lowercase);
        match label.as_deref() {
            Some(Note::RIGHT | Note::WRONG) => Some(Note::REVIEW),
            _ => self.note.name.as_deref(),
        }
    }
}
