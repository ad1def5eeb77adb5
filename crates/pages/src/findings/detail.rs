//! The page of one finding.

use maud::{Markup, html};
use untaken_findings::{Day, Finding, FindingState};
use untaken_model::{Note, Run, SpanId, Time};
use untaken_reports::ListedRun;
use untaken_wording::findings::COUNT_IS_PARTIAL;
use untaken_wording::{LabelledRun, format_number, format_time, pluralize};

use super::marks::{rank_badge, state_badge, trend_badge};
use crate::chart::{Axis, Column, ColumnChart, Series};
use crate::list::{first_words_slot, run_row, runs_frame};
use crate::page::{Page, Viewer};
use crate::urls::{
    FINDINGS_PATH, QueryParams, explanation_url, finding_url, gate_url, run_url_in_list, time_param,
};
use crate::widgets::call_arguments;

/// A run of a finding.
pub struct ExampleRun {
    pub run: Run,
    /// The step at which the signal fired, if it is about one.
    pub span_id: Option<SpanId>,
}

/// `now` is in the last of the finding's days.
pub fn finding_page(
    finding: &Finding,
    examples: &[ExampleRun],
    now: Time,
    viewer: &Viewer,
) -> Page {
    let all_runs = QueryParams::single("finding", &finding.id);
    let body = html! {
        (heading(finding))
        @if finding.is_partial {
            p.notice { (COUNT_IS_PARTIAL) }
        }
        div.pair {
            (rule_card(finding, viewer))
            (daily_chart(finding, &all_runs, now))
        }
        section.card #examples {
            header {
                h2 { "Examples, the latest first" }
                a href=(all_runs.to_list_url()) { "List " (pluralize(finding.runs, "run")) }
            }
            @if examples.is_empty() {
                p.absent { "None of its runs is stored any more." }
            } @else {
                (examples_table(examples, &all_runs, viewer))
            }
        }
    };
    Page {
        title: finding.title.clone(),
        section: Some(FINDINGS_PATH),
        body,
    }
}

fn heading(finding: &Finding) -> Markup {
    let selector = format!("finding={}", finding.id);
    html! {
        header.title {
            div {
                h1 { (finding.title) }
                (rank_badge(finding.rank))
                span #state { (state_badge(finding)) }
            }
            nav.actions aria-label="This finding" {
                a.button.primary href=(explanation_url(&selector)) { "What do these runs share?" }
                a.button href=(gate_url(&selector)) { "Make a gate" }
            }
            ul.facts {
                li { code { (finding.id) } }
                li { (pluralize(finding.runs, "run")) " " (trend_badge(finding.trend)) }
                li { "first seen " (format_time(finding.first_seen)) " UTC" }
                li { "last seen " (format_time(finding.last_seen)) " UTC" }
                @if let Some(time) = finding.reopened_at {
                    li { "came back " (format_time(time)) " UTC, after it was resolved" }
                }
            }
        }
    }
}

fn rule_card(finding: &Finding, viewer: &Viewer) -> Markup {
    let kind = finding.subject.kind;
    html! {
        section.card #rule {
            h2 { "Why this is listed" }
            dl.parts {
                div { dt { "Rule" } dd { (kind.rule()) } }
                div { dt { "What to do" } dd { (kind.advice()) } }
            }
            @if viewer.may_add_notes {
                (state_form(finding))
            } @else {
                p.muted { "Changing its state needs a token with the scope " code { "note" } "." }
            }
        }
    }
}

fn state_form(finding: &Finding) -> Markup {
    let button = |state: FindingState, label: &str| {
        html! { button name="state" value=(state) { (label) } }
    };
    html! {
        form.actions method="post" action={ (finding_url(&finding.id)) "/state" } {
            @match finding.state {
                FindingState::Open => {
                    (button(FindingState::Resolved, "Resolve"))
                    (button(FindingState::Dismissed, "Dismiss"))
                    span.muted { "If it recurs, a resolved finding reopens, and a dismissed one does not." }
                }
                FindingState::Dismissed => {
                    (button(FindingState::Open, "Reopen"))
                    span.muted { "It stays dismissed if it recurs." }
                }
                FindingState::Resolved => {
                    (button(FindingState::Open, "Reopen"))
                    span.muted { "It reopens by itself if it recurs." }
                }
            }
        }
    }
}

fn daily_chart(finding: &Finding, all_runs: &QueryParams, now: Time) -> Markup {
    let title = "Its runs on each day";
    let day_count = finding.daily_runs.len();
    if finding.daily_runs.iter().all(|&count| count == 0) {
        return html! {
            section.card {
                h2 { (title) }
                p.absent { "None began in the last " (pluralize(day_count, "day")) "." }
            }
        };
    }

    let first_day = Day::of(now).first_shown();
    let start_of = |slot: usize| Day(first_day.0 + slot as i64).start();
    let date_of = |slot: usize| {
        jiff::Timestamp::from(start_of(slot))
            .strftime("%F")
            .to_string()
    };
    let mut columns = Vec::new();
    for (slot, &count) in finding.daily_runs.iter().enumerate() {
        if count == 0 {
            continue;
        }
        let day = all_runs
            .with("since", time_param(start_of(slot)))
            .with("until", time_param(start_of(slot + 1)));
        columns.push(Column {
            slot,
            values: vec![count as f64],
            tooltip: format!("{}: {}", date_of(slot), pluralize(count, "run")),
            url: day.to_list_url(),
        });
    }
    let chart = ColumnChart {
        title,
        series: &[Series::new("s-decide", "runs")],
        axis: &Axis {
            slots: day_count,
            start_label: date_of(0),
            end_label: "today".into(),
        },
        columns,
        format_value: |count| format_number(count as u64),
    };
    chart.render()
}

fn examples_table(examples: &[ExampleRun], all_runs: &QueryParams, viewer: &Viewer) -> Markup {
    let rows = html! {
        @for example in examples { (example_row(example, all_runs, viewer)) }
    };
    runs_frame("What happened", rows)
}

fn example_row(example: &ExampleRun, all_runs: &QueryParams, viewer: &Viewer) -> Markup {
    let run_id = example.run.run_id;
    let mut url = run_url_in_list(run_id, all_runs);
    if let Some(span_id) = example.span_id {
        url += &format!("#step-{span_id}");
    }

    let words = html! {
        @if viewer.may_open_payloads { (first_words_slot(run_id)) }
        @if let Some(step) = describe_step(example).or_else(|| reason_for_label(&example.run)) {
            a.at-step href=(url) title=(step) { (step) }
        }
    };
    let listed = ListedRun {
        run_id,
        overview: example.run.overview.clone(),
    };
    run_row(&listed, &url, words)
}

/// What the person who marked the run wrong has written.
fn reason_for_label(run: &Run) -> Option<String> {
    let says_wrong = |note: &&Note| note.is_current && note.label.as_deref() == Some(Note::WRONG);
    let run = LabelledRun::new(run).run;
    let mut notes = run.notes.iter().filter(says_wrong);
    notes.find_map(|note| note.text.as_deref().map(String::from))
}

fn describe_step(example: &ExampleRun) -> Option<String> {
    let span_id = example.span_id?;
    let run = LabelledRun::new(&example.run).run;
    if let Some(action) = run.actions.iter().find(|action| action.span_id == span_id) {
        let arguments = call_arguments(action.args.as_deref());
        return Some(format!(
            "Step {}: {}{arguments}",
            action.position, action.name
        ));
    }
    let mut decisions = run.decisions.iter();
    let decision = decisions.find(|decision| decision.decision_id == span_id)?;
    Some(format!("The decision {}", decision.name))
}
