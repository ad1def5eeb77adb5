//! `untaken findings --gate`: saves the regression cases that are drafted from some runs.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use untaken_cases::{has_case, save_case};
use untaken_findings::{DraftedCase, FindingId, GateDraft, RuleDraft, SkippedRun};
use untaken_gate::Verdict;
use untaken_model::RunId;
use untaken_service::DraftGate;
use untaken_wording::findings::{CAUTION_ABOUT_FIXTURES, HINT_ABOUT_STUBS};
use untaken_wording::{pluralize, shell_quote};

use super::Findings;
use crate::error::{CliError, Result};
use crate::selection::check_selector;
use crate::terminal::{
    BOLD, DIM, NOTABLE, escape_controls, format_path, print_json, print_note, stdout,
};

/// What `--json` prints.
#[derive(Serialize)]
struct SavedGate<'a> {
    folder: &'a Path,
    rules: Vec<RuleDraft>,
    cases: Vec<SavedCase<'a>>,
    skipped: &'a [SkippedRun],
}

#[derive(Serialize)]
struct SavedCase<'a> {
    #[serde(skip)]
    case: &'a DraftedCase,
    run_id: RunId,
    folder: PathBuf,
    /// False if the folder had a case already, which was left as it is.
    written: bool,
    recorded_verdict: Option<Verdict>,
}

impl Findings {
    pub(super) fn make_gate(&self, selector: &str) -> Result {
        if FindingId::in_selector(selector).is_none() {
            check_selector(selector)?;
        } else if self.selection.is_given() {
            return Err(CliError::usage(
                "--where and --workflow narrow a selector, and not a finding's examples",
            ));
        }
        let draft = self.location.execute(DraftGate {
            selector: selector.into(),
            runs: self.selection.to_run_selection(&self.location)?,
        })?;
        let default_folder = default_folder(&draft)?;
        let folder = self.cases.as_deref().unwrap_or(default_folder);

        let saved = SavedGate {
            folder,
            rules: draft.distinct_rules(),
            cases: save_cases(folder, &draft.cases)?,
            skipped: &draft.skipped,
        };
        if self.json {
            print_json(&saved)?;
        } else {
            write_gate(&draft, &saved, &mut stdout())?;
        }

        if !saved.cases.is_empty() {
            print_note(CAUTION_ABOUT_FIXTURES);
            return Ok(());
        }
        if draft.skipped.is_empty() {
            return Err(CliError::Inconclusive);
        }
        Err(CliError::undetermined(
            "no case was made, because the runs' payloads are gone. `untaken pin` keeps those of \
             a run from expiring",
        ))
    }
}

/// The server names this folder, and must not lead the files out of the current one.
fn default_folder(draft: &GateDraft) -> Result<&Path> {
    let folder = Path::new(&draft.folder);
    let is_plain = |part| matches!(part, std::path::Component::Normal(_));
    if !folder.components().all(is_plain) {
        return Err(CliError::undetermined("the server named no usable folder"));
    }
    Ok(folder)
}

fn save_cases<'a>(folder: &Path, cases: &'a [DraftedCase]) -> Result<Vec<SavedCase<'a>>> {
    let mut saved = Vec::new();
    for case in cases {
        let folder = folder.join(case.run_id.to_string());
        let written = !has_case(&folder);
        if written {
            save_case(&folder, &case.settings, &case.fixture)?;
        }
        saved.push(SavedCase {
            case,
            run_id: case.run_id,
            folder,
            written,
            recorded_verdict: case.recorded_verdict,
        });
    }
    Ok(saved)
}

fn write_gate(draft: &GateDraft, saved: &SavedGate<'_>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{BOLD}{}{BOLD:#}", escape_controls(&draft.title))?;
    for rule in &saved.rules {
        write_rule(rule, out)?;
    }
    if !saved.cases.is_empty() || !saved.skipped.is_empty() {
        write_cases(saved, out)?;
    }

    if !saved.cases.is_empty() {
        writeln!(out, "{HINT_ABOUT_STUBS}")?;
        let folder = shell_quote(&format_path(saved.folder));
        writeln!(
            out,
            "\n{DIM}# Replay them through your agent. For a model alone, give --model-url URL in \
             place of the command{DIM:#}\nuntaken gate {folder} -- COMMAND"
        )?;
    }
    out.flush()
}

fn write_rule(draft: &RuleDraft, out: &mut impl Write) -> io::Result<()> {
    writeln!(out)?;
    for line in draft.rule.as_deref().unwrap_or_default().lines() {
        writeln!(out, "{}", escape_controls(line))?;
    }
    let Some(judgment) = &draft.judgment else {
        return Ok(());
    };
    let label = match draft.rule {
        Some(_) => "\nYours to judge:",
        None => "No rule:",
    };
    writeln!(
        out,
        "{NOTABLE}{label}{NOTABLE:#} {}",
        escape_controls(judgment)
    )
}

fn write_cases(saved: &SavedGate<'_>, out: &mut impl Write) -> io::Result<()> {
    let written = saved.cases.iter().filter(|case| case.written).count();
    let cases = pluralize(written, "case");
    writeln!(out, "\nWrote {cases} in {}.", format_path(saved.folder))?;
    for saved_case in &saved.cases {
        let case = saved_case.case;
        let remark = if saved_case.written {
            case.describe_verdict()
        } else {
            "was there already, and is unchanged"
        };
        writeln!(out, "  {} {remark}", case.run_id)?;
        if !case.lacking.is_empty() {
            let values = case.lacking.join(", ");
            let values = escape_controls(&values);
            writeln!(
                out,
                "    a replay stops at values that were never sent: {values}"
            )?;
        }
    }
    for SkippedRun { run_id, why } in saved.skipped {
        writeln!(out, "  {run_id} has no case: {}", escape_controls(why))?;
    }
    Ok(())
}
