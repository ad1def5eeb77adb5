//! The tool that searches the text of runs. It is offered only with `--content`.

use std::io::Write;

use untaken_reports::RunFilter;
use untaken_service::SearchText;
use untaken_wording::lists::describe_search;

use super::arguments::Search;
use super::runs::{parse_optional_time, summarise};
use crate::backend::Backend;
use crate::commands::runs::text::format_snippet;
use crate::error::Result;

/// So many runs and their snippets fit in an answer, together with the cursor that follows them.
const RUNS_PER_ANSWER: u32 = 15;

pub(super) fn search(backend: &Backend, arguments: Search, out: &mut impl Write) -> Result {
    let search = SearchText {
        text: arguments.text,
        instructions: arguments.instructions,
        after: arguments.after,
        filter: RunFilter {
            workflow: arguments.workflow,
            session: arguments.session,
            status: arguments.status,
            since: parse_optional_time(arguments.since.as_deref())?,
            until: parse_optional_time(arguments.until.as_deref())?,
            action: arguments.action,
            label: arguments.label,
            limit: Some(RUNS_PER_ANSWER),
            ..RunFilter::default()
        },
    };
    let end = backend.search(search, |found| {
        writeln!(out, "{}", summarise(&found.run))?;
        writeln!(out, "    {}", format_snippet(&found.snippet))
    })??;

    writeln!(out, "{}", describe_search(&end))?;
    if let Some(cursor) = end.cursor {
        writeln!(out, "To search further back, pass after {cursor}.")?;
    }
    Ok(())
}
