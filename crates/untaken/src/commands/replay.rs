use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::{Value, json};
use untaken_replay::compare::{self, Arm, Comparison, Contrast, Report};
use untaken_replay::{End, Interventions};

use crate::error::{Error, Result};
use crate::experiment::wording::{self, difference, line, share};
use crate::experiment::{self, Conducted, Experiment, assignment};
use crate::input;
use crate::terminal::{BAD, BOLD, GOOD, NOTABLE, inert, print_json, stdout, table};

/// How many routes or writes are listed.
const LISTED: usize = 8;

#[derive(clap::Args)]

pub(crate) struct Replay {
    #[command(flatten)]
    experiment: Experiment,
    #[command(flatten)]
    changes: Changes,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Interventions")]
struct Changes {
    /// Make this decision or model call afresh
    #[arg(long, value_name = "SITE")]
    resample: Vec<String>,
    /// Take another action at this decision. For a model's call, add its arguments: SITE=NAME:JSON
    #[arg(long, value_name = "SITE=NAME", value_parser = substitution)]
    substitute: Vec<(String, Value)>,
    /// Give this tool call another result: JSON, text, @FILE, or error:CLASS
    #[arg(long, value_name = "SITE=VALUE", value_parser = assignment)]
    observe: Vec<(String, Value)>,
    /// Give this observation, or `instructions`, another value
    #[arg(long, value_name = "SITE=VALUE", value_parser = assignment)]
    context: Vec<(String, Value)>,
    /// Blank this observation, or `instructions`
    #[arg(long, value_name = "SITE")]
    drop: Vec<String>,
    /// Use this policy in place of every other
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Call this model in place of the recorded one
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// A TOML file of interventions, with the flags' names as its keys
    #[arg(long, value_name = "FILE")]
    interventions: Option<PathBuf>,
    /// How many rollouts to play with the interventions, and as many without
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    rollouts: u32,
}

fn substitution(text: &str) -> Result<(String, Value), String> {
    let (site, action) = text.split_once('=').ok_or("give a site, `=` and a name")?;
    let Some(at) = action.find(":{") else {
        return Ok((site.into(), action.into()));
    };
    let arguments: Value = action[at + 1..]
        .parse()
        .map_err(|error| format!("the arguments are not valid JSON: {error}"))?;
    Ok((
        site.into(),
        json!({ "name": action[..at], "arguments": arguments }),
    ))
}

impl Changes {
    fn gather(self) -> Result<Interventions> {
        let mut all = self
            .interventions
            .as_deref()
            .map(experiment::interventions)
            .transpose()?
            .unwrap_or_default();
        all.resample.extend(self.resample);
        all.substitute.extend(self.substitute);
        all.observe.extend(self.observe);
        all.context.extend(self.context);
        all.drop.extend(self.drop);
        let policy = self.policy.as_deref().map(input::policy).transpose()?;
        Ok(Interventions {
            policy: policy.or(all.policy),
            model: self.model.or(all.model),
            ..all
        })
    }
}

impl Replay {
    pub(crate) fn run(self) -> Result {
        let (experiment, rollouts) = (self.experiment, self.changes.rollouts);
        let record = experiment.record()?;
        let resolved = self.changes.gather()?.resolve(&record)?;
        let budget = if resolved.is_empty() {
            1
        } else {
            2 * rollouts + compare::OVERHEAD
        };
        let conducted =
            experiment.conduct(&record, budget, |lab| compare::run(lab, resolved, rollouts))?;
        if experiment.json {
            print_json(&conducted)
        } else {
            tell(&conducted, &mut stdout())
        }?;
        let report = conducted.report;
        match (&report.comparison, report.follows_record) {
            (Some(_), _) if report.cost.leak.is_some() => Err(Error::Inconclusive),
            (Some(comparison), _) => {
                experiment.keep(&record, &experiment::of_comparison(comparison));
                if comparison.is_measured() && !report.cost.interrupted {
                    Ok(())
                } else {
                    Err(Error::Inconclusive)
                }
            }
            (None, Some(true)) => Ok(()),
            (None, Some(false)) => Err(Error::Difference),
            (None, None) => Err(Error::Inconclusive),
        }
    }
}

fn tell(Conducted { report, effects }: &Conducted<Report>, out: &mut impl Write) -> io::Result<()> {
    match (&report.departure, report.follows_record) {
        (Some(it), _) => writeln!(
            out,
            "{BAD}The code departs from the record{BAD:#} at {}: {}.",
            inert(&it.site),
            inert(&it.how)
        )?,
        (_, Some(_)) => writeln!(out, "{GOOD}The code follows the record.{GOOD:#}")?,
        (_, None) => writeln!(
            out,
            "{NOTABLE}The record could not be played to its end.{NOTABLE:#}"
        )?,
    }
    match &report.comparison {
        Some(comparison) => {
            tell_comparison(comparison, out).and_then(|()| wording::cost(out, &report.cost))?
        }
        None => {
            line(out, "Route", &compare::route(&report.calls))?;
            line(
                out,
                if matches!(report.end, End::Finished(_)) {
                    "End"
                } else {
                    "Stopped"
                },
                &wording::end(&report.end),
            )?;
        }
    }
    effects.tell(out)?;
    out.flush()
}

fn tell_comparison(it: &Comparison, out: &mut impl Write) -> io::Result<()> {
    writeln!(out)?;
    for intervention in &it.interventions {
        line(
            out,
            "Intervention",
            &format!(
                "{}, which asks about {}",
                intervention.change, intervention.asks_about
            ),
        )?;
    }
    line(
        out,
        "Branches at",
        it.branch_point
            .as_deref()
            .unwrap_or("nowhere: it changes nothing in this run"),
    )?;
    line(out, "Bad means", &it.bad)?;
    let arm = |arm: &Arm| match arm.tally {
        tally if tally.undecided == 0 => format!(
            "{} of {} bad: {}",
            tally.bad,
            tally.total(),
            share(arm.risk)
        ),
        tally => {
            let (low, high) = (arm.risk.low * 100.0, arm.risk.high * 100.0);
            format!(
                "{} of {} bad and {} undecided: {low:.0}% to {high:.0}%",
                tally.bad,
                tally.total(),
                tally.undecided
            )
        }
    };
    line(out, "Control", &arm(&it.control))?;
    line(out, "Changed", &arm(&it.intervention))?;
    let reading = match (it.effect.low, it.effect.high) {
        (low, _) if low > 0.0 => "it makes a bad outcome likelier",
        (_, high) if high < 0.0 && it.fails_more() => {
            "a bad outcome is less likely, but more runs fail"
        }
        (_, high) if high < 0.0 => "it makes a bad outcome less likely",
        _ => "within noise",
    };
    let effect = if it.is_measured() {
        format!("{}: {reading}", difference(it.effect))
    } else {
        "not determined".into()
    };
    writeln!(out, "{BOLD}Effect       {effect}{BOLD:#}")?;
    for (title, contrasts) in [
        ("outcome", &it.ends),
        ("route", &it.routes),
        ("attempted write", &it.writes),
    ] {
        let row = |it: &Contrast| {
            [
                it.control.to_string(),
                it.intervention.to_string(),
                difference(it.difference),
                it.what.clone(),
            ]
        };
        if !contrasts.is_empty() {
            writeln!(
                out,
                "\n{}",
                table(
                    &["control", "changed", "difference", title],
                    contrasts.iter().take(LISTED).map(row)
                )
            )?;
        }
        if contrasts.len() > LISTED {
            writeln!(
                out,
                "and {} more, which --json lists",
                contrasts.len() - LISTED
            )?;
        }
    }
    if it.reused_turns {
        writeln!(
            out,
            "\nThe user's recorded turns were reused after the conversation had gone another way."
        )?;
    }
    Ok(())
}
