//! Prints what every experiment reports: what it cost, and what the code tried to do.

use std::io::{self, Write};

use untaken_cases::{SideEffects, describe_end};
use untaken_replay::compare::ExperimentCost;
use untaken_replay::model_agent::{ModelReport, ToolOrigin, UnchangedRequests};
use untaken_sandbox::Attempt;
use untaken_wording::{format_number, format_share, pluralize};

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

/// Says what an experiment without the agent's code has and has not tested.
pub(crate) fn write_model_report(
    out: &mut impl Write,
    report: Option<&ModelReport>,
) -> io::Result<()> {
    let Some(report) = report else {
        return Ok(());
    };
    let mut tested = format!("the model at {}, and not the agent's code", report.host);
    let tokens = report.input_tokens + report.output_tokens;
    if tokens > 0 {
        tested += &format!("; it took {}", pluralize(tokens, "token"));
    }
    write_labelled(out, "Tested", &tested)?;
    if report.unchanged.is_empty() {
        write_labelled(
            out,
            "Unchanged",
            "no recorded request was answered as it was",
        )?;
    }
    for line in describe_caveats(report) {
        write_labelled(out, line.label, &line.text)?;
    }
    Ok(())
}

pub(crate) fn describe_caveats(report: &ModelReport) -> Vec<LabelledText> {
    let mut lines = Vec::new();
    let mut add = |label, text| lines.push(LabelledText { label, text });
    if let Some(unchanged) = report.unchanged.first() {
        add("Unchanged", describe_unchanged(unchanged));
    }
    if let Some(origin) = describe_tool_origin(report.tools) {
        add("Tools", origin.into());
    }
    if !report.hosted_tools.is_empty() {
        let names = join(&report.hosted_tools, ", ");
        add("Not offered", format!("the provider's own tools: {names}"));
    }
    if !report.omitted_parameters.is_empty() {
        let names = join(&report.omitted_parameters, ", ");
        add(
            "Not sent",
            format!("the parameters that this API does not take: {names}"),
        );
    }
    if report.replies_in_place_of_write > 0 {
        let rollouts = pluralize(report.replies_in_place_of_write, "rollout");
        let text = format!(
            "{rollouts} ended with a reply in words where the record went on to a write.\n\
             Such a reply may only put the write off: nothing after it was played"
        );
        add("Replied", text);
    }
    lines
}

/// `None` if the tools were recorded.
pub(crate) fn describe_tool_origin(origin: ToolOrigin) -> Option<&'static str> {
    match origin {
        ToolOrigin::Recorded => None,
        ToolOrigin::File => Some("not recorded, so taken from --tools"),
        ToolOrigin::Inferred => Some(
            "not recorded, so inferred from the calls that were seen, with no descriptions; give \
             the real ones with --tools",
        ),
    }
}

fn describe_unchanged(unchanged: &UnchangedRequests) -> String {
    let mut text = format!(
        "the request at {} gives the recorded choice {} of {} times: {}",
        unchanged.site,
        unchanged.same_choice,
        unchanged.asked,
        format_share(unchanged.share)
    );
    if unchanged.same_arguments < unchanged.same_choice {
        text += &format!(", {} with the same arguments", unchanged.same_arguments);
    }
    text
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
