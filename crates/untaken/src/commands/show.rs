//! `untaken show`: explains one run, and opens its payloads if asked to.

mod content;
mod payloads;

use std::io::Write;
use std::path::PathBuf;

use untaken_model::{RunId, RunPrefix};
use untaken_reports::RunFilter;
use untaken_service::{ConversationOptions, GetPayloads, GetRun, HasConversation, ListRuns};
use untaken_store::OpenMode;

use self::payloads::{find_state, write_payloads};
use super::runs::format_runs;
use crate::backend::Backend;
use crate::error::Result;
use crate::location::StoreLocation;
use crate::output::{OutputKind, OverwriteFlag, save_page};
use crate::story::write_story;
use crate::terminal::{escape_controls, print_json, stdout};

const MAX_RUNS_OF_TRACE: u32 = 10;

#[derive(clap::Args)]
pub(crate) struct Show {
    /// The run's id in hex or as a ULID, or a prefix of either
    run: RunPrefix,
    /// Print what was said and done, with the real values. Needs the key
    #[arg(long, conflicts_with_all = ["raw", "state", "html"])]
    content: bool,
    /// Print the whole conversation that the run is part of
    #[arg(long, requires = "content")]
    session: bool,
    /// Print long values in full. By default, text is cut at 16 KiB
    #[arg(long, requires = "content")]
    full: bool,
    /// Print every span and log record as it was sent. Needs the key
    #[arg(long)]
    raw: bool,
    /// Print the state that a decision saw, given its state reference. Needs the key
    #[arg(long, value_name = "REF", conflicts_with = "raw")]
    state: Option<String>,
    /// Write its page as one HTML file, which holds no raw payload
    #[arg(long, value_name = "FILE", conflicts_with_all = ["raw", "state", "json"])]
    html: Option<PathBuf>,
    #[command(flatten)]
    overwrite: OverwriteFlag,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Show {
    pub(crate) fn run(self) -> Result {
        self.overwrite
            .check(self.html.as_deref(), OutputKind::Page)?;
        let backend = self.location.open(OpenMode::Read)?;
        match &self.state {
            Some(reference) => self.show_state(&backend, reference),
            None if self.content => self.show_content(&backend),
            None => self.show_run(&backend),
        }
    }

    fn show_content(&self, backend: &Backend) -> Result {
        let options = ConversationOptions {
            session: self.session,
            max_bytes: (self.full || self.json).then_some(usize::MAX),
            ..ConversationOptions::default()
        };
        if self.json {
            content::print_as_json(backend, &self.run, options)
        } else {
            content::print_text(backend, &self.run, options)
        }
    }

    fn show_state(&self, backend: &Backend, reference: &str) -> Result {
        let payloads = backend.execute(GetPayloads {
            id: self.run.clone(),
        })?;
        let state = find_state(&payloads, reference)?;
        if self.json {
            return Ok(print_json(&state)?);
        }
        let mut out = stdout();
        for line in format!("{state:#}").lines() {
            writeln!(out, "{}", escape_controls(line))?;
        }
        Ok(out.flush()?)
    }

    fn show_run(&self, backend: &Backend) -> Result {
        let payloads = if self.raw {
            Some(backend.execute(GetPayloads {
                id: self.run.clone(),
            })?)
        } else {
            None
        };
        let run = backend.execute(GetRun {
            id: self.run.clone(),
        })?;

        if let Some(path) = &self.html {
            return save_page(path, untaken_pages::run::page(&run, None));
        }
        if self.json {
            let mut json = serde_json::json!(run);
            if let Some(payloads) = payloads {
                json["raw"] = payloads;
            }
            return Ok(print_json(&json)?);
        }
        let mut out = stdout();
        write_story(&run, &mut out)?;
        write_pointer_to_content(backend, run.run_id, &mut out)?;
        if let Some(trace_id) = run.overview.trace_id {
            write_runs_of_trace(backend, trace_id, &mut out)?;
        }
        if let Some(payloads) = &payloads {
            write_payloads(payloads, &mut out)?;
        }
        Ok(out.flush()?)
    }
}

/// The summary needs no payloads, so a fault in reading them only leaves this line out.
fn write_pointer_to_content(backend: &Backend, run_id: RunId, out: &mut impl Write) -> Result {
    if matches!(
        backend.execute(HasConversation { id: run_id.into() }),
        Ok(true)
    ) {
        writeln!(
            out,
            "`untaken show {run_id} --content` prints its conversation."
        )?;
    }
    Ok(())
}

fn write_runs_of_trace(backend: &Backend, trace_id: RunId, out: &mut impl Write) -> Result {
    let filter = RunFilter {
        trace: Some(trace_id.to_string()),
        // The extra run shows whether there are more.
        limit: Some(MAX_RUNS_OF_TRACE + 1),
        ..RunFilter::default()
    };
    let runs = backend.execute(ListRuns(filter))?;
    let listed = &runs[..runs.len().min(MAX_RUNS_OF_TRACE as usize)];

    writeln!(out, "\nThis run is one of several in trace {trace_id}:")?;
    writeln!(out, "{}", format_runs(listed))?;
    if listed.len() < runs.len() {
        writeln!(out, "`untaken runs --trace {trace_id}` lists more.")?;
    }
    Ok(())
}
