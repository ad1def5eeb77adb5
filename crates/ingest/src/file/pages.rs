//! Works out whether an import has every page of an export that an API gave in pages.
//!
//! A page that lists single spans does not say which of its runs go on elsewhere. Runs overlap in
//! time, so any of them may, and all get a gap if a page is missing.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use serde_json::value::RawValue;
use untaken_model::RunId;

/// The keys, beside a list of items, under which an API says which page the list is.
pub(super) const PAGING_KEYS: [&str; 6] = [
    "meta",
    "cursors",
    "next_cursor",
    "nextCursor",
    "next_page_token",
    "nextPageToken",
];

/// What tells the pages of one export from those of another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Export {
    Numbered {
        page_count: u64,
        item_count: u64,
    },
    /// Each page but the last has a cursor under this key.
    Chained {
        key: &'static str,
    },
}

/// What a page says about its place in its export.
pub(super) struct Page {
    export: Export,
    number: Option<u64>,
    has_next: bool,
    has_previous: bool,
}

impl Page {
    /// `field` returns a field of the object around the list, even if its value is null.
    pub(super) fn read<'a>(field: impl Fn(&str) -> Option<&'a RawValue>) -> Option<Self> {
        let mut last_page = None;
        for key in PAGING_KEYS {
            let Some(value) = field(key).and_then(|json| serde_json::from_str(json.get()).ok())
            else {
                continue;
            };
            let page = Self::from_field(key, &value);
            if page.has_next || page.has_previous || page.number.is_some() {
                return Some(page);
            }
            last_page = Some(page);
        }
        last_page
    }

    fn from_field(key: &'static str, value: &Json) -> Self {
        let total = |camel: &str, snake: &str| value[camel].as_u64().or(value[snake].as_u64());
        if let Some(page_count) = total("totalPages", "total_pages") {
            return Self {
                export: Export::Numbered {
                    page_count,
                    item_count: total("totalItems", "total_items").unwrap_or(0),
                },
                number: Some(value["page"].as_u64().unwrap_or(1)),
                has_next: false,
                has_previous: false,
            };
        }

        let is_cursor = |cursor: &Json| !cursor.is_null() && cursor != "";
        let next = match key {
            "meta" => &value["cursor"],
            "cursors" => &value["next"],
            _ => value,
        };
        Self {
            export: Export::Chained { key },
            number: None,
            has_next: is_cursor(next),
            has_previous: is_cursor(&value["prev"]),
        }
    }
}

/// The pages that the files of one import have held so far.
#[derive(Default)]
pub struct Pages {
    pub(super) exports: BTreeMap<Export, SeenPages>,
}

#[derive(Default)]
pub(super) struct SeenPages {
    numbers: BTreeSet<u64>,
    has_first: bool,
    has_last: bool,
    /// Each run, with the numbers of the pages that it is on.
    pub(super) runs: BTreeMap<RunId, BTreeSet<u64>>,
}

impl Pages {
    /// `runs` are those that got single spans from the page.
    pub(super) fn add(&mut self, page: &Page, runs: BTreeSet<RunId>) {
        let seen = self.exports.entry(page.export).or_default();
        seen.numbers.extend(page.number);
        seen.has_first |= !page.has_previous;
        seen.has_last |= !page.has_next;
        for run_id in runs {
            seen.runs.entry(run_id).or_default().extend(page.number);
        }
    }
}

impl SeenPages {
    pub(super) fn is_whole(&self, export: Export) -> bool {
        match export {
            Export::Numbered { page_count, .. } => {
                (1..=page_count).all(|number| self.numbers.contains(&number))
            }
            // A page does not hold the cursor that led to it, so a hole in the chain does not show.
            Export::Chained { .. } => self.has_first && self.has_last,
        }
    }
}
