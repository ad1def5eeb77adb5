//! `untaken replay --where`: tries a change on many stored runs, with only a model.

mod print;
mod source;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use indicatif::{ProgressBar, ProgressStyle};
use untaken_assembly::Rules;
use untaken_assembly::fixture::ProseArguments;
use untaken_cases::read_rules;
use untaken_experiments::report::history_notes;
use untaken_gate::{Gate, Verdict};
use untaken_replay::Interventions;
use untaken_replay::model_agent::history::{
    HistoryChange, HistoryOptions, HistoryPlan, HistoryProgress, HistoryReport, Stop, TrialSetup,
};
use untaken_service::SampleRuns;
use untaken_store::OpenMode;
use untaken_wording::pluralize;

use self::source::StoredRuns;
use crate::error::{CliError, Result};
use crate::experiment::{Experiment, Sending};
use crate::selection::Selection;
use crate::signals::InterruptListener;
use crate::terminal::{print_json, print_note, stdout};

#[derive(clap::Args)]
#[command(
    next_help_heading = "Many stored runs",
    group = clap::ArgGroup::new("history")
        .args(["workflow", "selectors"])
        .multiple(true)
        .requires("model_url")
        .conflicts_with_all(["subject", "repeats", "bad", "stub", "command"]),
)]
pub(super) struct HistoryFlags {
    #[command(flatten)]
    selection: Selection,
    /// Check the result against these rules, and exit as `gate` does
    #[arg(long, value_name = "FILE", requires = "history")]
    rules: Option<PathBuf>,
    /// Do not compare the wording of this argument, such as send_email.body
    #[arg(long, value_name = "TOOL.ARGUMENT", requires = "history")]
    prose: Vec<String>,
    /// Ask again at every model call that was offered a tool, and not only at the consequential ones. --rules implies it
    #[arg(long, requires = "history")]
    all_decisions: bool,
    /// Say what would be sent, show one run's new instructions, and send nothing
    #[arg(long, requires = "history", conflicts_with = "json")]
    dry_run: bool,
}

impl HistoryFlags {
    pub(super) fn is_given(&self) -> bool {
        self.selection.is_given()
    }

    pub(super) fn run(
        &self,
        experiment: &Experiment,
        interventions: Interventions,
        tries: Option<u32>,
    ) -> Result {
        let change = HistoryChange::try_from(interventions).map_err(CliError::usage)?;
        let gate = self.load_gate()?;
        let location = &experiment.location;
        let flags = &experiment.rollout_flags;
        let backend = location.open(OpenMode::Read)?;
        let source = StoredRuns::new(&backend, location, &flags.model);
        let interrupt = InterruptListener::start()?;
        let plan = self.make_plan(experiment, &source, change, tries, &interrupt)?;

        let sending = Sending::of_plan(&plan);
        let endpoint = sending.begin(flags, plan.max_calls, location, &interrupt)?;
        for note in history_notes(&plan) {
            print_note(&note);
        }
        if self.dry_run {
            return Ok(print::write_dry_run(&mut stdout(), &plan)?);
        }

        let bar = progress_bar(plan.runs.into(), "{wide_bar} {pos} of {len} runs, {msg}")?;
        let on_progress = |progress: HistoryProgress| {
            bar.set_position(progress.runs);
            bar.set_message(pluralize(progress.model_calls, "model call"));
        };
        let setup = TrialSetup {
            endpoint: &endpoint,
            prices: &location.rule_sections()?.apply_to(Rules::default()).prices,
            gate,
            on_progress: &on_progress,
        };
        let report = plan.run(&source, setup);
        bar.finish_and_clear();
        deliver(report?, experiment.json)
    }

    fn load_gate(&self) -> Result<Option<Gate>> {
        let Some(path) = &self.rules else {
            return Ok(None);
        };
        let gate = Gate::new(read_rules(path)?.rules);
        for name in gate.rules_needing_whole_runs() {
            print_note(&format!(
                "only the model's choices are tested, so this rule is undetermined wherever it \
                 applies: {name}"
            ));
        }
        Ok(Some(gate))
    }

    fn make_plan(
        &self,
        experiment: &Experiment,
        source: &StoredRuns<'_>,
        change: HistoryChange,
        tries: Option<u32>,
        interrupt: &InterruptListener,
    ) -> Result<HistoryPlan> {
        let options = HistoryOptions {
            tries: tries.unwrap_or(HistoryOptions::default().tries),
            max_calls: experiment.rollout_flags.model_calls,
            all_decisions: self.all_decisions || self.rules.is_some(),
            prose: ProseArguments::new(self.prose.clone()),
        };
        let sample = source.backend.execute(SampleRuns {
            runs: self.selection.to_run_selection(&experiment.location)?,
            seed: experiment.rollout_flags.seed,
        })?;

        let bar = progress_bar(sample.runs.len() as u64, "{spinner} reading run {pos}")?;
        let interrupted = interrupt.flag();
        let on_run = || {
            bar.inc(1);
            if interrupted.load(Relaxed) {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        };
        let plan = HistoryPlan::new(source, sample, change, options, &on_run);
        bar.finish_and_clear();
        plan
    }
}

fn progress_bar(length: u64, template: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(template).map_err(CliError::undetermined)?;
    Ok(ProgressBar::new(length).with_style(style))
}

/// Without rules, the command succeeds if it settled any run, whatever it found.
fn deliver(report: HistoryReport, json: bool) -> Result {
    let was_cut_short = matches!(report.stopped, Some(Stop::Interrupted | Stop::Fault { .. }));
    let mut verdict = report
        .gate
        .as_ref()
        .map_or(Verdict::Passed, |gate| gate.verdict);
    if was_cut_short || report.all.share.is_none() {
        verdict = verdict.max(Verdict::Undetermined);
    }

    // Output that cannot be written must not hide the verdict.
    let printed = if json {
        print_json(&report)
    } else {
        print::write_report(&mut stdout(), report)
    };
    match verdict {
        Verdict::Passed => Ok(printed?),
        Verdict::Failed => Err(CliError::Difference),
        Verdict::Undetermined => Err(CliError::Inconclusive),
    }
}
