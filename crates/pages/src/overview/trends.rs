//! Charts of outcomes, latency, tokens and cost over time.

use maud::{Markup, html};
use untaken_model::{NANOS_PER_HOUR, Time};
use untaken_reports::overview::{PeriodMetrics, RunMetrics, WorkflowOverview};
use untaken_wording::{FINISHED, format_cost, format_duration, format_number, pluralize};

use crate::chart::{Axis, Column, ColumnChart, Series};
use crate::urls::{QueryParams, time_param};

/// The axis has at least this many slots, so that the few columns of a new store stay narrow.
const MIN_SLOTS: i64 = 24;

/// What one chart shows.
struct Trend {
    title: &'static str,
    series: Vec<Series>,
    /// Returns the value of each series in one period.
    values: fn(&RunMetrics) -> Vec<f64>,
    format_value: fn(f64) -> String,
}

fn trends(overview: &WorkflowOverview) -> [Trend; 4] {
    let success = if overview.knows_every_success() {
        "success"
    } else {
        FINISHED
    };
    let cost = if overview.total.estimated_cost_runs > 0 {
        "estimated cost"
    } else {
        "cost"
    };
    [
        Trend {
            title: "Outcomes",
            series: vec![
                Series::new("s-bad", "failed"),
                Series::new("s-warn", "partial or waiting"),
                Series::new("s-good", success),
                Series::new("s-other", "other"),
            ],
            values: outcome_counts,
            format_value: format_rounded,
        },
        Trend {
            title: "Median time for a call",
            series: vec![
                Series::new("s-decide", "deciding"),
                Series::new("s-wait", "upstream"),
            ],
            values: median_latencies,
            format_value: format_duration,
        },
        Trend {
            title: "Tokens",
            series: vec![Series::new("s-decide", "in"), Series::new("s-wait", "out")],
            values: |metrics| vec![metrics.input_tokens as f64, metrics.output_tokens as f64],
            format_value: format_rounded,
        },
        Trend {
            title: "Cost",
            series: vec![Series::new("s-decide", cost)],
            values: |metrics| vec![metrics.cost.unwrap_or(0.0)],
            format_value: format_cost,
        },
    ]
}

fn outcome_counts(metrics: &RunMetrics) -> Vec<f64> {
    let unfinished = metrics.partial + metrics.awaiting_approval;
    let other = metrics.runs - (metrics.failed + unfinished + metrics.succeeded);
    vec![
        metrics.failed as f64,
        unfinished as f64,
        metrics.succeeded as f64,
        other as f64,
    ]
}

fn median_latencies(metrics: &RunMetrics) -> Vec<f64> {
    vec![
        metrics.decision_p50_ms.unwrap_or(0.0),
        metrics.upstream_p50_ms.unwrap_or(0.0),
    ]
}

fn format_rounded(amount: f64) -> String {
    format_number(amount.round() as i64)
}

pub(super) fn charts(overview: &WorkflowOverview, run_filter: &QueryParams) -> Markup {
    let time_range = TimeRange::new(overview);
    let charted_runs: i64 = overview
        .periods
        .iter()
        .map(|period| period.metrics.runs)
        .sum();
    let uncharted_runs = overview.total.runs - charted_runs;
    html! {
        div.pair {
            @for trend in trends(overview) {
                (trend_chart(&trend, overview, &time_range, run_filter))
            }
        }
        @if uncharted_runs > 0 {
            p.muted {
                "The charts leave out " (pluralize(uncharted_runs, "run"))
                " dated in the future, or over four years ago."
            }
        }
    }
}

fn trend_chart(
    trend: &Trend,
    overview: &WorkflowOverview,
    time_range: &TimeRange,
    run_filter: &QueryParams,
) -> Markup {
    let mut columns = Vec::new();
    for period in &overview.periods {
        let values = (trend.values)(&period.metrics);
        let mut descriptions = Vec::new();
        for (&amount, series) in values.iter().zip(&trend.series) {
            if amount > 0.0 {
                descriptions.push(format!("{} {}", (trend.format_value)(amount), series.label));
            }
        }
        if descriptions.is_empty() {
            continue;
        }

        let slot = time_range.slot_of(period);
        let mut since = time_range.start_of(slot);
        if let Some(window_start) = overview.window.since {
            since = since.max(window_start);
        }
        let until = time_range.start_of(slot + 1);
        let runs = run_filter
            .with("since", time_param(since))
            .with("until", time_param(until));
        columns.push(Column {
            slot: (slot - time_range.first_slot) as usize,
            values,
            tooltip: format!("{}: {}", time_range.label_of(slot), descriptions.join(", ")),
            url: runs.to_list_url(),
        });
    }

    let chart = ColumnChart {
        title: trend.title,
        series: &trend.series,
        axis: &time_range.to_axis(),
        columns,
        format_value: trend.format_value,
    };
    chart.render()
}

/// The time that the charts cover. A slot is one period long, and slot 0 starts at the Unix epoch.
struct TimeRange {
    slot_nanos: i64,
    first_slot: i64,
    last_slot: i64,
}

impl TimeRange {
    fn new(overview: &WorkflowOverview) -> Self {
        let mut range = Self {
            slot_nanos: overview.period_hours * NANOS_PER_HOUR,
            first_slot: 0,
            last_slot: 0,
        };
        if let Some(first) = overview.periods.first()
            && let Some(last) = overview.periods.last()
        {
            range.first_slot = range.slot_of(first);
            range.last_slot = range.slot_of(last);
        }
        range.first_slot = range.first_slot.min(range.last_slot + 1 - MIN_SLOTS);
        range
    }

    fn slot_of(&self, period: &PeriodMetrics) -> i64 {
        period.start.0.div_euclid(self.slot_nanos)
    }

    fn start_of(&self, slot: i64) -> Time {
        Time(slot.saturating_mul(self.slot_nanos))
    }

    fn label_of(&self, slot: i64) -> String {
        time_param(self.start_of(slot)).replace('T', " ")
    }

    fn to_axis(&self) -> Axis {
        let end_slot = self.last_slot + 1;
        Axis {
            slots: (end_slot - self.first_slot) as usize,
            start_label: self.label_of(self.first_slot),
            end_label: self.label_of(end_slot) + " UTC",
        }
    }
}
