//! Prints what every experiment reports: what it cost, and what the code tried to do.

use std::io::{self, Write};

use untaken_cases::{SideEffects, describe_end};
use untaken_replay::compare::ExperimentCost;
use untaken_sandbox::Attempt;
use untaken_wording::{format_number, pluralize};

use crate::terminal::{DIM, NOTABLE, escape_controls, join, print_note};

const LABEL_WIDTH: usize = 13;
const MAX_LISTED_ENDS: usize = 5;
const MAX_LISTED_SIDE_EFFECTS: usize = 12;

/// Tells the user beforehand that an experiment may cost money.
pub(crate) fn announce_model_calls(max_calls: u32) {
    if max_calls > 0 {
        let calls = pluralize(max_calls, "live model call");
        print_note(&format!(
            "this may make up to {calls}; set the limit with --model-calls"
        ));
    }
}

/// Writes text in a column beside its label.
pub(crate) fn write_labelled(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    let line_break = format!("\n{:LABEL_WIDTH$}", "");
    let text = join(text.lines().map(escape_controls), &line_break);
    writeln!(out, "{DIM}{label:LABEL_WIDTH$}{DIM:#}{text}")
}

pub(crate) fn write_cost(out: &mut impl Write, cost: &ExperimentCost) -> io::Result<()> {
    writeln!(out)?;
    for (end, count) in cost.undecided.iter().take(MAX_LISTED_ENDS) {
        let text = format!("{} × {}", format_number(*count), describe_end(end));
        write_labelled(out, "Undecided", &text)?;
    }
    if let Some(leak) = &cost.leak {
        writeln!(
            out,
            "{NOTABLE}State leaks between rollouts, so these results are unreliable.{NOTABLE:#} \
             In a second plain replay: {}",
            escape_controls(leak)
        )?;
    }

    let opening = if cost.interrupted {
        "Interrupted after"
    } else {
        "Measured on"
    };
    let rollouts = pluralize(cost.rollouts, "rollout");
    let model_calls = pluralize(cost.model_calls, "live model call");
    let about_undecided = if cost.undecided.is_empty() {
        ""
    } else {
        ", and allow for undecided rollouts being either good or bad"
    };
    writeln!(
        out,
        "{DIM}{opening} {rollouts} and {model_calls}. Intervals are 95%{about_undecided}.{DIM:#}"
    )
}

pub(crate) struct LabelledText {
    pub(crate) label: &'static str,
    pub(crate) text: String,
}

pub(crate) fn describe_side_effects(effects: &SideEffects) -> Vec<LabelledText> {
    let mut lines = Vec::new();
    let mut attempts: Vec<String> = effects.held_back.iter().map(Attempt::to_string).collect();
    attempts.dedup();
    if !attempts.is_empty() {
        let writes = pluralize(attempts.len(), "write");
        lines.push(LabelledText {
            label: "Held back",
            text: format!("{writes} outside any tool: {}", format_list(attempts)),
        });
    }
    if !effects.reached.is_empty() {
        let hosts = effects.reached.iter().cloned().collect();
        lines.push(LabelledText {
            label: "Reached",
            text: format!("during live steps: {}", format_list(hosts)),
        });
    }
    lines
}

pub(crate) fn write_side_effects(out: &mut impl Write, effects: &SideEffects) -> io::Result<()> {
    for line in describe_side_effects(effects) {
        write_labelled(out, line.label, &line.text)?;
    }
    Ok(())
}

/// A long list loses its middle and not its end, because connections are sorted last.
fn format_list(mut items: Vec<String>) -> String {
    if items.len() > MAX_LISTED_SIDE_EFFECTS {
        let kept_at_each_end = MAX_LISTED_SIDE_EFFECTS / 2;
        let middle = kept_at_each_end..items.len() - kept_at_each_end;
        let omitted = items.drain(middle).count();
        items.push(format!("and {omitted} more, which --json lists"));
    }
    items.join(", ")
}
