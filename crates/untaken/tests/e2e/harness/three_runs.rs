//! A small store with runs from three different sources, for tests that only read.

use untaken_testkit::spans::{Span, agent};

use super::files::EXAMPLE;
use super::folder::Folder;

impl Folder {
    /// A store with three runs. The newest first, they are `support_agent` (`93ea…`, captured
    /// from a stock framework), `support` ([`EXAMPLE`]) and `clerk`, which failed.
    pub(crate) fn with_three_runs() -> Self {
        let folder = Self::new();
        // A fixed key, so that pseudonyms are the same in every run of the tests.
        folder.write("data/key", format!("untaken-key-v1:{}", "01".repeat(32)));
        folder
            .run(&["import", EXAMPLE, "tests/captures/refund/pydantic-ai"])
            .ok();
        folder.import(&[agent().failing("gave up")]);
        folder
    }
}
