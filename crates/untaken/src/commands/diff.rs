pub(super) mod cohorts;
pub(super) mod runs;

use std::path::{Path, PathBuf};

use untaken_assembly::fixture::{Prose, Turn};
use untaken_model::Run;
use untaken_reports::diff::{Diff as Steps, Writes};
use untaken_server::{CohortRequest, FixtureOptions, Survey};
use untaken_store::Access;

use crate::error::{Error, Result};
use crate::location::Location;
use crate::output::{self, Kind, Overwrite};
use crate::selection::{self, Grouping, Selection};
use crate::subject::{self, Subject};
use crate::terminal::{print_json, stdout};

#[derive(clap::Args)]
#[command(after_help = "Two runs:    untaken diff 01JB3 good.json --writes\n\
                        Two cohorts: untaken diff release=1.4 release=1.5\n             \
                        untaken diff 'since=14d,until=7d' since=7d --workflow support")]
pub(crate) struct Diff {
    /// A run's id, a fixture file, or a cohort: COLUMN=GLOB terms joined by commas, or CEL over `run`
    a: String,
    /// The same, for the other side
    b: String,
    /// Compare only the writes that took effect, in any order
    #[arg(long)]
    writes: bool,
    /// Make B a regression case in this folder, with rules that A keeps and B breaks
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
    overwrite: Overwrite,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

fn is_cohort(typed: &str) -> bool {
    !Path::new(typed).exists()
        && (typed.contains(['=', '<', '>', '('])
            || typed.trim_start_matches('!').starts_with("run."))
}

impl Diff {
    pub(crate) fn run(self) -> Result {
        let same = match [&self.a, &self.b].map(|it| is_cohort(it)) {
            [true, true] if self.writes || self.case.is_some() || self.html.is_some() => {
                return Err(Error::usage("--writes, --case and --html take two runs"));
            }
            [true, true] => self.cohorts()?,
            [false, false] if self.selection.is_given() || self.grouping.group_by.is_some() => {
                return Err(Error::usage(
                    "--where and --workflow narrow two cohorts, and --group-by groups their runs",
                ));
            }
            [false, false] => self.runs()?,
            _ => {
                return Err(Error::usage(
                    "give two runs or fixtures, or else two cohorts",
                ));
            }
        };
        same.ok_or(Error::Inconclusive)
            .and_then(|same| same.then_some(()).ok_or(Error::Difference))
    }

    fn cohorts(&self) -> Result<Option<bool>> {
        let cohorts = [
            selection::checked(self.a.clone())?,
            selection::checked(self.b.clone())?,
        ];
        let request = CohortRequest {
            cohorts,
            runs: Survey {
                group_by: self.grouping.group_by.clone(),
                ..self.selection.survey(&self.location)?
            },
        };
        let report = self.location.ask(request)?;
        if let Some((_, empty)) = report
            .runs
            .iter()
            .zip([&self.a, &self.b])
            .find(|(runs, _)| **runs == 0)
        {
            let overlap = if report.in_both > 0 {
                " that does not also fit the other"
            } else {
                ""
            };
            return Err(Error::undetermined(format!(
                "there is no finished run for `{empty}`{overlap}"
            )));
        }
        if self.json {
            print_json(&report)
        } else {
            cohorts::tell(&report, [&self.a, &self.b], &mut stdout())
        }?;
        // Two handfuls of runs can be unlike in every way, and still be no evidence.
        let is_apart = report
            .measures
            .iter()
            .flat_map(|it| it.difference)
            .any(|it| it.low > 0.0 || it.high < 0.0);
        let is_enough = !is_apart && report.units.iter().all(|&units| units >= 5);
        Ok((report.tested > 0 || is_enough).then_some(!report.different))
    }

    /// Stored runs are compared by their keyed digests, and fixtures by their values. One of each is two fixtures while
    /// the run has its payloads, and else two runs of one store.
    fn sides(&self, subjects: &[Subject; 2]) -> Result<[Vec<Run>; 2]> {
        let fixture =
            |subject: &Subject| subject.fixture(&self.location, FixtureOptions::default());
        let is_whole = |subject: &Subject| {
            fixture(subject).is_ok_and(|it| it.turns.iter().all(|turn| turn.lacking.is_empty()))
        };
        let by_value = match subjects {
            [Subject::Stored(_), Subject::Stored(_)] => false,
            [stored @ Subject::Stored(_), _] | [_, stored @ Subject::Stored(_)] => is_whole(stored),
            _ => true,
        };
        let for_files = self.location.rules()?.actions;
        let for_stored = self.location.effects_to_try()?;
        let [a, b] = [(&subjects[0], &self.a), (&subjects[1], &self.b)].map(|(subject, typed)| {
            let view = if by_value {
                Turn::run_to_compare
            } else {
                |turn: &Turn, _: &Prose| turn.rows.clone()
            };
            let mut runs = match subject {
                Subject::Stored(run) if !by_value => {
                    vec![self.location.open(Access::Read)?.run(run.clone())?]
                }
                _ => subject::runs(
                    &fixture(subject)?,
                    Path::new(typed),
                    &Prose::default(),
                    view,
                )?,
            };
            if let Some(declared) = if matches!(subject, Subject::File(_)) {
                &for_files
            } else {
                &for_stored
            } {
                runs.iter_mut().for_each(|run| declared.declare(run));
            }
            Ok::<_, Error>(runs)
        });
        Ok([a?, b?])
    }

    fn runs(&self) -> Result<Option<bool>> {
        self.overwrite.check(self.html.as_deref(), Kind::Page)?;
        let subjects = [&self.a, &self.b].map(|it| Subject::of(Path::new(it)));
        let [a, b] = self.sides(&subjects)?;
        if let Some(path) = &self.html {
            output::save(path, untaken_pages::compare::file([&a, &b]))?;
        }
        let same = if self.writes {
            let writes = Writes::new([&a, &b]);
            if self.json {
                print_json(&writes)
            } else {
                runs::tell_writes(&writes, &mut stdout())
            }?;
            writes.same
        } else {
            let diff = Steps::new([&a, &b]);
            if self.json {
                print_json(&diff)
            } else {
                runs::tell(&diff, &mut stdout())
            }?;
            diff.same
        };
        let Some(folder) = &self.case else {
            return Ok(same);
        };
        let fixture = subjects[1].fixture(&self.location, FixtureOptions::default())?;
        crate::case::create(folder, &fixture, Some(&a))?;
        super::fixture::caution(&fixture, false);
        Ok(Some(true))
    }
}
