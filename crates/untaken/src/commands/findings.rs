//! `untaken findings`: says which runs to look at, what they share, and how to gate against them.

pub(super) mod explain;
mod gate;
pub(super) mod text;

use std::io::Write;
use std::path::PathBuf;

use untaken_findings::{FindingId, FindingState};
use untaken_service::{GetFinding, ListFindings, SetFindingState};
use untaken_store::OpenMode;

use crate::error::{CliError, Result};
use crate::flags::closed_set_parser;
use crate::location::StoreLocation;
use crate::selection::{Grouping, Selection};
use crate::terminal::{escape_controls, print_json, stdout};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("verb"))]
pub(crate) struct Findings {
    /// A finding to show, by its id or the start of it [default: list them all]
    #[arg(value_name = "ID", group = "verb", value_parser = parse_id)]
    id: Option<FindingId>,
    /// List only the findings in this state
    #[arg(long, group = "verb", value_parser = closed_set_parser::<FindingState>())]
    state: Option<FindingState>,
    /// Rank what sets some runs apart: a finding's id, or a selector such as labels=wrong
    #[arg(long, value_name = "SELECTOR", group = "verb")]
    explain: Option<String>,
    /// Make regression cases from a finding's examples, or from selected runs, and draft their rule
    #[arg(long, value_name = "ID|SELECTOR", group = "verb")]
    gate: Option<String>,
    /// The folder for the cases of --gate [default: a folder in ./cases]
    #[arg(long, value_name = "DIR", requires = "gate")]
    cases: Option<PathBuf>,
    /// Say that a finding is not a problem. It stays dismissed if it recurs
    #[arg(long, value_name = "ID", group = "verb", value_parser = parse_id)]
    dismiss: Option<FindingId>,
    /// Say that a finding has been fixed. It reopens if it recurs
    #[arg(long, value_name = "ID", group = "verb", value_parser = parse_id)]
    resolve: Option<FindingId>,
    /// Open a dismissed or resolved finding again
    #[arg(long, value_name = "ID", group = "verb", value_parser = parse_id)]
    reopen: Option<FindingId>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    grouping: Grouping,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

pub(super) fn parse_id(text: &str) -> Result<FindingId, &'static str> {
    FindingId::in_selector(text).ok_or("a finding's id is up to 12 hex digits")
}

impl Findings {
    pub(crate) fn run(self) -> Result {
        self.location.update_findings()?;
        // The text of a list has the caveats in it.
        if (self.json || self.explain.is_some() || self.gate.is_some())
            && let Ok(backend) = self.location.open(OpenMode::Read)
        {
            text::note_caveats(&backend);
        }
        if let Some(selector) = &self.explain {
            return self.explain(selector);
        }
        if self.grouping.group_by.is_some() {
            return Err(CliError::usage("--group-by is for --explain"));
        }
        if let Some(selector) = &self.gate {
            return self.make_gate(selector);
        }
        if self.selection.has_selectors() {
            return Err(CliError::usage("--where narrows --explain and --gate"));
        }

        let changes = [
            (&self.dismiss, FindingState::Dismissed),
            (&self.resolve, FindingState::Resolved),
            (&self.reopen, FindingState::Open),
        ];
        for (id, state) in changes {
            if let Some(id) = id {
                return self.set_state(id.clone(), state);
            }
        }
        match &self.id {
            Some(id) => self.show(id.clone()),
            None => self.list(),
        }
    }

    fn list(&self) -> Result {
        let request = ListFindings {
            state: self.state,
            workflow: self.selection.workflow().map(String::from),
        };
        if self.json {
            return Ok(print_json(&self.location.execute(request)?)?);
        }

        self.location.require_folder()?;
        let backend = self.location.open(OpenMode::Read)?;
        let mut out = stdout();
        text::write_list(&backend, request, &self.location.as_flags(), &mut out)?;
        Ok(out.flush()?)
    }

    fn show(&self, id: FindingId) -> Result {
        let found = self.location.execute(GetFinding {
            id,
            offset: None,
            limit: None,
        })?;
        if self.json {
            return Ok(print_json(&found)?);
        }
        let mut out = stdout();
        text::write_finding(&found, &self.location.as_flags(), &mut out)?;
        Ok(out.flush()?)
    }

    fn set_state(&self, id: FindingId, state: FindingState) -> Result {
        let finding = self.location.execute(SetFindingState { id, state })?;
        if self.json {
            return Ok(print_json(&finding)?);
        }
        let outcome = match state {
            FindingState::Open => "is open",
            FindingState::Dismissed => "is dismissed, and stays so if it recurs",
            FindingState::Resolved => "is resolved, and reopens if it recurs",
        };
        let title = escape_controls(&finding.title);
        anstream::println!("Finding {} {outcome}: {title}", finding.id);
        Ok(())
    }
}
