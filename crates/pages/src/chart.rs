//! Charts in SVG. Horizontal positions are percentages, so that a chart fits any screen while its
//! text keeps its size. Vertical positions are pixels.

use maud::{Markup, html};
use untaken_stats::Estimate;

/// The plot area of a column chart.
const PLOT_TOP: f64 = 16.0;
const PLOT_HEIGHT: f64 = 104.0;
/// A column leaves this share of its slot empty on each side, and fills the rest.
const COLUMN_MARGIN: f64 = 0.12;
const COLUMN_WIDTH: f64 = 0.76;

/// Formats a share of the width as a length in SVG.
pub(crate) fn percent(fraction: f64) -> String {
    let fraction = if fraction.is_finite() { fraction } else { 0.0 };
    format!("{:.2}%", fraction * 100.0)
}

/// Defines the hatching patterns that the style sheet refers to with `fill: url(#hatch-…)`.
pub(crate) fn hatch_patterns() -> Markup {
    let patterns = [
        ("bad", "rotate(45)"),
        ("wait", "rotate(45)"),
        ("warn", "rotate(90)"),
    ];
    html! {
        svg.defs aria-hidden="true" {
            defs {
                @for (name, rotation) in patterns {
                    pattern id={ "hatch-" (name) } class=(name) width="5" height="5"
                        patternUnits="userSpaceOnUse" patternTransform=(rotation)
                    {
                        rect.ground width="5" height="5" {}
                        rect width="2.5" height="5" {}
                    }
                }
            }
        }
    }
}

/// One kind of value in a chart.
pub(crate) struct Series {
    /// The CSS class that gives the series its colour and pattern.
    class: &'static str,
    pub(crate) label: String,
}

impl Series {
    pub(crate) fn new(class: &'static str, label: impl Into<String>) -> Self {
        Self {
            class,
            label: label.into(),
        }
    }
}

pub(crate) fn legend(all_series: &[Series]) -> Markup {
    html! {
        ul.key {
            @for series in all_series {
                li {
                    svg width="12" height="12" aria-hidden="true" {
                        rect class=(series.class) width="12" height="12" rx="2" {}
                    }
                    (series.label)
                }
            }
        }
    }
}

/// A chart of stacked columns.
pub(crate) struct ColumnChart<'c> {
    pub(crate) title: &'c str,
    pub(crate) series: &'c [Series],
    pub(crate) axis: &'c Axis,
    pub(crate) columns: Vec<Column>,
    pub(crate) format_value: fn(f64) -> String,
}

/// The horizontal axis, which is divided into slots of equal width.
pub(crate) struct Axis {
    pub(crate) slots: usize,
    pub(crate) start_label: String,
    pub(crate) end_label: String,
}

pub(crate) struct Column {
    pub(crate) slot: usize,
    /// The value of each series, stacked from the bottom up.
    pub(crate) values: Vec<f64>,
    pub(crate) tooltip: String,
    pub(crate) url: String,
}

impl ColumnChart<'_> {
    pub(crate) fn render(&self) -> Markup {
        let tallest = self
            .columns
            .iter()
            .map(|column| column.values.iter().sum())
            .fold(0.0, f64::max);
        let has_data = tallest > 0.0;
        html! {
            figure.card {
                figcaption {
                    h2 { (self.title) }
                    @if has_data && self.series.len() > 1 {
                        (legend(self.series))
                    }
                }
                @if has_data {
                    (self.plot(round_up_for_axis(tallest)))
                } @else {
                    p.absent { "not recorded" }
                }
            }
        }
    }

    /// `max_value` is the value at the top of the plot.
    fn plot(&self, max_value: f64) -> Markup {
        let grid_lines = [
            PLOT_TOP,
            PLOT_TOP + PLOT_HEIGHT / 2.0,
            PLOT_TOP + PLOT_HEIGHT,
        ];
        let max_label = (self.format_value)(max_value);
        html! {
            svg.chart width="100%" height="140" role="group" aria-label=(self.title) {
                @for y in grid_lines {
                    line.grid x1="0" x2="100%" y1=(y) y2=(y) {}
                }
                text x="0" y=(PLOT_TOP - 5.0) { (max_label) }
                @for column in &self.columns {
                    (self.column(column, max_value))
                }
                text x="0" y="136" { (self.axis.start_label) }
                text x="100%" y="136" text-anchor="end" { (self.axis.end_label) }
            }
        }
    }

    fn column(&self, column: &Column, max_value: f64) -> Markup {
        let slot_width = 1.0 / self.axis.slots as f64;
        let slot_x = percent(column.slot as f64 * slot_width);
        let column_x = percent((column.slot as f64 + COLUMN_MARGIN) * slot_width);
        let column_width = percent(COLUMN_WIDTH * slot_width);
        html! {
            a href=(column.url) aria-label=(column.tooltip) {
                title { (column.tooltip) }
                // This invisible rectangle makes the whole slot clickable.
                rect.hit x=(slot_x) width=(percent(slot_width)) y=(PLOT_TOP) height=(PLOT_HEIGHT) {}
                @for (index, series) in self.series.iter().enumerate() {
                    @if column.values[index] > 0.0 {
                        @let stacked: f64 = column.values[..=index].iter().sum();
                        @let y = PLOT_TOP + PLOT_HEIGHT * (1.0 - stacked / max_value);
                        @let height = (PLOT_HEIGHT * column.values[index] / max_value).max(1.0);
                        rect class=(series.class) x=(column_x) width=(column_width)
                            y=(format!("{y:.1}")) height=(format!("{height:.1}")) {}
                    }
                }
            }
        }
    }
}

/// Rounds up to 1, 2, 4, 6 or 8 times a power of ten.
fn round_up_for_axis(amount: f64) -> f64 {
    let power_of_ten = 10_f64.powf(amount.log10().floor());
    for factor in [1.0, 2.0, 4.0, 6.0, 8.0] {
        if factor * power_of_ten >= amount {
            return factor * power_of_ten;
        }
    }
    10.0 * power_of_ten
}

/// A bar that fills a fraction of a table cell. The caller shows the number beside it.
pub(crate) fn meter(fraction: f64) -> Markup {
    let width = percent(fraction.clamp(0.0, 1.0));
    html! {
        svg.meter width="100%" height="8" aria-hidden="true" {
            rect.track width="100%" height="8" rx="2" {}
            rect.s-decide width=(width) height="8" rx="2" {}
        }
    }
}

/// Draws an estimate and its interval on an axis from `-axis_limit` to `axis_limit`. The caller
/// shows the numbers beside it.
pub(crate) fn interval(estimate: Estimate, axis_limit: f64, is_highlighted: bool) -> Markup {
    // Zero is in the middle, and the axis runs from 3% to 97% of the width.
    let x = |amount: f64| percent(0.5 + 0.47 * (amount / axis_limit).clamp(-1.0, 1.0));
    html! {
        svg.interval.notable[is_highlighted] width="100%" height="22" aria-hidden="true" {
            line.grid x1="3%" x2="97%" y1="11" y2="11" {}
            line.zero x1="50%" x2="50%" y1="0" y2="22" {}
            line.range x1=(x(estimate.low)) x2=(x(estimate.high)) y1="11" y2="11" {}
            circle cx=(x(estimate.value)) cy="11" r="4.5" {}
        }
    }
}
