//! Says what a change did to many stored runs.

use untaken_replay::model_agent::history::{
    ArmCost, FlipGroup, HistoryPlan, HistoryReport, InstructionsSummary, RunGroup, Stop,
    UnaskedDecisions,
};
use untaken_reports::experiment::{Emphasis, ReportText};
use untaken_wording::{
    cell_or_dash, format_difference, format_number, format_share, format_share_of_all, join,
    pluralize, shorten,
};

use super::footer::describe_tool_origin;

const MAX_LISTED_FLIPS: usize = 15;
const MAX_EXAMPLES: usize = 2;
const MAX_LISTED_SENTENCES: usize = 5;

/// What the user is told before anything is sent.
pub fn history_notes(plan: &HistoryPlan) -> Vec<String> {
    let mut text = format!(
        "it asks again at {} of {}, which takes {} calls, and more where a choice seems to flip",
        pluralize(plan.decisions, "decision"),
        pluralize(plan.runs, "run"),
        format_number(plan.first_calls(plan.decisions)),
    );
    if !plan.covers_all {
        text += &format!(
            ". Those runs are a random sample of the {} selected; --seed picks another",
            format_number(plan.selected())
        );
    }
    let mut notes = vec![text];
    for variable in plan.instructions().iter().flat_map(|done| &done.unfilled) {
        notes.push(format!(
            "`{variable}` in the new instructions is sent as it is; see --dry-run"
        ));
    }
    notes
}

/// It leaves out the gate's verdict.
pub fn of_history(report: &HistoryReport) -> ReportText {
    let mut text = ReportText::default();
    let out = &mut text;
    out.sentence(Emphasis::Strong, &headline(report));
    out.blank();
    if !report.flips.is_empty() {
        add_flips(out, &report.flips);
    }
    if report.all.runs > 0 {
        add_groups(out, report);
    }
    add_coverage(out, report);
    add_caveats(out, report);
    text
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
    let skipped = report.decisions_not_asked.not_consequential;
    if all.flipped == 0 && skipped > 0 {
        text += &format!(
            " That leaves out {}.",
            pluralize(skipped, "skipped decision")
        );
    }
    if report.runs.unmeasured() > 0 {
        let others = pluralize(report.runs.unmeasured(), "other run");
        text += &format!(" It was not tried on {others}.");
    }
    text
}

fn add_flips(out: &mut ReportText, flips: &[FlipGroup]) {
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
    out.table(&header, rows);
    if flips.len() > MAX_LISTED_FLIPS {
        let others = pluralize(flips.len() - MAX_LISTED_FLIPS, "other kind");
        out.sentence(
            Emphasis::Plain,
            &format!("and {others}, which --json lists"),
        );
    }
    out.blank()
}

fn add_groups(out: &mut ReportText, report: &HistoryReport) {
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
    out.table(&header, rows);
    let legend = format!(
        "Control and changed are the shares of first-round answers that differ from the record. \
         Flips and rules also use the later rounds. Intervals are 95%, over {}.",
        pluralize(report.all.sessions, "session")
    );
    out.sentence(Emphasis::Muted, &legend);
    out.blank();
}

fn describe_flipped(group: &RunGroup) -> String {
    let mut text = format!("{} of {}", group.flipped, group.runs);
    if let Some(share) = group.share {
        text += &format!(": {}", format_share_of_all(share, group.unsettled.into()));
    }
    if group.unsettled > 0 {
        text += &format!(", {} unsettled", group.unsettled);
    }
    text
}

fn add_coverage(out: &mut ReportText, report: &HistoryReport) {
    let runs = &report.runs;
    let asked = format!(
        "{} in {} of {}",
        pluralize(report.decisions, "decision"),
        format_number(runs.asked),
        pluralize(runs.selected, "selected run"),
    );
    out.labelled("Asked", &asked);
    add_unasked_decisions(out, report.decisions_not_asked);

    let mut left_out = runs.left_out();
    if runs.not_reached > 0 {
        let count = format_number(runs.not_reached);
        left_out.push(format!("{count} outside the random sample that was asked"));
    }
    if !left_out.is_empty() {
        out.labelled("Not asked", &left_out.join("\n"));
    }
    match &report.stopped {
        Some(Stop::Budget) => out.labelled("Stopped", "at the limit of --model-calls"),
        Some(Stop::Interrupted) => out.labelled("Stopped", "by an interrupt"),
        Some(Stop::Fault { message }) => out.labelled("Stopped", message),
        None => {}
    }
}

fn add_unasked_decisions(out: &mut ReportText, unasked: UnaskedDecisions) {
    let mut lines = Vec::new();
    if unasked.not_consequential > 0 {
        let decisions = pluralize(unasked.not_consequential, "other decision");
        lines.push(format!("{decisions} in those runs; see --all-decisions"));
    }
    if unasked.not_reached > 0 {
        let decisions = pluralize(unasked.not_reached, "decision");
        lines.push(format!("{decisions} in the run at which it stopped"));
    }
    if !lines.is_empty() {
        out.labelled("Skipped", &lines.join("\n"));
    }
}

fn add_caveats(out: &mut ReportText, report: &HistoryReport) {
    for (reason, count) in &report.undecided {
        out.labelled("Undecided", &format!("{count} × {reason}"));
    }
    if report.all.unchanged.is_some_and(|share| share.low > 0.5) {
        let text = "most unchanged requests do not give the recorded choice. Is this the model \
                    that made it?";
        out.labelled("Unchanged", text);
    }
    if let Some(summary) = &report.instructions {
        out.labelled("Instructions", &describe_instructions(summary));
    }
    if !report.reworded.is_empty() {
        let arguments = join(&report.reworded, ", ");
        let text = format!("not compared where it varies with no change: {arguments}");
        out.labelled("Wording", &text);
    }
    if let Some(origin) = describe_tool_origin(report.tools) {
        out.labelled("Tools", origin);
    }
    let tested = format!(
        "the model at {}, one decision at a time, and not the agent's code",
        report.host
    );
    out.labelled("Tested", &tested);

    let cost = format!(
        "{}\ncontrol: {}\nchanged: {}",
        pluralize(report.model_calls, "model call"),
        describe_cost(&report.unchanged),
        describe_cost(&report.changed),
    );
    out.labelled("Cost", &cost)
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

pub fn describe_instructions(summary: &InstructionsSummary) -> String {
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
    for sentence in &summary.kept_values {
        lines.push(format!("kept: \"{}\"", shorten(sentence)));
    }
    if !summary.kept_values.is_empty() {
        lines.push(
            "(a date, time or id may have been filled in; to drop its sentence, add \
             {{without TEXT}} with a part of it)"
                .into(),
        );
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
