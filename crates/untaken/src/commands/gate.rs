//! `untaken gate`: checks runs, fixtures or regression cases against rules.
//!
//! This file reads the flags and picks what to check. `recorded` checks runs as they were recorded,
//! and `replayed` checks fresh replays. `checks` turns either result into a list, which `text`,
//! `junit` and `markdown` each write in their own format.

mod checks;
mod junit;
mod markdown;
mod recorded;
mod replayed;
mod text;

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use untaken_cases::{SuiteReport, accept_pending, as_cases_folder, find_cases, reject_pending};
use untaken_gate::Verdict;
use untaken_wording::pluralize;
use walkdir::WalkDir;

pub(crate) use self::recorded::read_earlier_turns;
pub(crate) use self::text::write_report;
use crate::error::{CliError, Result};
use crate::experiment::RolloutFlags;
use crate::location::StoreLocation;
use crate::output::{OutputKind, OverwriteFlag, write_file};
use crate::selection::{Grouping, Selection};
use crate::subject::Subject;
use crate::terminal::{format_path, print_json, stdout};

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("player").args(["command", "model_url"]).multiple(true),
    after_help = "Exit codes: 0 passed; 1 a violation or a changed case; 2 a usage or input \
        error; 3 undetermined."
)]
pub(crate) struct Gate {
    /// A file of rules, or a folder of regression cases
    rules: PathBuf,
    /// Fixture files, folders of them, or ids of stored runs [default: every stored run]
    #[arg(value_name = "RUN")]
    subjects: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    grouping: Grouping,
    #[command(flatten)]
    overwrite: OverwriteFlag,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write a Markdown summary, for a pull request
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Accept each changed case: its new behaviour becomes the expected one (its baseline)
    #[arg(long, group = "verb", help_heading = "Cases")]
    accept: bool,
    /// Reject each changed case: discard its new behaviour, and keep its baseline
    #[arg(long, group = "verb", help_heading = "Cases")]
    reject: bool,
    /// Call a live model where a prompt has changed, and keep a new recording if all its samples pass the rules
    #[arg(long, group = "verb", help_heading = "Cases")]
    record: bool,
    /// How many live rollouts must pass the rules: of a changed case with --record, or of each case with --model-url
    #[arg(long, value_name = "N", default_value = "10", help_heading = "Cases")]
    samples: NonZeroU16,
    /// How many times to replay each fixture
    #[arg(
        long,
        short = 'n',
        value_name = "N",
        requires = "player",
        help_heading = "Replay"
    )]
    rollouts: Option<NonZeroU16>,
    /// A TOML file of interventions to apply to each fixture, in the format that `replay` uses
    #[arg(
        long,
        value_name = "FILE",
        requires = "player",
        help_heading = "Replay"
    )]
    interventions: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Replay")]
    rollout_flags: RolloutFlags,
    #[command(flatten)]
    location: StoreLocation,
    /// The command that starts your agent. If it is given, the rules are checked on new replays, not on the recorded runs
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// What the arguments ask to be checked.
#[derive(Clone, Copy, PartialEq)]
enum Target<'a> {
    /// Every stored run that the selection picks.
    StoredRuns,
    /// The named fixtures and runs, as they were recorded.
    Recordings,
    /// Fresh replays of the named fixtures and runs.
    Replays,
    /// The regression cases in this folder.
    Cases(&'a Path),
}

/// A fixture or a stored run, with the name that reports give it.
struct NamedSubject {
    name: String,
    subject: Subject,
}

impl Gate {
    pub(crate) fn run(self) -> Result {
        self.clear_report_files()?;
        let target = self.target();
        self.check_flags_fit(target)?;

        let report = match target {
            Target::Cases(folder) if self.accept => {
                return resolve_pending(folder, accept_pending, "Accepted");
            }
            Target::Cases(folder) if self.reject => {
                return resolve_pending(folder, reject_pending, "Rejected");
            }
            Target::Cases(folder) => self.check_cases(folder)?,
            Target::Replays => self.check_replays()?,
            Target::Recordings => self.check_recordings()?.into(),
            Target::StoredRuns => self.check_stored_runs()?.into(),
        };
        self.deliver(&report)
    }

    /// Empties any earlier reports, so that none can pass for this one if this command fails.
    fn clear_report_files(&self) -> Result {
        self.overwrite
            .check(self.junit.as_deref(), OutputKind::Junit)?;
        self.overwrite
            .check(self.markdown.as_deref(), OutputKind::Markdown)?;
        for path in self.junit.iter().chain(&self.markdown) {
            if path.is_file() {
                write_file(path, "")?;
            }
        }
        Ok(())
    }

    fn target(&self) -> Target<'_> {
        if let Some(folder) = as_cases_folder(&self.rules) {
            Target::Cases(folder)
        } else if !self.command.is_empty() || self.rollout_flags.model.model_url.is_some() {
            Target::Replays
        } else if !self.subjects.is_empty() {
            Target::Recordings
        } else {
            Target::StoredRuns
        }
    }

    fn check_flags_fit(&self, target: Target<'_>) -> Result {
        // `-- $AGENT` with the variable unset must not turn a test of today's code into a test of
        // the recording.
        let last_argument = std::env::args_os().next_back().unwrap_or_default();
        if self.command.is_empty() && last_argument == "--" {
            return Err(CliError::usage("there is no command after `--`"));
        }
        self.rollout_flags.check_not_both(&self.command)?;
        if self.record && self.rollout_flags.model.model_url.is_some() {
            return Err(CliError::usage(
                "--record records what your code does, so it needs a command and not --model-url",
            ));
        }
        if self.selection.is_given() && target != Target::StoredRuns {
            return Err(CliError::usage(
                "--where and --workflow select stored runs, so they cannot be combined with \
                 fixtures, run ids, cases, a command or --model-url. To try a change on stored \
                 runs, use `untaken replay --where SELECTOR --rules FILE`",
            ));
        }

        let is_cases = matches!(target, Target::Cases(_));
        if self.grouping.group_by.is_some() && (is_cases || target == Target::Replays) {
            return Err(CliError::usage(
                "--group-by groups recorded runs, so it cannot be used with replays or cases",
            ));
        }

        let overrides_case =
            !self.subjects.is_empty() || self.interventions.is_some() || self.rollouts.is_some();
        if is_cases && overrides_case {
            return Err(CliError::usage(
                "a case has its own fixture, rollouts and interventions; set them in its case.toml",
            ));
        }
        if !is_cases && (self.accept || self.reject || self.record) {
            return Err(CliError::in_file(
                &self.rules,
                "--accept, --reject and --record take a folder of cases",
            ));
        }
        Ok(())
    }

    /// The fixtures and runs that the arguments name. A folder stands for the fixtures under it.
    fn named_subjects(&self) -> Result<Vec<NamedSubject>> {
        let mut subjects = Vec::new();
        for argument in &self.subjects {
            if argument.is_dir() {
                subjects.extend(fixtures_under(argument)?);
            } else {
                subjects.push(NamedSubject {
                    name: argument.display().to_string(),
                    subject: Subject::from_argument(argument),
                });
            }
        }
        Ok(subjects)
    }

    /// Writes the report in every format that was asked for, and ends with its verdict.
    fn deliver(&self, report: &SuiteReport) -> Result {
        if let Some(path) = &self.junit {
            write_file(path, &junit::render(report)?)?;
        }
        if let Some(path) = &self.markdown {
            write_file(path, &markdown::render(report))?;
        }
        // Output that cannot be written must not hide the verdict.
        let printed = if self.json {
            print_json(report)
        } else {
            write_report(&mut stdout(), report)
        };
        match report.gate.verdict {
            Verdict::Passed => Ok(printed?),
            Verdict::Failed => Err(CliError::Difference),
            Verdict::Undetermined => Err(CliError::Inconclusive),
        }
    }
}

/// Every JSON file under a folder, except for pending baselines.
fn fixtures_under(folder: &Path) -> Result<Vec<NamedSubject>> {
    let mut fixtures = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|error| CliError::in_file(folder, error))?;
        let name = entry.path().display().to_string();
        if name.ends_with(".json") && !name.ends_with(".pending.json") {
            let subject = Subject::File(entry.into_path());
            fixtures.push(NamedSubject { name, subject });
        }
    }
    Ok(fixtures)
}

/// Accepts or rejects the pending baseline of each case in a folder, and lists those that had one.
fn resolve_pending(
    folder: &Path,
    resolve: fn(&Path) -> Result<bool, untaken_cases::CaseError>,
    past_tense: &str,
) -> Result {
    let mut resolved_count = 0;
    for case_folder in find_cases(folder)? {
        let had_pending = resolve(&case_folder)?;
        if had_pending {
            resolved_count += 1;
            anstream::println!("{}", format_path(&case_folder));
        }
    }
    let baselines = pluralize(resolved_count, "pending baseline");
    anstream::println!("{past_tense} {baselines}.");
    Ok(())
}
