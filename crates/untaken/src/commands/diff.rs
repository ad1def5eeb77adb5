//! `untaken diff`: compares two runs, or two cohorts of runs.

pub(super) mod cohorts;
pub(super) mod runs;

use std::path::{Path, PathBuf};

use untaken_assembly::fixture::{FixtureTurn, ProseArguments};
use untaken_model::Run;
use untaken_reports::cohort::CohortReport;
use untaken_reports::diff::{RunDiff, WriteDiff};
use untaken_service::{CohortRequest, FixtureOptions, GetRun, RunSelection};
use untaken_store::OpenMode;

use super::fixture::{create_case, print_cautions};
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::output::{self, OutputKind, OverwriteFlag};
use crate::selection::{Grouping, Selection, check_selector};
use crate::subject::Subject;
use crate::terminal::{print_json, stdout};

/// How many independent units each cohort needs to count as the same as the other, if no measure
/// could be tested.
const MIN_UNITS_WITHOUT_TEST: u64 = 5;

#[derive(clap::Args)]
#[command(after_help = "Two runs:    untaken diff 01JB3 good.json --writes\n\
                        Two cohorts: untaken diff release=1.4 release=1.5\n             \
                        untaken diff 'since=14d,until=7d' since=7d --workflow support")]
pub(crate) struct Diff {
    /// A run's id, a fixture file, or a cohort: COLUMN=GLOB terms joined by commas, or CEL over `run`
    a: String,
    /// The run, fixture or cohort to compare A with
    b: String,
    /// Compare only the writes that took effect, in any order
    #[arg(long)]
    writes: bool,
    /// Save B as a regression case in this folder, with rules that A passes and B fails
    #[arg(long, value_name = "DIR")]
    case: Option<PathBuf>,
    /// Also write the two runs side by side, as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    grouping: Grouping,
    #[command(flatten)]
    overwrite: OverwriteFlag,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

enum Comparison {
    Same,
    Different,
    Inconclusive,
}

/// How the arguments and results of two runs are compared.
#[derive(Clone, Copy)]
enum CompareBy {
    /// The values themselves, which a fixture holds.
    Value,
    /// The keyed digests in the rows, which match only within one store.
    Digest,
}

impl Diff {
    pub(crate) fn run(self) -> Result {
        let comparison = match (is_cohort(&self.a), is_cohort(&self.b)) {
            (true, true) => self.compare_cohorts()?,
            (false, false) => self.compare_runs()?,
            _ => {
                return Err(CliError::usage(
                    "give two runs or fixtures, or else two cohorts",
                ));
            }
        };
        match comparison {
            Comparison::Same => Ok(()),
            Comparison::Different => Err(CliError::Difference),
            Comparison::Inconclusive => Err(CliError::Inconclusive),
        }
    }

    fn compare_cohorts(&self) -> Result<Comparison> {
        if self.writes || self.case.is_some() || self.html.is_some() {
            return Err(CliError::usage("--writes, --case and --html take two runs"));
        }
        check_selector(&self.a)?;
        check_selector(&self.b)?;
        let request = CohortRequest {
            cohorts: [self.a.clone(), self.b.clone()],
            runs: RunSelection {
                group_by: self.grouping.group_by.clone(),
                ..self.selection.to_run_selection(&self.location)?
            },
        };
        let report = self.location.execute(request)?;
        let selectors = [self.a.as_str(), self.b.as_str()];
        require_runs_in_both(&report, selectors)?;
        if self.json {
            print_json(&report)?;
        } else {
            cohorts::write_cohort_report(&report, selectors, &mut stdout())?;
        }
        Ok(judge_cohorts(&report))
    }

    fn compare_runs(&self) -> Result<Comparison> {
        if self.selection.is_given() || self.grouping.group_by.is_some() {
            return Err(CliError::usage(
                "--where and --workflow narrow two cohorts, and --group-by groups their runs",
            ));
        }
        self.overwrite
            .check(self.html.as_deref(), OutputKind::Page)?;
        let subject_a = Subject::from_argument(Path::new(&self.a));
        let subject_b = Subject::from_argument(Path::new(&self.b));
        let compare_by = self.choose_comparison(&subject_a, &subject_b);
        let runs_a = self.read_side(&subject_a, &self.a, compare_by)?;
        let runs_b = self.read_side(&subject_b, &self.b, compare_by)?;
        if let Some(path) = &self.html {
            let page = untaken_pages::compare::standalone_page([&runs_a, &runs_b]);
            output::save_page(path, page)?;
        }
        let comparison = self.print_difference([&runs_a, &runs_b])?;

        let Some(case_folder) = &self.case else {
            return Ok(comparison);
        };
        let fixture = subject_b.load_fixture(&self.location, FixtureOptions::default())?;
        create_case(case_folder, &fixture, Some(&runs_a))?;
        print_cautions(&fixture, false);
        // The user expects a difference here, so making the case counts as success.
        Ok(Comparison::Same)
    }

    /// Two stored runs are compared by digest, and two fixtures by value. With one of each, values
    /// are used while the stored run has all its payloads. After that, the fixture is taken to be
    /// from the same store.
    fn choose_comparison(&self, subject_a: &Subject, subject_b: &Subject) -> CompareBy {
        let stored = match (subject_a, subject_b) {
            (Subject::Stored(_), Subject::Stored(_)) => return CompareBy::Digest,
            (Subject::File(_), Subject::File(_)) => return CompareBy::Value,
            (Subject::Stored(_), Subject::File(_)) => subject_a,
            (Subject::File(_), Subject::Stored(_)) => subject_b,
        };
        match stored.load_fixture(&self.location, FixtureOptions::default()) {
            Ok(fixture) if fixture.turns.iter().all(|turn| turn.lacking.is_empty()) => {
                CompareBy::Value
            }
            _ => CompareBy::Digest,
        }
    }

    /// Returns one run for each turn, with the effects that the configuration declares.
    fn read_side(
        &self,
        subject: &Subject,
        argument: &str,
        compare_by: CompareBy,
    ) -> Result<Vec<Run>> {
        let action_rules = match subject {
            Subject::File(_) => self.location.rule_sections()?.actions,
            Subject::Stored(_) => self.location.explicit_action_rules()?,
        };
        let mut runs = match (subject, compare_by) {
            (Subject::Stored(prefix), CompareBy::Digest) => {
                let backend = self.location.open(OpenMode::Read)?;
                vec![backend.execute(GetRun { id: prefix.clone() })?]
            }
            _ => {
                let run_of_turn: fn(&FixtureTurn, &ProseArguments) -> Option<Run> = match compare_by
                {
                    CompareBy::Value => FixtureTurn::run_for_comparison,
                    CompareBy::Digest => |turn, _| turn.rows.clone(),
                };
                let fixture = subject.load_fixture(&self.location, FixtureOptions::default())?;
                untaken_cases::runs_of_fixture(
                    &fixture,
                    Path::new(argument),
                    &ProseArguments::default(),
                    run_of_turn,
                )?
            }
        };
        if let Some(action_rules) = action_rules {
            for run in &mut runs {
                action_rules.apply_to_run(run);
            }
        }
        Ok(runs)
    }

    fn print_difference(&self, sides: [&[Run]; 2]) -> Result<Comparison> {
        let is_same = if self.writes {
            let diff = WriteDiff::new(sides);
            if self.json {
                print_json(&diff)?;
            } else {
                runs::write_write_diff(sides, &mut stdout())?;
            }
            diff.same
        } else {
            let diff = RunDiff::new(sides);
            if self.json {
                print_json(&diff)?;
            } else {
                runs::write_run_diff(sides, &mut stdout())?;
            }
            diff.same
        };
        Ok(match is_same {
            Some(true) => Comparison::Same,
            Some(false) => Comparison::Different,
            None => Comparison::Inconclusive,
        })
    }
}

/// True if an argument looks like a selector, and is not the name of a file.
fn is_cohort(argument: &str) -> bool {
    let has_operator = argument.contains(['=', '<', '>', '(']);
    let is_run_field = argument.trim_start_matches('!').starts_with("run.");
    (has_operator || is_run_field) && !Path::new(argument).exists()
}

fn require_runs_in_both(report: &CohortReport, selectors: [&str; 2]) -> Result {
    let Some(empty_cohort) = report.runs.iter().position(|&run_count| run_count == 0) else {
        return Ok(());
    };
    let overlap = if report.in_both > 0 {
        " that is not also in the other cohort"
    } else {
        ""
    };
    Err(CliError::undetermined(format!(
        "there is no finished run for `{}`{overlap}",
        selectors[empty_cohort]
    )))
}

fn judge_cohorts(report: &CohortReport) -> Comparison {
    // Two handfuls of runs can be unlike in every way, and still be too few to test. That must not
    // read as "the same".
    if report.tested == 0 {
        let looks_different = report
            .measures
            .iter()
            .filter_map(|measure| measure.difference)
            .any(|difference| difference.low > 0.0 || difference.high < 0.0);
        let is_small = report
            .units
            .iter()
            .any(|&units| units < MIN_UNITS_WITHOUT_TEST);
        if looks_different || is_small {
            return Comparison::Inconclusive;
        }
    }
    if report.different {
        Comparison::Different
    } else {
        Comparison::Same
    }
}
