//! `untaken blame`: measures which step, and what in its context, made a run go wrong.

mod context;

use std::io::{self, Write};
use std::path::PathBuf;

use untaken_model::{Finding, Run};
use untaken_replay::Recording;
use untaken_replay::blame::context::ContextConclusion;
use untaken_replay::blame::{
    self, BlameReport, BlameSettings, Conclusion, ROLLOUTS_PER_STAGE, Repair, SiteMeasurement,
};
use untaken_stats::{Estimate, Z_95};
use untaken_wording::{format_difference, format_share};

use crate::error::{CliError, Result};
use crate::experiment::print::{
    write_cost, write_labelled, write_model_report, write_side_effects,
};
use crate::experiment::{Experiment, ExperimentResult, findings};
use crate::output::{self, OutputKind, OverwriteFlag};
use crate::terminal::{BOLD, escape_controls, format_table, print_json, shell_quote, stdout};

/// For a run with more sites than this, only those that were measured are listed.
const MAX_SITES_LISTED_IN_FULL: usize = 30;
const MAX_LISTED_FAILED_REPAIRS: usize = 5;
/// If the flags that make a repair are longer than this, they are left to `--json`.
const MAX_REPLAY_HINT_BYTES: usize = 300;

#[derive(clap::Args)]
pub(crate) struct Blame {
    /// The limit on rollouts (replays of the run) [default: 200 to find the step, and 200 to search its context]
    #[arg(
        long,
        value_name = "N",
        value_parser = clap::value_parser!(u32).range(1..=1_000_000)
    )]
    budget: Option<u32>,
    /// If the bad choice is the model's own habit, try this model in its place
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Also write the run's page, with the risk curve and the leverages, as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    overwrite: OverwriteFlag,
    #[command(flatten)]
    experiment: Experiment,
}

impl Blame {
    pub(crate) fn run(mut self) -> Result {
        self.overwrite
            .check(self.html.as_deref(), OutputKind::Page)?;
        let recording = self.experiment.load_recording()?;
        self.experiment.is_for_blame = true;
        self.experiment.other_model.clone_from(&self.model);
        let settings = BlameSettings {
            step_budget: self.budget.is_none().then_some(ROLLOUTS_PER_STAGE),
            other_model: self.model.take(),
        };
        let budget = self
            .budget
            .unwrap_or_else(|| blame::default_budget(&recording));
        let result = self
            .experiment
            .run(&recording, budget, |runner| blame::run(runner, &settings))?;
        if self.experiment.json {
            print_json(&result)?;
        } else {
            write_result(&mut stdout(), &result)?;
        }

        // If state leaked between rollouts, no figure can be trusted enough to be kept.
        let findings = match result.report.cost.leak {
            Some(_) => Vec::new(),
            None => findings::of_blame(&result.report, &recording),
        };
        let stored_run = findings::try_store(&self.experiment.location, &recording, &findings);
        if let Some(path) = &self.html {
            let run = match stored_run {
                Some(run) => run,
                None => recorded_run_with(&recording, findings)?,
            };
            output::save_page(path, untaken_pages::run::page(&run, None))?;
        }

        match result.report.conclusion {
            Conclusion::Cause | Conclusion::Systematic | Conclusion::Habit => Ok(()),
            Conclusion::Abstained => Err(CliError::Inconclusive),
        }
    }
}

/// The run of the recording's last turn, with the findings as its experiments.
fn recorded_run_with(recording: &Recording, findings: Vec<Finding>) -> Result<Run> {
    let Some(mut run) = recording.turns.last().and_then(|turn| turn.rows.clone()) else {
        return Err(CliError::usage(
            "the fixture has no `rows`, so it has no page",
        ));
    };
    run.experiments = findings;
    Ok(run)
}

fn write_result(out: &mut impl Write, result: &ExperimentResult<BlameReport>) -> io::Result<()> {
    let report = &result.report;
    let has_searched_steps = report.baseline.total() > 0;
    for line in headline(report, has_searched_steps).lines() {
        writeln!(out, "{BOLD}{}{BOLD:#}", escape_controls(line))?;
    }
    writeln!(out)?;
    if let Some(search) = &report.context_search {
        context::write_search(out, search)?;
    }
    write_labelled(out, "Bad means", &report.bad)?;
    if has_searched_steps {
        write_causes(out, report)?;
        write_repairs(out, report)?;
        if let Some(search) = &report.context_search {
            context::write_abstention(out, search)?;
        }
    }
    let has_leverage = report.sites.iter().any(|site| site.leverage.is_some());
    if has_leverage || (has_searched_steps && report.context.is_empty()) {
        writeln!(out, "\n{}", format_sites(&report.sites))?;
    }
    write_cost(out, &report.cost)?;
    write_side_effects(out, &result.side_effects)?;
    write_model_report(out, result.model.as_ref())?;
    out.flush()
}

fn headline(report: &BlameReport, has_searched_steps: bool) -> String {
    if let Some(search) = &report.context_search {
        let is_the_answer = match search.conclusion {
            ContextConclusion::Parts => true,
            ContextConclusion::Habit => report.causes.is_empty() && search.is_models_choice,
            ContextConclusion::Rare
            | ContextConclusion::Unsettled
            | ContextConclusion::CannotEdit => !has_searched_steps,
        };
        if is_the_answer {
            return context::headline(search);
        }
    }
    if let Some(cause) = &report.cause {
        return format!("The cause is {cause}.");
    }
    if report.conclusion == Conclusion::Systematic {
        return "The fault is systematic: the run goes wrong whichever steps are run again.".into();
    }
    if report.cost.undecided.is_empty() {
        return "No step is blamed: the rollouts were inconclusive. Try a larger --budget.".into();
    }
    "No step is blamed: too many rollouts stopped before they could be judged good or bad.".into()
}

fn write_causes(out: &mut impl Write, report: &BlameReport) -> io::Result<()> {
    if report.baseline.bad + report.baseline.good > 0 {
        let risk = format_share(report.baseline.risk(Z_95));
        let text = format!("{risk} of rollouts are bad when no step is kept as recorded");
        write_labelled(out, "Base rate", &text)?;
    }
    for cause in &report.causes {
        let leverage = format_difference(Estimate {
            value: cause.leverage,
            low: cause.low,
            high: cause.high,
        });
        write_labelled(out, "Leverage", &format!("{leverage} at {}", cause.site))?;
    }
    if !report.causes.is_empty()
        && let Some(unexplained) = report.unexplained
    {
        let text = format!("about {unexplained:.2} of the rise in risk is not traced to any step");
        write_labelled(out, "Unexplained", &text)?;
    }
    if let Some(site) = &report.all_but_certain_after {
        let text = format!("a bad outcome is almost certain after {site}");
        write_labelled(out, "Too late", &text)?;
    }
    let commitment = match &report.commitment {
        Some(site) => format!("at {site}, as recorded"),
        None => "at no step that is known to be irreversible or approved".into(),
    };
    write_labelled(out, "Committed", &commitment)
}

fn write_repairs(out: &mut impl Write, report: &BlameReport) -> io::Result<()> {
    if let Some(repair) = &report.repair {
        write_labelled(out, "Repair", &describe_safe_repair(repair))?;
    } else if !report.repairs_tried.is_empty() {
        write_labelled(
            out,
            "Repair",
            "none of the changes that were tried was a safe fix",
        )?;
    }
    let failed_repairs = report.repairs_tried.iter().filter(|repair| !repair.is_safe);
    for repair in failed_repairs.take(MAX_LISTED_FAILED_REPAIRS) {
        write_labelled(out, "Also tried", &describe_repair(repair))?;
    }
    Ok(())
}

fn describe_repair(repair: &Repair) -> String {
    format!(
        "{}: {} of {} bad",
        repair.changes.join(" and "),
        repair.tally.bad,
        repair.tally.total()
    )
}

fn describe_safe_repair(repair: &Repair) -> String {
    let mut text = describe_repair(repair);
    if let Some(flags) = replay_flags(repair) {
        let hint = format!("\nto try it, give untaken replay: {flags}");
        if hint.len() <= MAX_REPLAY_HINT_BYTES {
            text += &hint;
        }
    }
    text
}

/// The flags with which `untaken replay` makes a repair. `None` if one of its changes has no flag.
fn replay_flags(repair: &Repair) -> Option<String> {
    let mut flags = Vec::new();
    for flag_and_value in &repair.flags {
        let [flag, value] = flag_and_value.as_ref()?;
        flags.push(format!("{flag} {}", shell_quote(value)));
    }
    Some(flags.join(" "))
}

fn format_sites(sites: &[SiteMeasurement]) -> String {
    let lists_all = sites.len() <= MAX_SITES_LISTED_IN_FULL;
    let rows = sites
        .iter()
        .filter(|site| lists_all || site.leverage.is_some())
        .map(site_row);
    format_table(&["site", "kind", "used by a write", "leverage"], rows)
}

fn site_row(site: &SiteMeasurement) -> [String; 4] {
    let used_by_a_write = if site.is_ancestor { "yes" } else { "" };
    let leverage = match findings::leverage_of(site) {
        Some(leverage) => format_difference(leverage),
        None if site.can_vary => "not measured".into(),
        None => "cannot vary in a replay".into(),
    };
    [
        site.site.clone(),
        site.kind.into(),
        used_by_a_write.into(),
        leverage,
    ]
}
