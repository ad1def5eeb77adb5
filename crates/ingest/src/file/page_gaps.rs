//! Marks the runs of an export that lacks a page, once all the files of an import have been read.

use untaken_codec::{ExportPage, Loss};

use super::pages::{Export, Pages, SeenPages};
use super::sink::Sink;
use super::{FileError, Location, Receiver};
use crate::limits::Limits;

impl Pages {
    /// Leaves a gap in the runs of each export that lacks a page, and lifts it from the others.
    pub fn finish(self, limits: Limits, receiver: &mut dyn Receiver) {
        let mut no_pages = Self::default();
        let mut sink = Sink::new(limits, Vec::new(), &mut no_pages, receiver);
        for (export, seen) in self.exports {
            seen.mark_runs(export, &mut sink);
        }
        sink.finish_file();
    }
}

impl SeenPages {
    fn mark_runs(&self, export: Export, sink: &mut Sink<'_>) {
        if self.is_whole(export) {
            for &run_id in self.runs.keys() {
                sink.add_loss(run_id, Loss::other_pages(ExportPage::WHOLE));
            }
            return;
        }

        for (&run_id, numbers) in &self.runs {
            let Export::Numbered {
                page_count,
                item_count,
            } = export
            else {
                sink.add_loss(run_id, Loss::other_pages(ExportPage::default()));
                continue;
            };
            for &number in numbers {
                let page = ExportPage {
                    number,
                    page_count,
                    item_count,
                };
                sink.add_loss(run_id, Loss::other_pages(page));
            }
        }
        if !self.runs.is_empty() {
            let error = FileError::PagesMissing(self.runs.len());
            sink.report(Location::WholeFile, error);
        }
    }
}
