//! Shows on standard error how far a long read is, if that is a terminal.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use untaken_store::ScanProgress;

/// How often a command that does its own reading looks at its progress.
pub(crate) const REFRESH_INTERVAL: Duration = Duration::from_millis(250);

/// A read that ends sooner than this shows nothing.
const DELAY: Duration = Duration::from_millis(500);

pub(crate) fn is_shown() -> bool {
    io::stderr().is_terminal()
}

/// One line, which is cleared when this is dropped.
pub(crate) struct ProgressDisplay {
    started_at: Instant,
    bar: Option<ProgressBar>,
    /// What the bar was made with.
    template: &'static str,
}

impl ProgressDisplay {
    pub(crate) fn new() -> Self {
        Self {
            started_at: Instant::now(),
            bar: None,
            template: "",
        }
    }

    /// Shows nothing for an operation that has not begun to scan.
    pub(crate) fn show_share(&mut self, progress: ScanProgress) {
        if progress.is_queued {
            self.show_text("Waiting for the server to finish other long reads".into());
        } else if progress.total > 0
            && let Some(bar) = self.bar("Reading {wide_bar} {percent:>3}%")
        {
            bar.set_length(progress.total);
            bar.set_position(progress.done);
        }
    }

    /// For a read whose total is not known.
    pub(crate) fn show_text(&mut self, text: String) {
        if let Some(bar) = self.bar("{wide_msg}") {
            bar.set_message(text);
        }
    }

    /// Call this before printing anything else.
    pub(crate) fn clear(&mut self) {
        self.bar = None;
    }

    fn bar(&mut self, template: &'static str) -> Option<&ProgressBar> {
        if template != self.template {
            self.clear();
            self.template = template;
        }
        if self.bar.is_none() && self.started_at.elapsed() >= DELAY {
            let bar = ProgressBar::no_length()
                .with_style(ProgressStyle::with_template(template).ok()?)
                .with_finish(ProgressFinish::AndClear);
            self.bar = Some(bar);
        }
        self.bar.as_ref()
    }
}
