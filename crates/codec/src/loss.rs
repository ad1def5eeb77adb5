//! The marker that a bundle holds in place of records that were rejected or lost.

use foldhash::{HashMap, HashSet};
use prost::Message;
use untaken_model::{ClosedSet, Gap, GapKind, SpanId};

use crate::id_scan::find_ids;
use crate::proto::RecordKind;
use crate::rejection::Rejection;

const DIGEST_BYTES: usize = 8;

/// Says that a run is missing records. It becomes a gap when the run is assembled, unless the
/// missing record has arrived by then.
///
/// A loss holds no timestamp and no content. Rejecting the same record twice therefore produces
/// equal losses, which count as one.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Loss {
    /// The name of a [`GapKind`].
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    reason: String,
    /// How many records are missing.
    #[prost(uint64, tag = "3")]
    count: u64,
    /// The id of the missing span, or of the span that the missing log record belongs to. It is
    /// empty if the id is not known.
    #[prost(bytes = "vec", tag = "4")]
    span_id: Vec<u8>,
    #[prost(bool, tag = "5")]
    is_log: bool,
    /// Identifies what a span id cannot: a log record, a span with no readable id, or a batch. It
    /// is empty if the record's bytes were not read in full.
    #[prost(bytes = "vec", tag = "6")]
    digest: Vec<u8>,
    /// The page that the run was found on, if what it may lack is on the export's other pages.
    #[prost(message, optional, tag = "7")]
    page: Option<ExportPage>,
}

/// One page of an export. All fields are zero if the export does not number its pages.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct ExportPage {
    /// Counted from 1.
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(uint64, tag = "2")]
    pub page_count: u64,
    /// The number of items on all pages, which helps to tell one export from another.
    #[prost(uint64, tag = "3")]
    pub item_count: u64,
}

impl ExportPage {
    /// Stands for all the pages of an export, read together.
    pub const WHOLE: Self = Self {
        number: 1,
        page_count: 1,
        item_count: 0,
    };
}

impl Loss {
    /// A loss for a rejected record of which at most the span id is known.
    pub fn rejected(rejection: Rejection, span_id: Option<SpanId>, kind: RecordKind) -> Self {
        Self {
            kind: GapKind::Refused.as_str().into(),
            reason: rejection.to_string(),
            count: 1,
            span_id: span_id.map(|id| id.0.to_vec()).unwrap_or_default(),
            is_log: kind == RecordKind::Log,
            digest: Vec::new(),
            page: None,
        }
    }

    /// A loss for whatever a run has on the pages other than `page`. All such losses are recovered
    /// once the run has one for every page of some export, so [`ExportPage::WHOLE`] lifts them.
    pub fn other_pages(page: ExportPage) -> Self {
        Self {
            page: Some(page),
            ..Self::rejected(Rejection::OnOtherPage, None, RecordKind::Span)
        }
    }

    /// False for a loss that only lifts others.
    pub fn is_missing_records(&self) -> bool {
        self.page != Some(ExportPage::WHOLE)
    }

    pub(crate) fn page(&self) -> Option<ExportPage> {
        self.page
    }

    /// A loss for a rejected record that was read in full. `record` is its protobuf or its JSON.
    pub fn rejected_record(rejection: Rejection, record: &[u8], kind: RecordKind) -> Self {
        let span_id = find_ids(record).next().and_then(|ids| ids.span_id);
        let mut loss = Self::rejected(rejection, span_id, kind);
        if kind == RecordKind::Log || span_id.is_none() {
            loss.digest = digest(record);
        }
        loss
    }

    /// A loss for the records that a run had in a stored batch which can no longer be read.
    pub fn unreadable_batch(batch_name: &str, record_count: u64) -> Self {
        Self {
            kind: GapKind::RecordsLost.as_str().into(),
            count: record_count,
            digest: digest(batch_name.as_bytes()),
            ..Self::default()
        }
    }

    /// Returns the single loss that represents all further losses of this kind, once a run has too
    /// many losses to list.
    pub(crate) fn to_overflow_marker(&self) -> Self {
        Self {
            kind: self.kind.clone(),
            reason: "and more, which are not counted".into(),
            count: 1,
            ..Self::default()
        }
    }

    /// The missing span, or the span of the missing log record.
    pub fn span(&self) -> Option<SpanId> {
        SpanId::from_bytes(&self.span_id)
    }

    /// Whether the missing record has arrived after all.
    pub(crate) fn is_recovered(&self, arrived: &ArrivedRecords) -> bool {
        if self.page.is_some() {
            return arrived.has_whole_export;
        }
        let span_id = self.span();
        if !self.is_log {
            return span_id.is_some_and(|id| arrived.span_ids.contains(&id));
        }
        if !self.digest.is_empty() {
            return arrived.log_digests.contains(&self.digest);
        }
        // Only the log record's span is known, so any log record of that span counts.
        span_id.is_some_and(|id| arrived.span_ids_of_logs.contains(&id))
    }

    pub(crate) fn to_gap(&self) -> Gap {
        let detail = if self.reason.is_empty() {
            None
        } else {
            Some(self.reason.as_str().into())
        };
        Gap {
            kind: GapKind::parse(&self.kind).unwrap_or(GapKind::Refused),
            span_id: None,
            count: self.count.min(u32::MAX.into()) as i64,
            detail,
        }
    }
}

/// The records that a run has, identified in the ways that a [`Loss`] can refer to them.
#[derive(Default)]
pub(crate) struct ArrivedRecords {
    span_ids: HashSet<SpanId>,
    log_digests: HashSet<Vec<u8>>,
    span_ids_of_logs: HashSet<SpanId>,
    /// The numbers of the pages of each export, which is given as its page 0.
    page_numbers: HashMap<ExportPage, HashSet<u64>>,
    has_whole_export: bool,
}

impl ArrivedRecords {
    pub(crate) fn add_span(&mut self, span_id: SpanId) {
        self.span_ids.insert(span_id);
    }

    pub(crate) fn add_page(&mut self, page: ExportPage) {
        if !(1..=page.page_count).contains(&page.number) {
            return;
        }
        let export = ExportPage { number: 0, ..page };
        let numbers = self.page_numbers.entry(export).or_default();
        numbers.insert(page.number);
        self.has_whole_export |= numbers.len() as u64 == page.page_count;
    }

    pub(crate) fn add_log(&mut self, encoded_log: &[u8], span_id: Option<SpanId>) {
        self.log_digests.insert(digest(encoded_log));
        if let Some(span_id) = span_id {
            self.span_ids_of_logs.insert(span_id);
        }
    }
}

fn digest(bytes: &[u8]) -> Vec<u8> {
    blake3::hash(bytes).as_bytes()[..DIGEST_BYTES].to_vec()
}
