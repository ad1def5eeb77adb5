//! The page of one experiment that the server runs: its progress, and then its report.

use maud::{Markup, html};
use untaken_model::{Run, RunId};
use untaken_reports::experiment::{Emphasis, ExperimentJob, JobState, ReportLine, ReportText};
use untaken_wording::{LabelledRun, format_number, pluralize};

use super::{limits, where_to_look};
use crate::page::{Page, Viewer};
use crate::run::RunView;
use crate::run::views::Tab;
use crate::table::{Header, scrolling_table};
use crate::urls::{job_url, run_url};
use crate::widgets::{Tone, badge, error_box, run_link};

/// Without the script, the page loads itself again after this long. That moves the focus, so it
/// leaves time to reach the button that cancels.
const REFRESH_SECONDS: u32 = 5;

pub fn job_page(run: &Run, job: &ExperimentJob, viewer: &Viewer) -> Page {
    let labelled = LabelledRun::new(run);
    let view = RunView::new(&labelled, Some(viewer));
    let is_running = job.state == JobState::Running;
    let content = html! {
        (view.tabs(Tab::Experiments))
        section.card.lab #job data-running[is_running] tabindex="-1" aria-labelledby="job-title" {
            h2 #job-title { (job.plan.description) }
            p #job-state role="status" { (state_badge(job.state)) }
            @if is_running { (progress(job)) } @else { (outcome(job)) }
        }
    };
    view.page_with_heading(content)
}

pub(super) fn state_badge(state: JobState) -> Markup {
    match state {
        JobState::Running => badge(Tone::Neutral, "…", "running"),
        JobState::Finished => badge(Tone::Good, "✓", "finished"),
        JobState::Cancelled => badge(Tone::Warning, "■", "cancelled"),
        JobState::Failed => badge(Tone::Bad, "✕", "failed"),
    }
}

fn progress(job: &ExperimentJob) -> Markup {
    html! {
        noscript { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
        label #job-progress {
            (format_number(job.model_calls)) " of at most "
            (pluralize(job.plan.max_calls, "model call"))
            progress value=(job.model_calls) max=(job.plan.max_calls) {}
        }
        form method="post" action={ (job_url(&job.id)) "/cancel" } {
            button { "Cancel" } " " span.muted { "What has been measured is kept." }
        }
        (limits(&job.plan))
    }
}

fn outcome(job: &ExperimentJob) -> Markup {
    html! {
        @if let Some(error) = &job.error { (error_box(error)) }
        @if let Some(report) = &job.report {
            (report_text(report))
        } @else if job.error.is_none() {
            p { "It stopped before anything was measured." }
        }
        p {
            a.button href=(run_url(job.run_id)) {
                @if job.is_stored { (where_to_look(job.kind)) } @else { "Back to the conversation" }
            }
            " "
            span.muted {
                @if job.is_stored { "The figures are stored with the run. " }
                @else { "Nothing was stored. " }
                "This page lasts an hour."
            }
        }
    }
}

fn report_text(report: &ReportText) -> Markup {
    let is_labelled = |line: &ReportLine| matches!(line, ReportLine::Labelled { .. });
    let groups = report
        .lines
        .chunk_by(|left, right| is_labelled(left) && is_labelled(right));
    html! {
        @for group in groups {
            @if is_labelled(&group[0]) {
                dl.parts.report { @for line in group { (report_line(line)) } }
            } @else {
                (report_line(&group[0]))
            }
        }
    }
}

fn report_line(line: &ReportLine) -> Markup {
    html! {
        @match line {
            ReportLine::Sentence { emphasis, text } => p.report { (emphasised(*emphasis, text)) },
            ReportLine::Labelled { label, emphasis, text } => {
                div { dt { (label) } dd { (emphasised(*emphasis, text)) } }
            },
            ReportLine::Table { header, rows } => (report_table(header, rows)),
            ReportLine::Blank => {},
        }
    }
}

fn emphasised(emphasis: Emphasis, text: &str) -> Markup {
    html! {
        @match emphasis {
            Emphasis::Plain => (text),
            Emphasis::Strong | Emphasis::Warning => b { (text) },
            Emphasis::Muted => span.muted { (text) },
        }
    }
}

fn report_table(header: &[String], rows: &[Vec<String>]) -> Markup {
    let headers: Vec<Header<'_>> = header.iter().map(|title| Header::Text(title)).collect();
    let body = html! {
        tbody {
            @for row in rows {
                tr { @for cell in row { td { (with_run_links(cell)) } } }
            }
        }
    };
    scrolling_table(&header.join(", "), &headers, body)
}

/// A cell that has nothing but runs' ids links to those runs.
fn with_run_links(cell: &str) -> Markup {
    let run_ids: Option<Vec<RunId>> = cell.split(' ').map(RunId::from_hex).collect();
    match run_ids {
        Some(run_ids) => html! { @for run_id in run_ids { (run_link(run_id)) " " } },
        None => html! { (cell) },
    }
}
