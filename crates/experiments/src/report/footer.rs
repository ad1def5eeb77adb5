//! What every report ends with: what the experiment cost, and what it has not tested.

use untaken_cases::describe_end;
use untaken_replay::compare::ExperimentCost;
use untaken_replay::model_agent::{ModelReport, ToolOrigin, UnchangedRequests};
use untaken_reports::experiment::{Emphasis, ReportText};
use untaken_wording::{format_number, format_share, join, pluralize};

const MAX_LISTED_ENDS: usize = 5;

pub struct LabelledText {
    pub label: &'static str,
    pub text: String,
}

pub(super) fn add_cost(out: &mut ReportText, cost: &ExperimentCost) {
    out.blank();
    for (end, count) in cost.undecided.iter().take(MAX_LISTED_ENDS) {
        let text = format!("{} × {}", format_number(*count), describe_end(end));
        out.labelled("Undecided", &text);
    }
    if let Some(leak) = &cost.leak {
        let text = format!(
            "State leaks between rollouts, so these results are unreliable. In a second plain \
             replay: {leak}"
        );
        out.sentence(Emphasis::Warning, &text);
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
    let text =
        format!("{opening} {rollouts} and {model_calls}. Intervals are 95%{about_undecided}.");
    out.sentence(Emphasis::Muted, &text);
}

/// Says what an experiment without the agent's code has and has not tested.
pub(super) fn add_model_report(out: &mut ReportText, report: Option<&ModelReport>) {
    let Some(report) = report else {
        return;
    };
    let mut tested = format!("the model at {}, and not the agent's code", report.host);
    let tokens = report.input_tokens + report.output_tokens;
    if tokens > 0 {
        tested += &format!("; it took {}", pluralize(tokens, "token"));
    }
    out.labelled("Tested", &tested);
    if report.unchanged.is_empty() {
        out.labelled("Unchanged", "no recorded request was answered as it was");
    }
    for line in describe_caveats(report) {
        out.labelled(line.label, &line.text);
    }
}

pub fn describe_caveats(report: &ModelReport) -> Vec<LabelledText> {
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
pub(super) fn describe_tool_origin(origin: ToolOrigin) -> Option<&'static str> {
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
