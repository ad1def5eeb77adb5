//! Passes a file's errors on, so that a file of an unknown form gets one message and not one a line.

use super::{FileError, Location};

/// How many items of a file are reported one by one for being damaged or of no known form.
const MAX_LISTED_ITEMS: usize = 20;

/// An error that is ready to be given to the receiver.
pub(super) struct Report {
    pub(super) location: Location,
    pub(super) error: FileError,
}

/// Holds back the errors about unknown items until the file is seen to be of a known form.
#[derive(Default)]
pub(super) struct Reporter {
    is_form_known: bool,
    held_back: Vec<Report>,
    unknown_item_count: usize,
}

impl Reporter {
    /// Notes that an item was of a known form, and returns the errors that were held back.
    pub(super) fn note_known_item(&mut self) -> Vec<Report> {
        self.is_form_known = true;
        std::mem::take(&mut self.held_back)
    }

    /// Returns the errors that are to be passed on at this point.
    pub(super) fn add(&mut self, report: Report) -> Vec<Report> {
        if !matches!(
            report.error,
            FileError::UnknownForm(_) | FileError::InvalidJson(_)
        ) {
            let mut reports = self.note_known_item();
            reports.push(report);
            return reports;
        }
        self.unknown_item_count += 1;
        if self.unknown_item_count > MAX_LISTED_ITEMS {
            return Vec::new();
        }
        if self.is_form_known {
            return vec![report];
        }
        self.held_back.push(report);
        Vec::new()
    }

    /// Returns the one error that stands for all those which have not been passed on.
    pub(super) fn finish(&mut self) -> Option<Report> {
        if self.is_form_known {
            let count = self.unknown_item_count.saturating_sub(MAX_LISTED_ITEMS) as u64;
            return (count > 0).then_some(Report {
                location: Location::WholeFile,
                error: FileError::MoreUnknownItems(count),
            });
        }

        let mut first_damage = None;
        for report in self.held_back.drain(..) {
            if matches!(report.error, FileError::UnknownForm(_)) {
                return Some(Report {
                    location: Location::WholeFile,
                    error: report.error,
                });
            }
            first_damage.get_or_insert(report);
        }
        first_damage
    }
}
