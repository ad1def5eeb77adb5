mod no_runs;

use std::io::{self, Write};

use untaken_reports::doctor::{Coverage, Workflow};
use untaken_store::Access;

use crate::error::{Error, Result};
use crate::location::Location;
use crate::selection::Selection;
use crate::terminal::{
    BAD, BOLD, DIM, GOOD, NOTABLE, count, inert, number, print_json, stdout, table,
};

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 every question can be answered; 1 something is to mend; 3 there are no runs."
)]
pub(crate) struct Doctor {
    #[command(flatten)]
    selection: Selection,
    /// Say instead what each tier holds and for how long, for a privacy review
    #[arg(long, conflicts_with_all = ["workflow", "only"])]
    retention: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Doctor {
    pub(crate) fn run(self) -> Result {
        if self.retention {
            // The store's own file may ask for what is not in force yet.
            let keeping = if self.location.is_given_config() {
                self.location.options()?.keeping
            } else {
                Default::default()
            };
            let position = self
                .location
                .ask(untaken_server::PositionRequest { keeping })?;
            return Ok(if self.json {
                print_json(&position)
            } else {
                tell_retention(&position, &mut stdout())
            }?);
        }
        let survey = self.selection.survey(&self.location)?;
        let backend = self
            .location
            .exists()
            .then(|| self.location.open(Access::Read))
            .transpose()?;
        let checkup = backend
            .as_ref()
            .map(|backend| backend.ask(survey))
            .transpose()?
            .unwrap_or_default();
        let (workflows, mut out) = (&checkup.report.workflows, stdout());
        let server = backend.as_ref().and_then(|backend| backend.url());
        let causes = match workflows.is_empty() {
            true => no_runs::causes(
                &checkup,
                self.selection.is_given(),
                server,
                &self.location.folder()?,
            ),
            false => Vec::new(),
        };
        if self.json {
            drop(out);
            let mut json = serde_json::json!(checkup);
            json["no_runs"] = causes.into();
            print_json(&json)?;
        } else {
            workflows
                .iter()
                .try_for_each(|workflow| tell(workflow, &mut out))?;
            if workflows.is_empty() {
                writeln!(out, "{BOLD}There are no runs.{BOLD:#}")?;
            }
            causes
                .iter()
                .try_for_each(|cause| writeln!(out, "- {}", inert(cause)))?;
            for line in checkup.waiting.lines() {
                writeln!(
                    out,
                    "{NOTABLE}Waiting for you:{NOTABLE:#} {}.",
                    inert(&line)
                )?;
            }
            for why in &checkup.sampling_review {
                writeln!(
                    out,
                    "{NOTABLE}Review the sampling policy:{NOTABLE:#} {}.",
                    inert(why)
                )?;
                writeln!(
                    out,
                    "    {DIM}mend:{DIM:#} try others with `untaken maintain --dry-run`, then change it, or set `reviewed` in [sampling] to today's date"
                )?;
            }
            out.flush()?;
        }
        match checkup.report.is_healthy()
            && checkup.sampling_review.is_empty()
            && checkup.waiting.lines().is_empty()
        {
            _ if workflows.is_empty() => Err(Error::Inconclusive),
            true => Ok(()),
            false => Err(Error::Difference),
        }
    }
}

fn of_all(part: u64, it: &Coverage) -> String {
    format!(
        "{} of {}",
        number(part),
        number(it.recorded + it.inferred + it.missing)
    )
}

fn tell(workflow: &Workflow, out: &mut impl Write) -> io::Result<()> {
    let (runs, actions) = (
        count(workflow.runs, "run"),
        count(workflow.actions, "action"),
    );
    writeln!(
        out,
        "{BOLD}{}{BOLD:#}  {runs}, {actions}\n",
        inert(&workflow.name)
    )?;
    for question in &workflow.questions {
        let (style, answer) = match (question.recorded, question.inferred, question.missing) {
            (0, 0, 0) => (DIM, "nothing to ask it of".into()),
            (_, 0, 0) => (GOOD, "yes".into()),
            (_, inferred, 0) => (
                GOOD,
                format!(
                    "yes, by inference for {} actions",
                    of_all(inferred, question)
                ),
            ),
            (0, 0, _) => (BAD, "no".into()),
            (.., missing) => (
                NOTABLE,
                format!("not for {} actions", of_all(missing, question)),
            ),
        };
        writeln!(out, "  {:34}{style}{answer}{style:#}", question.name)?;
        question
            .mend
            .iter()
            .try_for_each(|mend| writeln!(out, "    {DIM}mend:{DIM:#} {mend}"))?;
    }
    let row = |it: &Coverage| {
        [
            it.name.clone(),
            of_all(it.missing, it),
            number(it.inferred),
            it.mend.clone().unwrap_or_default(),
        ]
    };
    let parts = table(
        &["part of an action", "missing", "inferred", "mend"],
        workflow.parts.iter().map(row),
    );
    writeln!(out)?;
    parts
        .lines()
        .try_for_each(|line| writeln!(out, "  {line}"))?;
    for finding in &workflow.findings {
        writeln!(out, "\n  {NOTABLE}{}.{NOTABLE:#}", finding.what)?;
        let names = Vec::from_iter(finding.names.iter().map(|name| inert(name))).join(", ");
        let names = if names.is_empty() || finding.mend.contains('\n') {
            String::new()
        } else {
            format!("; {names}")
        };
        writeln!(
            out,
            "    in {} of {runs}, such as {}{names}",
            number(finding.runs),
            finding.example
        )?;
        writeln!(
            out,
            "    {DIM}mend:{DIM:#} {}",
            Vec::from_iter(finding.mend.lines().map(inert)).join("\n      ")
        )?;
    }
    writeln!(out)
}

fn tell_retention(
    position: &untaken_retention::Position,
    out: &mut impl Write,
) -> std::io::Result<()> {
    for (tier, lines) in untaken_wording::retention::tiers(position) {
        writeln!(out, "{BOLD}{tier}{BOLD:#}")?;
        lines
            .iter()
            .try_for_each(|line| writeln!(out, "  {}", inert(line)))?;
    }
    writeln!(
        out,
        "\n{}",
        untaken_wording::retention::accounts(&position.records)
    )
    .and_then(|()| out.flush())
}
