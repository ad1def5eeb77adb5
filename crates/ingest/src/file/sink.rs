//! Collects a file's records into batches, and passes the batches and the errors to the receiver.

mod form;

use std::collections::BTreeSet;
use std::mem;

use memchr::memmem;
use untaken_codec::id_scan::find_ids;
use untaken_codec::proto::{RecordKind, encode};
use untaken_codec::{Loss, Rejection};
use untaken_model::{RunId, SpanId};
use untaken_privacy::big_int;

pub(super) use self::form::Form;
pub use self::form::FormError;
use super::cut_span::CutSpan;
use super::draft::DraftSpan;
use super::loose_spans::LooseSpans;
use super::pages::{Page, Pages};
use super::reporter::{Report, Reporter};
use super::{BATCH_BYTES, FileError, Location, Receiver};
use crate::batch::{Batch, Origin};
use crate::limits::Limits;
use crate::otlp::json_fields::{LazyObject, parse_json};
use crate::signal::Signal;

/// The reader of each format adds one item at a time to [`Self::batch`], and then calls
/// [`Self::finish_item`]. An item is a request, a trace or a transcript.
pub(super) struct Sink<'a> {
    batch: Batch,
    receiver: &'a mut dyn Receiver,
    is_stopped: bool,
    forms: Vec<Box<dyn Form>>,
    loose_spans: LooseSpans,
    pages: &'a mut Pages,
    /// The runs that have got single spans from what may turn out to be a page.
    runs_of_page: BTreeSet<RunId>,
    reporter: Reporter,
}

impl<'a> Sink<'a> {
    pub(super) fn new(
        limits: Limits,
        forms: Vec<Box<dyn Form>>,
        pages: &'a mut Pages,
        receiver: &'a mut dyn Receiver,
    ) -> Self {
        Self {
            batch: Batch::new(limits),
            receiver,
            is_stopped: false,
            forms,
            loose_spans: LooseSpans::default(),
            pages,
            runs_of_page: BTreeSet::new(),
            reporter: Reporter::default(),
        }
    }

    pub(super) fn batch(&mut self) -> &mut Batch {
        &mut self.batch
    }

    pub(super) fn max_item_bytes(&self) -> usize {
        self.batch.limits().body_bytes()
    }

    /// Whether the receiver has asked for the reading to stop.
    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub(super) fn report(&mut self, location: Location, error: FileError) {
        let reports = self.reporter.add(Report { location, error });
        self.pass_on(reports);
    }

    fn pass_on(&mut self, reports: impl IntoIterator<Item = Report>) {
        for report in reports {
            self.receiver.on_error(report.location, report.error);
        }
    }

    /// Reports the item's error and its rejected records, and hands the batch over if it is full.
    pub(super) fn finish_item(&mut self, location: Location, result: Result<(), FileError>) {
        match result {
            Ok(()) => {
                let reports = self.reporter.note_known_item();
                self.pass_on(reports);
            }
            Err(error) => self.report(location, error),
        }
        self.report_rejections(location);
        if self.batch.accepted_bytes() >= BATCH_BYTES {
            self.flush();
        }
    }

    /// Like [`Self::finish_item`], but an item that has an error also leaves a gap in its run.
    pub(super) fn finish_json_item(
        &mut self,
        location: Location,
        text: &str,
        result: Result<(), FileError>,
    ) {
        if result.is_err() {
            self.add_unread_item(text.as_bytes());
        }
        self.finish_item(location, result);
    }

    fn report_rejections(&mut self, location: Location) {
        let rejections = mem::take(&mut self.batch.rejections);
        for (rejection, count) in rejections.iter() {
            self.batch.reported_rejections += count;
            self.report(location, FileError::Rejected { rejection, count });
        }
    }

    /// Whether the reader of any form recognises the item.
    pub(super) fn recognises(&self, object: &LazyObject<'_>) -> bool {
        self.forms.iter().any(|form| form.recognises(object))
    }

    /// Gives an item to the reader of its form. Returns `None` if no reader recognises it.
    pub(super) fn add_to_form(
        &mut self,
        object: &LazyObject<'_>,
        text: &str,
    ) -> Option<Result<(), FileError>> {
        let index = self.forms.iter().position(|form| form.recognises(object))?;
        let mut forms = mem::take(&mut self.forms);
        let form = &mut forms[index];
        // Marking keeps every digit of the integers that do not fit in 64 bits.
        let result = parse_json(&big_int::mark_in_json(text))
            .map_err(FormError::from)
            .and_then(|item| form.add(item, self))
            .map_err(|error| FileError::InvalidItem {
                form: form.name(),
                error,
            });
        self.forms = forms;
        Some(result)
    }

    /// Adds a converted span, and hands the batch over if it is full.
    pub(super) fn add_span(&mut self, origin: &Origin, draft: &DraftSpan) {
        self.loose_spans.add_stored_span(draft.id);
        self.batch
            .add_record(RecordKind::Span, origin, encode(&draft.span));
        if self.batch.accepted_bytes() >= BATCH_BYTES && self.batch.rejections.total() == 0 {
            self.flush();
        }
    }

    pub(super) fn add_loss(&mut self, run_id: RunId, loss: Loss) {
        self.batch.add_loss(run_id, &Origin::default(), loss);
    }

    /// Marks a run as incomplete, because something that belongs to it was not understood.
    pub(super) fn add_gap(&mut self, run_id: RunId) {
        let loss = Loss::rejected(Rejection::PartlyUnderstood, None, RecordKind::Span);
        self.add_loss(run_id, loss);
    }

    /// Marks a run as incomplete until the span that has this id arrives.
    pub(super) fn add_missing_span(&mut self, run_id: RunId, span_id: SpanId) {
        let loss = Loss::rejected(Rejection::NotInFile, Some(span_id), RecordKind::Span);
        self.add_loss(run_id, loss);
    }

    /// Notes that each span of this run is an item of its own, so that the run gets a gap if one of
    /// those items cannot be read.
    pub(super) fn note_loose_span(&mut self, run_id: RunId) {
        self.loose_spans.add(run_id);
        self.runs_of_page.insert(run_id);
    }

    /// Starts an object that may be a page. The result is for [`Self::finish_page`].
    pub(super) fn start_page(&mut self) -> BTreeSet<RunId> {
        mem::take(&mut self.runs_of_page)
    }

    /// `page` is `None` if the object was no page. Its runs are then those of the object around it.
    pub(super) fn finish_page(&mut self, page: Option<Page>, outer_runs: BTreeSet<RunId>) {
        let runs = mem::replace(&mut self.runs_of_page, outer_runs);
        match page {
            Some(page) => self.pages.add(&page, runs),
            None => self.runs_of_page.extend(runs),
        }
    }

    /// Accounts for an item that was not read, in the runs that it may have been part of.
    fn add_unread_item(&mut self, text: &[u8]) {
        let mut forms = mem::take(&mut self.forms);
        for form in &mut forms {
            if form.claim_unread_item(text, self) {
                break;
            }
        }
        self.forms = forms;
        self.loose_spans.add_unread_item(text);
    }

    /// Accounts for the rest of the file, when the reading has to end early.
    pub(super) fn add_unread_remainder(&mut self) {
        self.add_unread_item(b"");
    }

    /// Converts what the forms' readers still keep, and hands over the last batch.
    pub(super) fn finish_file(&mut self) {
        for mut form in mem::take(&mut self.forms) {
            form.finish(self);
        }
        let mut loose_spans = mem::take(&mut self.loose_spans);
        for cut in loose_spans.take_missing_spans() {
            let span_id = Some(cut.span_id);
            let loss = Loss::rejected(Rejection::BodyUnreadable, span_id, RecordKind::Span);
            self.add_loss(cut.run_id, loss);
        }
        for run_id in loose_spans.into_incomplete_runs() {
            self.add_gap(run_id);
        }
        self.report_rejections(Location::WholeFile);
        let last_report = self.reporter.finish();
        self.pass_on(last_report);
        self.flush();
    }

    /// Accounts for a line that is not valid JSON. If it is the start of a single span, the loss
    /// names that span, so that the gap goes when the span arrives.
    pub(super) fn add_losses_for_line(&mut self, line: &str) {
        if self.loose_spans.has_runs()
            && let Some(cut) = CutSpan::read(line)
        {
            self.loose_spans.add_cut_span(cut);
        } else {
            self.add_losses_for_text(Rejection::BodyUnreadable, line.as_bytes());
        }
    }

    /// Adds a loss to each run that has a record in a part of the file which cannot be stored.
    pub(super) fn add_losses_for_text(&mut self, rejection: Rejection, text: &[u8]) {
        let has_logs = memmem::find(text, b"logRecords").is_some();
        let signal = if has_logs {
            Signal::Logs
        } else {
            Signal::Traces
        };
        self.batch.add_losses_for_body(rejection, signal, text);
        for ids in find_ids(text).filter(|ids| ids.span_id.is_none()) {
            self.loose_spans.note_lasting_gap(ids.run_id);
        }
        self.batch.add_loss_if_transcript(text);
        self.add_unread_item(text);
    }

    /// Hands the batch to the receiver and starts a new one. Once the receiver has asked to stop,
    /// the batch is dropped instead.
    fn flush(&mut self) {
        let new_batch = Batch::new(self.batch.limits());
        let batch = mem::replace(&mut self.batch, new_batch);
        let has_something_to_store = !batch.is_empty() || batch.reported_rejections > 0;
        if has_something_to_store && !self.is_stopped {
            self.is_stopped = self.receiver.on_batch(batch).is_break();
        }
    }
}
