//! Writes what a change did to many stored runs, for a terminal.

use std::io::{self, Write};

use untaken_replay::model_agent::history::{
    ArmCost, FlipGroup, HistoryPlan, HistoryReport, InstructionsSummary, RunGroup, Stop,
};
use untaken_wording::{format_difference, format_number, format_share, pluralize, shorten};

use crate::commands::gate::write_report as write_gate_report;
use crate::experiment::print::{describe_tool_origin, write_labelled};
use crate::terminal::{BOLD, DIM, cell_or_dash, escape_controls, format_table, join};

const MAX_LISTED_FLIPS: usize = 15;
const MAX_EXAMPLES: usize = 2;
const MAX_LISTED_SENTENCES: usize = 5;

pub(super) fn write_dry_run(out: &mut impl Write, plan: &HistoryPlan) -> io::Result<()> {
    if let Some(summary) = plan.instructions() {
        write_labelled(out, "Instructions", &describe_instructions(summary))?;
    }
    if let Some(example) = &plan.example {
        writeln!(
            out,
            "\n{BOLD}In run {} they become:{BOLD:#}",
            example.run_id
        )?;
        for line in example.text.lines() {
            writeln!(out, "  {}", escape_controls(line))?;
        }
        writeln!(out)?;
    }
    writeln!(out, "Nothing was sent.")?;
    out.flush()
}

pub(super) fn write_report(out: &mut impl Write, report: HistoryReport) -> io::Result<()> {
    writeln!(out, "{BOLD}{}{BOLD:#}\n", headline(&report))?;
    if !report.flips.is_empty() {
        write_flips(out, &report.flips)?;
    }
    if report.all.runs > 0 {
        write_groups(out, &report)?;
    }
    write_coverage(out, &report)?;
    write_caveats(out, &report)?;
    if let Some(gate) = report.gate {
        writeln!(out)?;
        write_gate_report(out, &gate.into())?;
    }
    out.flush()
}

fn headline(report: &HistoryReport) -> String {
    let all = &report.all;
    if all.share.is_none() {
        return "It cannot be told whether any run flips.".into();
    }
    let runs = pluralize(all.runs, "run");
    let mut text = format!("The change flips {} of {runs}", format_number(all.flipped));
    if all.unsettled > 0 {
        text += &format!(", and leaves {} unsettled", format_number(all.unsettled));
    }
    text += ".";
    if all.flipped == 0 && all.effect.is_some_and(|effect| effect.low > 0.0) {
        text += " Taken together, its answers do leave the record more often.";
    }
    if report.runs.unmeasured() > 0 {
        let others = pluralize(report.runs.unmeasured(), "other run");
        text += &format!(" It was not tried on {others}.");
    }
    text
}

fn write_flips(out: &mut impl Write, flips: &[FlipGroup]) -> io::Result<()> {
    let rows = flips.iter().take(MAX_LISTED_FLIPS).map(|group| {
        let mut run_ids: Vec<_> = group.decisions.iter().map(|flip| flip.run_id).collect();
        run_ids.dedup();
        [
            group.from.clone(),
            group.describe_target(),
            format_number(group.decisions.len()),
            format_number(group.wrong),
            format_number(group.right),
            join(run_ids.iter().take(MAX_EXAMPLES), " "),
        ]
    });
    let header = ["from", "to", "decisions", "wrong", "right", "such as"];
    writeln!(out, "{}", format_table(&header, rows))?;
    if flips.len() > MAX_LISTED_FLIPS {
        let others = pluralize(flips.len() - MAX_LISTED_FLIPS, "other kind");
        writeln!(out, "and {others}, which --json lists")?;
    }
    writeln!(out)
}

fn write_groups(out: &mut impl Write, report: &HistoryReport) -> io::Result<()> {
    let groups = [
        ("all", &report.all),
        ("labelled wrong", &report.wrong),
        ("labelled right", &report.right),
    ];
    let groups = groups.into_iter().filter(|(_, group)| group.runs > 0);
    let rows = groups.map(|(name, group)| {
        [
            name.into(),
            describe_flipped(group),
            cell_or_dash(group.unchanged.map(format_share)),
            cell_or_dash(group.changed.map(format_share)),
            cell_or_dash(group.effect.map(format_difference)),
        ]
    });
    let header = ["runs", "flip", "control", "changed", "effect"];
    writeln!(out, "{}", format_table(&header, rows))?;
    writeln!(
        out,
        "{DIM}Control and changed are the shares of answers that differ from the record. \
         Intervals are 95%, over {}.{DIM:#}\n",
        pluralize(report.all.sessions, "session")
    )
}

fn describe_flipped(group: &RunGroup) -> String {
    let mut text = format!("{} of {}", group.flipped, group.runs);
    if let Some(share) = group.share {
        text += &format!(": {}", format_share(share));
    }
    if group.unsettled > 0 {
        text += &format!(", {} unsettled", group.unsettled);
    }
    text
}

fn write_coverage(out: &mut impl Write, report: &HistoryReport) -> io::Result<()> {
    let runs = &report.runs;
    let asked = format!(
        "{} in {} of {}",
        pluralize(report.decisions, "decision"),
        format_number(runs.asked),
        pluralize(runs.selected, "selected run"),
    );
    write_labelled(out, "Asked", &asked)?;

    let mut left_out = runs.left_out();
    if runs.not_reached > 0 {
        let count = format_number(runs.not_reached);
        left_out.push(format!("{count} outside the random sample that was asked"));
    }
    if !left_out.is_empty() {
        write_labelled(out, "Not asked", &left_out.join("\n"))?;
    }
    match &report.stopped {
        Some(Stop::Budget) => write_labelled(out, "Stopped", "at the limit of --model-calls"),
        Some(Stop::Interrupted) => write_labelled(out, "Stopped", "by an interrupt"),
        Some(Stop::Fault { message }) => write_labelled(out, "Stopped", message),
        None => Ok(()),
    }
}

fn write_caveats(out: &mut impl Write, report: &HistoryReport) -> io::Result<()> {
    for (reason, count) in &report.undecided {
        write_labelled(out, "Undecided", &format!("{count} × {reason}"))?;
    }
    if report.all.unchanged.is_some_and(|share| share.low > 0.5) {
        let text = "most unchanged requests do not give the recorded choice. Is this the model \
                    that made it?";
        write_labelled(out, "Unchanged", text)?;
    }
    if let Some(summary) = &report.instructions {
        write_labelled(out, "Instructions", &describe_instructions(summary))?;
    }
    if !report.reworded.is_empty() {
        let arguments = join(&report.reworded, ", ");
        let text = format!("not compared where it varies with no change: {arguments}");
        write_labelled(out, "Wording", &text)?;
    }
    if let Some(origin) = describe_tool_origin(report.tools) {
        write_labelled(out, "Tools", origin)?;
    }
    let tested = format!(
        "the model at {}, one decision at a time, and not the agent's code",
        report.host
    );
    write_labelled(out, "Tested", &tested)?;

    let cost = format!(
        "{}\ncontrol: {}\nchanged: {}",
        pluralize(report.model_calls, "model call"),
        describe_cost(&report.unchanged),
        describe_cost(&report.changed),
    );
    write_labelled(out, "Cost", &cost)
}

fn describe_cost(arm: &ArmCost) -> String {
    let answers = pluralize(arm.answers, "answer");
    let tokens = arm.input_tokens.saturating_add(arm.output_tokens);
    if tokens == 0 {
        return answers;
    }
    let cost = match arm.cost {
        Some(cost) if arm.is_estimate => format!("${cost:.4} at list prices"),
        Some(cost) => format!("{cost:.4} at your [prices]"),
        None => "a cost that is not known".into(),
    };
    format!("{answers}, {} and {cost}", pluralize(tokens, "token"))
}

fn describe_instructions(summary: &InstructionsSummary) -> String {
    if summary.keeps_whole {
        return "the new text is put around each run's own".into();
    }
    let mut lines = vec![format!(
        "the new text replaces the {} that all the runs share",
        pluralize(summary.shared, "sentence")
    )];
    for sentence in summary.removed.iter().take(MAX_LISTED_SENTENCES) {
        lines.push(format!("gone: \"{}\"", shorten(sentence)));
    }
    if summary.removed.len() > MAX_LISTED_SENTENCES {
        let count = summary.removed.len() - MAX_LISTED_SENTENCES;
        lines.push(format!("gone: {count} more, which --json lists"));
    }
    if summary.keeps_documents {
        lines.push("kept: the documents that were pasted in".into());
    }
    if !summary.kept.is_empty() {
        let examples = summary.kept.iter();
        let examples = examples.map(|kept| format!("\"{}\"", shorten(&kept.text)));
        lines.push(format!(
            "kept: what only some runs have, such as {}",
            join(examples, ", ")
        ));
    }
    lines.join("\n")
}
