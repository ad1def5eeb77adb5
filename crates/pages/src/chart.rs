//! Charts in SVG. Widths are in percent, so that text keeps its size on any screen.

use maud::{Markup, html};
use untaken_stats::Estimate;

use crate::marks::percent;

/// One bar, in parts from the bottom up.
pub(crate) struct Column {
    /// Its place on the axis.
    pub(crate) slot: usize,
    pub(crate) parts: Vec<f64>,
    pub(crate) title: String,
    pub(crate) href: String,
}

pub(crate) struct Axis {
    pub(crate) slots: usize,
    pub(crate) ends: [String; 2],
}

/// What `fill: url(#…)` in the style sheet refers to.
pub(crate) fn patterns() -> Markup {
    html! {
        svg.defs aria-hidden="true" { defs {
            @for name in ["bad", "wait", "warn"] {
                pattern id={ "hatch-" (name) } class=(name) width="5" height="5" patternUnits="userSpaceOnUse"
                    patternTransform=(if name == "warn" { "rotate(90)" } else { "rotate(45)" }) {
                    rect.ground width="5" height="5" {} rect width="2.5" height="5" {}
                }
            }
        } }
    }
}

/// Each is a class and its meaning.
pub(crate) fn key(series: &[(&str, &str)]) -> Markup {
    html! { ul.key { @for (class, name) in series {
        li { svg width="12" height="12" aria-hidden="true" { rect class=(class) width="12" height="12" rx="2" {} } (name) }
    } } }
}

/// The least of 1, 2, 4, 6 or 8 times a power of ten that is no less.
fn ceiling(value: f64) -> f64 {
    let unit = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0]
        .map(|it| it * unit)
        .into_iter()
        .find(|&it| it >= value)
        .unwrap_or(10.0 * unit)
}

pub(crate) fn columns(
    title: &str,
    series: &[(&str, &str)],
    axis: &Axis,
    columns: &[Column],
    unit: fn(f64) -> String,
) -> Markup {
    const TOP: f64 = 16.0;
    const HEIGHT: f64 = 104.0;
    let most = columns
        .iter()
        .map(|it| it.parts.iter().sum())
        .fold(0.0, f64::max);
    let (top, width) = (ceiling(most), 1.0 / axis.slots as f64);
    html! { figure.card {
        figcaption { h2 { (title) } @if most > 0.0 && series.len() > 1 { (key(series)) } }
        @if most > 0.0 {
            svg.chart width="100%" height="140" role="group" aria-label=(title) {
                @for y in [TOP, TOP + HEIGHT / 2.0, TOP + HEIGHT] { line.grid x1="0" x2="100%" y1=(y) y2=(y) {} }
                text x="0" y=(TOP - 5.0) { (unit(top)) }
                @for column in columns {
                    a href=(column.href) aria-label=(column.title) {
                        title { (column.title) }
                        rect.hit x=(percent(column.slot as f64 * width)) width=(percent(width)) y=(TOP) height=(HEIGHT) {}
                        @for (at, (&part, (class, _))) in column.parts.iter().zip(series).enumerate().filter(|it| *it.1.0 > 0.0) {
                            @let y = TOP + HEIGHT * (1.0 - column.parts[..=at].iter().sum::<f64>() / top);
                            rect class=(class) x=(percent((column.slot as f64 + 0.12) * width)) width=(percent(0.76 * width))
                                y=(format!("{y:.1}")) height=(format!("{:.1}", (HEIGHT * part / top).max(1.0))) {}
                        }
                    }
                }
                text x="0" y="136" { (axis.ends[0]) }
                text x="100%" y="136" text-anchor="end" { (axis.ends[1]) }
            }
        } @else { p.absent { "not recorded" } }
    } }
}

/// A share of the cell's width. Its number stands beside it.
pub(crate) fn meter(class: &str, share: f64) -> Markup {
    html! { svg.meter width="100%" height="8" aria-hidden="true" {
        rect.track width="100%" height="8" rx="2" {} rect class=(class) width=(percent(share.clamp(0.0, 1.0))) height="8" rx="2" {}
    } }
}

/// An estimate and its interval, on an axis from `-reach` to `reach`. Its numbers stand beside it.
pub(crate) fn interval(
    Estimate { value, low, high }: Estimate,
    reach: f64,
    is_notable: bool,
) -> Markup {
    let x = |value: f64| percent(0.5 + 0.47 * (value / reach).clamp(-1.0, 1.0));
    html! { svg.interval.notable[is_notable] width="100%" height="22" aria-hidden="true" {
        line.grid x1="3%" x2="97%" y1="11" y2="11" {}
        line.zero x1="50%" x2="50%" y1="0" y2="22" {}
        line.range x1=(x(low)) x2=(x(high)) y1="11" y2="11" {}
        circle cx=(x(value)) cy="11" r="4.5" {}
    } }
}
