//! The badges and the small chart that stand for a finding.

use maud::{Markup, html};
use untaken_findings::{Finding, FindingState, Rank, Trend};
use untaken_wording::{in_words, pluralize};

use crate::urls::finding_url;
use crate::widgets::{Tone, badge};

const SPARK_HEIGHT: f64 = 22.0;
const SPARK_SLOT_WIDTH: usize = 6;
const SPARK_BAR_WIDTH: usize = 4;
/// A day with a run must stand out from the baseline of the days with none.
const SPARK_MIN_BAR_HEIGHT: f64 = 4.0;

/// The links from a run's heading to its findings.
pub(crate) fn findings_of_run(findings: &[Finding]) -> Markup {
    html! {
        @if !findings.is_empty() {
            ul.run-findings aria-label="Its findings" {
                @for finding in findings {
                    li {
                        @if finding.state == FindingState::Open {
                            (rank_badge(finding.rank))
                        } @else {
                            (state_badge(finding))
                        }
                        " " a href=(finding_url(&finding.id)) { (finding.title) } " "
                        span.muted { "(" (pluralize(finding.runs, "run")) ")" }
                    }
                }
            }
        }
    }
}

pub(super) fn rank_badge(rank: Rank) -> Markup {
    let text = in_words(rank);
    match rank {
        Rank::High => badge(Tone::Bad, "▲", &text),
        Rank::Medium => badge(Tone::Warning, "●", &text),
        Rank::Low => badge(Tone::Neutral, "▽", &text),
    }
}

pub(super) fn state_badge(finding: &Finding) -> Markup {
    match finding.state {
        FindingState::Open if finding.reopened_at.is_some() => {
            badge(Tone::Warning, "↻", "reopened")
        }
        FindingState::Open => badge(Tone::Neutral, "○", "open"),
        FindingState::Dismissed => badge(Tone::Neutral, "⊘", "dismissed"),
        FindingState::Resolved => badge(Tone::Good, "✓", "resolved"),
    }
}

pub(super) fn trend_badge(trend: Trend) -> Markup {
    let text = in_words(trend);
    match trend {
        Trend::New => badge(Tone::Neutral, "+", &text),
        Trend::Rising => badge(Tone::Warning, "↗", &text),
        Trend::Steady => badge(Tone::Neutral, "→", &text),
        Trend::Falling => badge(Tone::Good, "↘", &text),
    }
}

pub(super) fn sparkline(daily_runs: &[u64]) -> Markup {
    let busiest = daily_runs.iter().copied().max().unwrap_or(0);
    let runs = pluralize(daily_runs.iter().sum::<u64>(), "run");
    let label = format!("{runs} in the last {}", pluralize(daily_runs.len(), "day"));
    html! {
        svg.spark width=(daily_runs.len() * SPARK_SLOT_WIDTH) height=(SPARK_HEIGHT) role="img"
            aria-label=(label)
        {
            title { (label) }
            @for (day, &count) in daily_runs.iter().enumerate() {
                @let height = bar_height(count, busiest);
                rect class=(if count == 0 { "none" } else { "s-decide" })
                    x=(day * SPARK_SLOT_WIDTH) y=(SPARK_HEIGHT - height)
                    width=(SPARK_BAR_WIDTH) height=(height) {}
            }
        }
    }
}

fn bar_height(count: u64, busiest: u64) -> f64 {
    if count == 0 {
        return 1.0;
    }
    let height = SPARK_HEIGHT * count as f64 / busiest as f64;
    height.max(SPARK_MIN_BAR_HEIGHT).round()
}
