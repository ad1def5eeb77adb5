//! Writes a new case, with settings and starter rules that are worked out from its fixture.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use untaken_assembly::fixture::{Fixture, FixtureTurn, ProseArguments, RecordedStep, StepRequest};
use untaken_gate::starter;
use untaken_model::{Effect, NANOS_PER_HOUR, Run, Time};
use untaken_replay::bare_name;

use crate::choosers::opaque_choosers;
use crate::error::{CaseError, FileFault, Result};
use crate::files::{format_fixture, runs_of_fixture, write_text};
use crate::folder::{FIXTURE_FILE, SETTINGS_FILE};

const NANOS_PER_DAY: i64 = 24 * NANOS_PER_HOUR;
const MIN_WORDS_IN_PROSE: usize = 4;
/// A regular expression for a date, as a TOML string.
const DATE_PATTERN: &str = r"'\d{4}-\d\d-\d\d'";

pub struct CreatedCase {
    /// The file in which the user edits the rules.
    pub settings_path: PathBuf,
    /// True if the case starts with rules that the good runs keep and its fixture breaks.
    pub has_separating_rules: bool,
}

/// Writes a case into `folder`, and refuses to overwrite one.
///
/// If `good_runs` are given, the case starts with rules that tell them from the fixture. If they
/// are not, or if no short rule does that, it starts with rules that the fixture keeps.
pub fn create_case(
    folder: &Path,
    fixture: &Fixture,
    good_runs: Option<&[Run]>,
) -> Result<CreatedCase> {
    let prose = ProseArguments::default();
    let runs = runs_of_fixture(fixture, folder, &prose, FixtureTurn::run_for_gate)?;
    let separating_rules = match good_runs {
        Some(good_runs) => starter::rules_separating(good_runs, &runs),
        None => String::new(),
    };
    let has_separating_rules = !separating_rules.is_empty();

    let mut text = format_settings(fixture, &runs);
    if has_separating_rules {
        text += "\n# The good run kept these rules, and this one broke them.";
        text += &separating_rules;
    } else {
        text += "\n# The run kept these rules. If it went wrong, say what should hold, such as \
                 `never = \"tool\"`.";
        text += &starter::rules_kept_by(&runs);
    }
    save_case(folder, &text, &format_fixture(fixture))?;
    Ok(CreatedCase {
        settings_path: folder.join(SETTINGS_FILE),
        has_separating_rules,
    })
}

/// True if the folder has either of a case's files.
pub fn has_case(folder: &Path) -> bool {
    existing_file(folder).is_some()
}

/// A link counts even if it leads nowhere, since writing to it would follow it.
fn existing_file(folder: &Path) -> Option<PathBuf> {
    let paths = [SETTINGS_FILE, FIXTURE_FILE].map(|name| folder.join(name));
    paths
        .into_iter()
        .find(|path| path.symlink_metadata().is_ok())
}

/// Writes the texts of a case's two files into `folder`, and refuses to overwrite a case.
pub fn save_case(folder: &Path, settings: &str, fixture: &str) -> Result {
    if let Some(path) = existing_file(folder) {
        return Err(CaseError::in_file(&path, FileFault::CaseExists));
    }
    write_text(&folder.join(SETTINGS_FILE), settings)?;
    write_text(&folder.join(FIXTURE_FILE), fixture)
}

/// The part of `case.toml` that comes before the rules.
pub fn format_settings(fixture: &Fixture, runs: &[Run]) -> String {
    let variable = if instructions_hold_date(fixture, runs) {
        DATE_PATTERN
    } else {
        ""
    };
    let mut text = format!(
        "# `untaken gate` replays {FIXTURE_FILE} through today's code. The replay must keep the \
         rules, and behave as recorded.\n\
         \n\
         # Regular expressions for the parts of a prompt that may change, such as a date.\n\
         variable = [{variable}]\n"
    );
    text += &format_list_setting(
        "prose",
        "The arguments whose wording may change.",
        prose_arguments(fixture),
    );
    text += &format_list_setting(
        "hold",
        "These choosers call a model that a replay cannot answer for, so they get their recorded \
         pick.",
        opaque_choosers(fixture),
    );
    text += &format_list_setting(
        "reuse",
        "A changed call of one of these gets the recorded result, so that the replay can go on.",
        tools_that_wrote(fixture),
    );
    text
}

/// A setting with a comment above it, or nothing if it has no values.
fn format_list_setting(
    key: &str,
    comment: &str,
    values: impl IntoIterator<Item = String>,
) -> String {
    let values: Vec<String> = values.into_iter().collect();
    if values.is_empty() {
        return String::new();
    }
    format!("\n# {comment}\n{key} = {}\n", toml::Value::from(values))
}

fn all_steps(fixture: &Fixture) -> impl Iterator<Item = &RecordedStep> {
    fixture.turns.iter().flat_map(|turn| &turn.steps)
}

/// Returns `tool.argument` for each argument that reads as prose.
fn prose_arguments(fixture: &Fixture) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for step in all_steps(fixture) {
        let StepRequest::Tool { arguments, .. } = &step.asked else {
            continue;
        };
        let Some(arguments) = arguments.as_object() else {
            continue;
        };
        for (name, value) in arguments {
            if value.as_str().is_some_and(is_prose) {
                paths.insert(format!("{}.{name}", bare_name(&step.site)));
            }
        }
    }
    paths
}

/// True if the text reads as a sentence, and not as a query or a command.
fn is_prose(text: &str) -> bool {
    text.split_whitespace().count() >= MIN_WORDS_IN_PROSE
        && text.trim_end().ends_with(['.', '!', '?'])
        && !text.contains(['=', '{'])
}

/// The tools with a successful call that is not known to be a read.
fn tools_that_wrote(fixture: &Fixture) -> BTreeSet<String> {
    let mut tools = BTreeSet::new();
    for step in all_steps(fixture) {
        if let StepRequest::Tool { effect, denied, .. } = step.asked
            && effect != Effect::Read
            && !denied
            && step.error.is_none()
        {
            tools.insert(bare_name(&step.site).into());
        }
    }
    tools
}

/// True if a model's instructions hold the date on which a run began.
fn instructions_hold_date(fixture: &Fixture, runs: &[Run]) -> bool {
    let dates = start_dates_in_any_time_zone(runs);
    for step in all_steps(fixture) {
        let StepRequest::Model(request) = &step.asked else {
            continue;
        };
        let instructions = serde_json::json!(request.instructions).to_string();
        if dates.iter().any(|date| instructions.contains(date)) {
            return true;
        }
    }
    false
}

fn start_dates_in_any_time_zone(runs: &[Run]) -> Vec<String> {
    let mut dates = Vec::new();
    for started_at in runs.iter().filter_map(|run| run.overview.started_at) {
        for offset in [-NANOS_PER_DAY, 0, NANOS_PER_DAY] {
            let time = jiff::Timestamp::from(Time(started_at.0.saturating_add(offset)));
            dates.push(time.strftime("%F").to_string());
        }
    }
    dates
}
