//! Shows where a run's time went: to deciding, to waiting for tools, or to waiting for people. Each
//! agent has a lane of its own.

mod bars;
mod scale;

use std::collections::HashMap;

use maud::{Markup, html};
use untaken_wording::{format_duration, pluralize};

use self::bars::{Activity, Bar, collect_bars};
use self::scale::{Interval, TimeScale, merge_overlapping, total_length};
use super::RunView;
use crate::chart::{self, Series, percent};

/// If there are more agents than this, the last lane is shared by all the remaining ones.
const MAX_LANES: usize = 12;
/// The most shortened pauses that are marked on the axis.
const MAX_MARKED_PAUSES: usize = 20;
/// Bars that start within this share of the width are drawn as one.
const MERGE_DISTANCE: f64 = 0.002;
/// These shares of the width keep a very short or very late bar visible.
const MIN_BAR_WIDTH: f64 = 0.004;
const MAX_BAR_START: f64 = 0.996;
/// Deciding is drawn in the upper half of a lane, and waiting in the lower half. These are pixels.
const DECIDING_Y: u32 = 3;
const WAITING_Y: u32 = 16;

struct Lane<'b> {
    name: String,
    bars: Vec<&'b Bar<'b>>,
}

/// Bars that are drawn as one. `start` and `end` are shares of the width.
struct BarGroup<'b> {
    first: &'b Bar<'b>,
    others: usize,
    start: f64,
    end: f64,
}

impl RunView<'_> {
    pub(super) fn timeline_card(&self) -> Markup {
        let bars = collect_bars(&self.story);
        html! {
            section.card.timeline {
                h2 { "Timeline" }
                @if bars.is_empty() {
                    p.absent { "No step of this run has times." }
                } @else {
                    (self.timeline(&bars))
                }
            }
        }
    }

    fn timeline(&self, bars: &[Bar<'_>]) -> Markup {
        let duration_ms = self.run.overview.duration_ms.unwrap_or(0.0);
        let end_ms = bars
            .iter()
            .map(|bar| bar.end_ms)
            .fold(duration_ms, f64::max);
        let busy = covered_by(bars, |activity| activity != Activity::WaitingForApproval);
        let scale = TimeScale::new(&busy, end_ms);
        html! {
            (chart::legend(&totals_by_activity(bars)))
            @for lane in self.assign_lanes(bars) {
                (self.render_lane(&lane, &scale))
            }
            (axis(&scale, end_ms))
        }
    }

    /// Gives the agents their lanes in the order in which they first appear.
    fn assign_lanes<'b>(&self, bars: &'b [Bar<'b>]) -> Vec<Lane<'b>> {
        let mut lanes: Vec<Lane<'b>> = Vec::new();
        let mut index_by_agent = HashMap::new();
        for bar in bars {
            let next_index = index_by_agent.len();
            let agent_index = *index_by_agent.entry(bar.agent).or_insert(next_index);
            let lane_index = agent_index.min(MAX_LANES - 1);
            if lane_index == lanes.len() {
                let name = bar.agent.unwrap_or(self.workflow_name()).to_owned();
                lanes.push(Lane {
                    name,
                    bars: Vec::new(),
                });
            }
            lanes[lane_index].bars.push(bar);
        }

        let agent_count = index_by_agent.len();
        if agent_count > MAX_LANES {
            let last_index = MAX_LANES - 1;
            lanes[last_index].name = pluralize(agent_count - last_index, "more agent");
        }
        lanes
    }

    fn render_lane(&self, lane: &Lane<'_>, scale: &TimeScale) -> Markup {
        let label = format!("When {} decided and waited", lane.name);
        html! {
            p.lane { (lane.name) }
            svg.chart width="100%" height="30" role="img" aria-label=(label) {
                rect.track width="100%" height="30" rx="3" {}
                @for activity in Activity::ALL {
                    @for group in group_close_bars(lane, activity, scale) {
                        (self.render_bar_group(&group))
                    }
                }
            }
        }
    }

    fn render_bar_group(&self, group: &BarGroup<'_>) -> Markup {
        let bar = group.first;
        let x = percent(group.start.min(MAX_BAR_START));
        let width = percent((group.end - group.start).max(MIN_BAR_WIDTH));
        let y = match bar.activity {
            Activity::Deciding => DECIDING_Y,
            Activity::WaitingForTool | Activity::WaitingForApproval => WAITING_Y,
        };
        html! {
            rect class=(bar.activity.class()) data-step=[bar.step] x=(x) width=(width) y=(y)
                height="11" rx="1.5"
            {
                title {
                    @if let Some(step) = bar.step { (self.story.name_of_span(step)) ": " }
                    (format_duration(bar.end_ms - bar.start_ms))
                    @if group.others > 0 { ", and " (group.others) " more" }
                }
            }
        }
    }
}

/// Returns the time that is covered by the bars of the included activities.
fn covered_by(bars: &[Bar<'_>], is_included: impl Fn(Activity) -> bool) -> Vec<Interval> {
    let included = bars.iter().filter(|bar| is_included(bar.activity));
    merge_overlapping(included.map(|bar| Interval {
        start_ms: bar.start_ms,
        end_ms: bar.end_ms,
    }))
}

/// Each moment counts once, for the first activity that covers it. So the time in which an agent
/// waits for a sub-agent that is deciding counts as deciding, and not as waiting as well.
fn totals_by_activity(bars: &[Bar<'_>]) -> Vec<Series> {
    let mut totals = Vec::new();
    for activity in Activity::ALL {
        if !bars.iter().any(|bar| bar.activity == activity) {
            continue;
        }
        let with_activity = total_length(&covered_by(bars, |other| other <= activity));
        let without_activity = total_length(&covered_by(bars, |other| other < activity));
        let duration = format_duration(with_activity - without_activity);
        let label = format!("{} {duration}", activity.label());
        totals.push(Series::new(activity.class(), label));
    }
    totals
}

/// Groups the lane's bars of one activity, so that a run with many steps stays cheap to draw.
fn group_close_bars<'b>(
    lane: &Lane<'b>,
    activity: Activity,
    scale: &TimeScale,
) -> Vec<BarGroup<'b>> {
    let mut groups: Vec<BarGroup<'b>> = Vec::new();
    for &bar in &lane.bars {
        if bar.activity != activity {
            continue;
        }
        let start = scale.position(bar.start_ms);
        let end = scale.position(bar.end_ms);
        if let Some(group) = groups.last_mut()
            && start - group.start < MERGE_DISTANCE
        {
            group.end = group.end.max(end);
            group.others += 1;
        } else {
            groups.push(BarGroup {
                first: bar,
                others: 0,
                start,
                end,
            });
        }
    }
    groups
}

fn axis(scale: &TimeScale, end_ms: f64) -> Markup {
    let pauses = scale.shortened_pauses();
    html! {
        svg.chart width="100%" height="18" aria-hidden="true" {
            text x="0" y="14" { "0" }
            text x="100%" y="14" text-anchor="end" { (format_duration(end_ms)) }
            @for pause in pauses.iter().take(MAX_MARKED_PAUSES) {
                @let x = percent(scale.position(pause.start_ms.midpoint(pause.end_ms)));
                text x=(x) y="14" text-anchor="middle" { "//" }
            }
        }
        @if !pauses.is_empty() {
            p.muted {
                "// " (pluralize(pauses.len(), "pause"))
                " of " (format_duration(total_length(&pauses))) " in all, drawn shorter"
            }
        }
    }
}
