mod junit;
mod markdown;
mod told;

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use serde::Serialize;
use untaken_assembly::fixture::{Prose, Turn};
use untaken_gate::{Report, Rule, Verdict};
use untaken_model::{Completeness, Run};
use untaken_privacy::is_summary;
use untaken_reports::Filter;
use untaken_server::{FixtureOptions, GateRequest, PositionRequest, Survey};
use untaken_store::Access;

use crate::backend::Backend;
use crate::case::{self, Bench, Case, Outcome, Settings};
use crate::error::{Error, Result};
use crate::experiment::{self, Effects, Interrupt, Staging};
use crate::input::{self, in_file};
use crate::location::Location;
use crate::output::{self, Kind, Overwrite};
use crate::selection::{Grouping, Selection};
use crate::subject::{self, Subject};
use crate::terminal::{count, inert, note, print_json, stdout};

/// The live model calls that `--record` may make for each sample of a case, unless `--model-calls` says otherwise.
const CALLS_FOR_A_SAMPLE: u32 = 25;

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 passed; 1 a violation or a changed case; 2 a fault in the input; 3 it could not be told."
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
    overwrite: Overwrite,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write a Markdown summary, for a pull request
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Make each case's pending baseline its own
    #[arg(long, group = "verb", help_heading = "Cases")]
    accept: bool,
    /// Delete the pending baselines
    #[arg(long, group = "verb", help_heading = "Cases")]
    reject: bool,
    /// Call a live model where a prompt has changed, and keep a new recording if all its samples pass the rules
    #[arg(long, group = "verb", help_heading = "Cases")]
    record: bool,
    /// How many live rollouts of a changed case must keep the rules, for --record
    #[arg(long, value_name = "N", default_value = "10", help_heading = "Cases")]
    samples: NonZeroU16,
    /// How many times to replay each fixture
    #[arg(
        long,
        short = 'n',
        value_name = "N",
        requires = "command",
        help_heading = "Replay"
    )]
    rollouts: Option<NonZeroU16>,
    /// A TOML file of interventions for each fixture, as `replay` takes it
    #[arg(
        long,
        value_name = "FILE",
        requires = "command",
        help_heading = "Replay"
    )]
    interventions: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Replay")]
    staging: Staging,
    #[command(flatten)]
    location: Location,
    /// The program that plays your agent. With it, the rules are applied to fresh replays
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Default, Serialize)]
struct Gated {
    #[serde(flatten)]
    report: Report,
    cases: Vec<Outcome>,
    #[serde(flatten)]
    effects: Effects,
}

/// The text of a rules file, and its rules.
fn rules(path: &Path) -> Result<(String, Vec<Rule>)> {
    let text = input::text(path)?;
    let rules =
        Rule::parse_all(&text).map_err(|invalid| Error::in_text(path.display(), &text, invalid))?;
    Ok((text, rules))
}

/// If the run's session is a pseudonym, and that of a text in the rules, puts that text in its place.
fn resolve_session(run: &mut Run, gate: &untaken_gate::Gate, backend: &Backend) -> Result {
    if gate.reads(".session") && run.overview.session.as_deref().is_some_and(is_summary) {
        for text in gate.texts() {
            let filter = Filter {
                session: Some(text.into()),
                id: Some(run.run_id.to_string()),
                ..Filter::default()
            };
            if !backend.runs(&filter)?.is_empty() {
                run.overview.session = Some(text.into());
            }
        }
    }
    Ok(())
}

fn is_ci() -> bool {
    std::env::var_os("CI").is_some_and(|value| {
        !["", "0", "false"]
            .iter()
            .any(|off| value.eq_ignore_ascii_case(off))
    })
}

impl Gate {
    pub(crate) fn run(self) -> Result {
        self.overwrite.check(self.junit.as_deref(), Kind::Junit)?;
        self.overwrite
            .check(self.markdown.as_deref(), Kind::Markdown)?;
        // An earlier report must not stand for this one, if this one is never written.
        self.junit
            .iter()
            .chain(&self.markdown)
            .filter(|path| path.is_file())
            .try_for_each(|path| output::write(path, ""))?;
        // An unset variable must not turn a test of today's code into one of the recording.
        if self.command.is_empty() && std::env::args_os().next_back().is_some_and(|it| it == "--") {
            return Err(Error::usage("there is no command after `--`"));
        }
        let is_stored = self.subjects.is_empty()
            && self.command.is_empty()
            && case::folder_of(&self.rules).is_none();
        if self.selection.is_given() && !is_stored {
            return Err(Error::usage(
                "--where and --workflow pick among all stored runs, so give nothing else to check",
            ));
        }
        let gated = match case::folder_of(&self.rules) {
            Some(_)
                if !self.subjects.is_empty()
                    || self.interventions.is_some()
                    || self.rollouts.is_some() =>
            {
                return Err(Error::usage(
                    "a case has its own fixture, rollouts and interventions; set them in its case.toml",
                ));
            }
            Some(folder) if self.accept || self.reject => return self.settle(folder),
            Some(folder) => self.cases(folder)?,
            None if self.accept || self.reject || self.record => {
                return Err(in_file(
                    &self.rules,
                    "--accept, --reject and --record take a folder of cases",
                ));
            }
            None if is_stored => self.stored()?,
            None if self.command.is_empty() => self.recorded()?,
            None => self.replayed()?,
        };
        for (path, text) in [
            (&self.junit, junit::of as fn(&_) -> _),
            (&self.markdown, markdown::of),
        ] {
            path.iter()
                .try_for_each(|path| output::write(path, &text(&gated)))?;
        }
        // Output that cannot be written must not hide the verdict.
        let printed = if self.json {
            print_json(&gated)
        } else {
            told::tell(&gated, &mut stdout())
        };
        match gated.report.verdict {
            Verdict::Passed => Ok(printed?),
            Verdict::Failed => Err(Error::Difference),
            Verdict::Undetermined => Err(Error::Inconclusive),
        }
    }

    fn stored(&self) -> Result<Gated> {
        let runs = Survey {
            group_by: self.grouping.group_by.clone(),
            ..self.selection.survey(&self.location)?
        };
        let request = GateRequest {
            rules: rules(&self.rules)?.0,
            runs,
        };
        Ok(Gated {
            report: self.location.ask(request)?,
            ..Gated::default()
        })
    }

    /// Each after its name. A folder stands for the JSON files under it.
    fn subjects(&self) -> Result<Vec<(String, Subject)>> {
        let mut all = Vec::new();
        for typed in &self.subjects {
            if !typed.is_dir() {
                all.push((typed.display().to_string(), Subject::of(typed)));
                continue;
            }
            for entry in walkdir::WalkDir::new(typed)
                .follow_links(true)
                .sort_by_file_name()
            {
                let path = entry.map_err(|error| in_file(typed, error))?.into_path();
                let name = path.display().to_string();
                all.extend(
                    (name.ends_with(".json") && !name.ends_with(".pending.json"))
                        .then_some((name, Subject::File(path))),
                );
            }
        }
        Ok(all)
    }

    /// Fixtures and named runs, as they were recorded.
    fn recorded(&self) -> Result<Gated> {
        let mut gate =
            untaken_gate::Gate::new(rules(&self.rules)?.1).grouped_by(self.grouping.unit());
        let for_files = self.location.rules()?.actions;
        let for_stored = self.location.effects_to_try()?;
        for (name, subject) in self.subjects()? {
            gate.begin_session();
            let (runs, source) = match subject {
                Subject::File(path) => (
                    subject::runs(
                        &subject::read(&path)?,
                        &path,
                        &Prose::default(),
                        Turn::run_to_gate,
                    )?,
                    Some(name),
                ),
                Subject::Stored(prefix) => {
                    let backend = self.location.open(Access::Read)?;
                    let mut run = backend.run(prefix)?;
                    if gate.reads_names() && run.identities_mut().any(|name| name.is_sealed()) {
                        return Err(Error::usage(
                            "these rules read an approver or a principal, which needs the key",
                        ));
                    }
                    resolve_session(&mut run, &gate, &backend)?;
                    let session = run
                        .overview
                        .session
                        .as_deref()
                        .filter(|_| gate.looks_back())
                        .map(String::from);
                    let turns = session
                        .is_some()
                        .then(|| {
                            backend.runs(&Filter {
                                session,
                                ..Filter::default()
                            })
                        })
                        .transpose()?;
                    // Only a pass over the whole store learns which sessions have lost a turn.
                    if turns.is_some()
                        && backend
                            .ask(PositionRequest::default())?
                            .keeping
                            .sampling
                            .keep_rate
                            < 1.0
                    {
                        gate.note_missing_turn();
                    }
                    for turn in turns
                        .iter()
                        .flatten()
                        .rev()
                        .take_while(|turn| turn.run_id != run.run_id)
                    {
                        gate.pass_over(&backend.run(turn.run_id.into())?);
                    }
                    (vec![run], None)
                }
            };
            let declared = if source.is_some() {
                &for_files
            } else {
                &for_stored
            };
            for mut run in runs {
                declared
                    .iter()
                    .for_each(|declared| declared.declare(&mut run));
                gate.check(&run, &Completeness::of(&run), source.as_deref());
            }
        }
        Ok(Gated {
            report: gate.finish(None),
            ..Gated::default()
        })
    }

    fn replayed(&self) -> Result<Gated> {
        if self.subjects.is_empty() {
            return Err(Error::usage(
                "name the fixtures or runs to replay, before `--`",
            ));
        }
        let shared = rules(&self.rules)?.1;
        let case = |(name, subject): (String, Subject)| {
            let fixture = subject.fixture(
                &self.location,
                FixtureOptions {
                    session: false,
                    keep_sensitive: true,
                },
            )?;
            let mut settings = Settings::default();
            settings.rollouts = self.rollouts;
            settings.interventions = self
                .interventions
                .as_deref()
                .map(experiment::interventions)
                .transpose()?
                .unwrap_or_default();
            Ok(Case::bare(name, fixture, settings))
        };
        self.play(
            Some(shared),
            self.subjects()?
                .into_iter()
                .map(case)
                .collect::<Result<_>>()?,
        )
    }

    fn cases(&self, folder: &Path) -> Result<Gated> {
        let folders = case::find(folder)?;
        let shared = case::shared_rules(folder)?
            .map(|path| rules(&path))
            .transpose()?
            .map(|(_, rules)| rules);
        self.play(
            shared,
            folders
                .iter()
                .map(|folder| Case::load(folder))
                .collect::<Result<_>>()?,
        )
    }

    fn play(&self, shared: Option<Vec<Rule>>, cases: Vec<Case>) -> Result<Gated> {
        let commands = cases
            .iter()
            .map(|case| case.command(&self.command))
            .collect::<Result<Vec<_>>>()?;
        let samples = cases
            .iter()
            .map(|case| case.samples(self.samples))
            .fold(0, u32::saturating_add);
        let by_default = if self.record {
            CALLS_FOR_A_SAMPLE.saturating_mul(samples)
        } else {
            0
        };
        let mut bench = Bench {
            staging: &self.staging,
            rules: self.location.rules()?.over(Default::default()),
            shared: shared.map(untaken_gate::Gate::new),
            records: self.record,
            samples: self.samples,
            model_calls_left: self.staging.model_calls(by_default, true),
            interrupt: Interrupt::listen()?,
            agents: Default::default(),
        };
        let played = cases
            .into_iter()
            .zip(commands)
            .map(|(case, command)| bench.play(case, command));
        let (mut cases, reports): (Vec<_>, Vec<_>) = played.collect::<Result<_>>()?;
        let mut report = bench
            .shared
            .take()
            .map(|gate| gate.finish(None))
            .unwrap_or_default();
        report.runs = reports.iter().map(|it| it.runs).sum();
        reports.into_iter().for_each(|own| report.absorb(own));
        for case in &mut cases {
            let places = report
                .violations
                .iter()
                .map(|it| &it.place)
                .chain(report.undetermined.iter().map(|it| &it.place));
            let mut against =
                places.filter(|it| report.rules[it.rule_index].verdict != Verdict::Passed);
            case.save(
                against.all(|it| it.source.as_ref() != Some(&case.name)),
                !is_ci(),
            )?;
        }
        if self.record && self.staging.live_reads {
            note(
                "what the live reads returned is in the new fixtures, undisguised: read them before you commit them",
            );
        }
        let unless_any = if report.runs == 0 {
            Verdict::Undetermined
        } else {
            Verdict::Passed
        };
        report.verdict = cases
            .iter()
            .map(Outcome::verdict)
            .fold(report.verdict.max(unless_any), Verdict::max);
        Ok(Gated {
            report,
            cases,
            effects: Effects::of(bench.agents.values()),
        })
    }

    fn settle(&self, folder: &Path) -> Result {
        let mut settled = 0;
        for case in case::find(folder)? {
            if case::settle(&case, self.accept)? {
                settled += 1;
                anstream::println!("{}", inert(&case.display().to_string()));
            }
        }
        anstream::println!(
            "{} {}.",
            if self.accept { "Accepted" } else { "Rejected" },
            count(settled, "pending baseline")
        );
        Ok(())
    }
}
