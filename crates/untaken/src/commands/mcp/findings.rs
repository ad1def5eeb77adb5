//! The tools that list findings and explain runs. They write what `untaken findings` prints.

use std::io::Write;

use untaken_service::{ExplainRuns, GetFinding, ListFindings, RunSelection};

use super::arguments::{Explain, FindFindings};
use crate::backend::Backend;
use crate::commands::findings::explain::write_explanation;
use crate::commands::findings::{parse_id, text};
use crate::error::{CliError, Result};

pub(super) fn list(backend: &Backend, arguments: FindFindings, out: &mut impl Write) -> Result {
    let Some(id) = arguments.id else {
        let request = ListFindings {
            state: arguments.state,
            workflow: arguments.workflow,
        };
        return text::write_list(backend, request, "", out);
    };
    let found = backend.execute(GetFinding {
        id: parse_id(&id).map_err(CliError::usage)?,
        offset: None,
        limit: None,
    })?;
    Ok(text::write_finding(&found, "", out)?)
}

pub(super) fn explain(backend: &Backend, arguments: Explain, out: &mut impl Write) -> Result {
    let explanation = backend.execute(ExplainRuns {
        selector: arguments.selector,
        runs: RunSelection {
            selectors: Vec::from_iter(arguments.among),
            ..RunSelection::default()
        },
    })?;
    Ok(write_explanation(&explanation, out)?)
}
