//! Where the time went: deciding, waiting for tools and waiting for people, with a lane for each agent.

use std::collections::HashMap;

use maud::{Markup, html};
use untaken_model::*;
use untaken_wording::{count, duration};

use super::View;
use crate::chart;
use crate::marks::percent;

const LANES: usize = 12;
/// Bars of a lane that begin within this share of the width are drawn as one.
const GRAIN: f64 = 0.002;
/// A pause is drawn as at most this share of the time in which anything ran.
const LONGEST_PAUSE: f64 = 0.25;
const SHORTEST_CUT_MS: f64 = 10_000.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doing {
    Deciding,
    Waiting,
    Approval,
}

/// In milliseconds from the run's start.
struct Bar<'r> {
    agent: Option<&'r str>,
    doing: Doing,
    start: f64,
    end: f64,
    step: Option<SpanId>,
}

/// From a time to a share of the width. A day's wait for an approval would otherwise leave no room for the rest.
struct Scale {
    /// Where each pause that is shortened begins and ends, and how much is cut up to its end.
    cuts: Vec<(f64, f64, f64)>,
    pause: f64,
    width: f64,
}

/// The stretches that any of the bars covers. They come in order of their start.
fn covered<'b>(bars: impl Iterator<Item = &'b Bar<'b>>) -> Vec<(f64, f64)> {
    bars.fold(Vec::new(), |mut all, bar| {
        match all.last_mut() {
            Some((_, end)) if bar.start <= *end => *end = bar.end.max(*end),
            _ => all.push((bar.start, bar.end)),
        }
        all
    })
}

fn length(stretches: &[(f64, f64)]) -> f64 {
    stretches.iter().map(|(start, end)| end - start).sum()
}

impl Scale {
    fn new(busy: &[(f64, f64)], end: f64) -> Self {
        let (pause, mut cut) = (LONGEST_PAUSE * length(busy), 0.0);
        let starts = [0.0].into_iter().chain(busy.iter().map(|it| it.1));
        let pauses = starts
            .zip(busy.iter().map(|it| it.0).chain([end]))
            .filter(|(from, to)| pause > 0.0 && to - from > (4.0 * pause).max(SHORTEST_CUT_MS));
        let cuts = Vec::from_iter(pauses.map(|(from, to)| {
            cut += to - from - pause;
            (from, to, cut)
        }));
        Self {
            cuts,
            pause,
            width: (end - cut).max(f64::MIN_POSITIVE),
        }
    }

    fn at(&self, time: f64) -> f64 {
        let place = match self.cuts[..self.cuts.partition_point(|it| it.0 < time)].last() {
            Some(&(from, to, cut)) if time < to => {
                to - cut - self.pause * (to - time) / (to - from)
            }
            last => time - last.map_or(0.0, |it| it.2),
        };
        (place / self.width).clamp(0.0, 1.0)
    }
}

impl View<'_> {
    fn bars(&self, began: Time) -> Vec<Bar<'_>> {
        let (run, since) = (self.run, |time: Time| {
            time.0.saturating_sub(began.0) as f64 / 1e6
        });
        let bar = |agent, doing, start: Option<Time>, ms: Option<f64>, step| {
            Some(Bar {
                agent,
                doing,
                start: since(start?),
                end: since(start?) + ms?,
                step,
            })
        };
        let ms = |span: &Span| span.duration_ns.map(|it| it as f64 / 1e6);
        let upstream = run.spans.iter().filter(|it| it.role == Role::Upstream);
        let upstream: HashMap<_, _> = upstream
            .filter_map(|it| Some((it.parent_span_id?, it.started_at?)))
            .collect();
        let led_to: HashMap<_, _> = run
            .actions
            .iter()
            .rev()
            .filter_map(|it| Some((it.decision_id?, it.span_id)))
            .collect();
        let deciding = run.decisions.iter().map(|it| {
            bar(
                it.agent.as_deref(),
                Doing::Deciding,
                it.started_at,
                it.decision_ms,
                led_to.get(&it.decision_id).copied(),
            )
        });
        // A model call whose offered tools were not sent is no decision, and took time all the same.
        let first_agent = run.actions.first().and_then(|it| it.agent.as_deref());
        let agents: HashMap<_, _> = run
            .actions
            .iter()
            .filter_map(|it| Some((it.parent_span_id?, it.agent.as_deref())))
            .collect();
        let models = run
            .spans
            .iter()
            .filter(|it| it.role == Role::Model && run.decisions.is_empty())
            .map(|it| {
                let agent = it
                    .parent_span_id
                    .and_then(|parent| agents.get(&parent).copied())
                    .unwrap_or(first_agent);
                bar(agent, Doing::Deciding, it.started_at, ms(it), None)
            });
        let waiting = run.actions.iter().map(|it| {
            let start = upstream.get(&it.span_id).copied().or(it.started_at);
            bar(
                it.agent.as_deref(),
                Doing::Waiting,
                start,
                it.upstream_ms,
                Some(it.span_id),
            )
        });
        let approvals = run.approvals.iter().map(|it| {
            let waited = it
                .requested_at
                .zip(it.answered_at)
                .map(|(asked, answered)| since(answered) - since(asked));
            let agent = it
                .action_span_id
                .and_then(|span| self.story.action(span))
                .map_or(first_agent, |it| it.agent.as_deref());
            bar(
                agent,
                Doing::Approval,
                it.requested_at,
                waited,
                it.action_span_id.or(Some(it.span_id)),
            )
        });
        let mut bars = Vec::from_iter(
            deciding
                .chain(models)
                .chain(waiting)
                .chain(approvals)
                .flatten()
                .filter(|it| it.start <= it.end),
        );
        bars.sort_by(|a, b| a.start.total_cmp(&b.start));
        bars
    }

    pub(super) fn timeline(&self) -> Markup {
        let bars = self
            .run
            .overview
            .started_at
            .map(|began| self.bars(began))
            .unwrap_or_default();
        let end = bars
            .iter()
            .map(|it| it.end)
            .fold(self.run.overview.duration_ms.unwrap_or(0.0), f64::max);
        let scale = Scale::new(
            &covered(bars.iter().filter(|it| it.doing != Doing::Approval)),
            end,
        );
        let (mut lanes, mut places) = (Vec::<Vec<&Bar<'_>>>::new(), HashMap::new());
        for bar in &bars {
            let next = places.len();
            let lane = (*places.entry(bar.agent).or_insert(next)).min(LANES - 1);
            lanes.resize_with(lanes.len().max(lane + 1), Vec::new);
            lanes[lane].push(bar);
        }
        let kinds = [
            (Doing::Deciding, "deciding"),
            (Doing::Waiting, "waiting for tools"),
            (Doing::Approval, "waiting for approval"),
        ];
        // Each moment counts once, so waiting for a sub-agent that is deciding is not waiting as well.
        let up_to = |last| length(&covered(bars.iter().filter(|it| Some(it.doing) <= last)));
        let totals = kinds
            .into_iter()
            .filter(|(doing, _)| bars.iter().any(|it| it.doing == *doing))
            .map(|(doing, words)| {
                (
                    class(doing),
                    format!(
                        "{words} {}",
                        duration(
                            up_to(Some(doing))
                                - up_to(kinds.iter().map(|it| it.0).rfind(|&it| it < doing))
                        )
                    ),
                )
            });
        let totals = Vec::from_iter(totals);
        html! { section.card.timeline {
            h2 { "Timeline" }
            @if bars.is_empty() { p.absent { "No step of this run has times." } } @else {
                (chart::key(&Vec::from_iter(totals.iter().map(|(class, words)| (*class, words.as_str())))))
                @for (at, lane) in lanes.iter().enumerate() {
                    @let name = match places.len() - at {
                        rest @ 2.. if at == LANES - 1 => count(rest, "more agent"),
                        _ => lane[0].agent.unwrap_or(self.name()).into(),
                    };
                    p.lane { (name) }
                    svg.chart width="100%" height="30" role="img" aria-label={ "When " (name) " decided and waited" } {
                        rect.track width="100%" height="30" rx="3" {}
                        @for (doing, _) in kinds { (self.drawn(lane.iter().copied().filter(|it| it.doing == doing), &scale)) }
                    }
                }
                svg.chart width="100%" height="18" aria-hidden="true" {
                    text x="0" y="14" { "0" } text x="100%" y="14" text-anchor="end" { (duration(end)) }
                    @for &(from, to, _) in scale.cuts.iter().take(20) { text x=(percent(scale.at(from.midpoint(to)))) y="14" text-anchor="middle" { "//" } }
                }
                @if !scale.cuts.is_empty() {
                    p.muted { "// " (count(scale.cuts.len(), "pause")) " of " (duration(scale.cuts.iter().map(|it| it.1 - it.0).sum())) " in all, drawn shorter" }
                }
            }
        } }
    }

    fn drawn<'b>(&self, bars: impl Iterator<Item = &'b Bar<'b>>, scale: &Scale) -> Markup {
        let mut merged: Vec<(f64, f64, &Bar<'_>, usize)> = Vec::new();
        for bar in bars {
            match merged.last_mut() {
                Some((start, end, _, times)) if scale.at(bar.start) - *start < GRAIN => {
                    (*end, *times) = (scale.at(bar.end).max(*end), *times + 1)
                }
                _ => merged.push((scale.at(bar.start), scale.at(bar.end), bar, 1)),
            }
        }
        html! { @for (start, end, bar, times) in merged {
            rect class=(class(bar.doing)) data-step=[bar.step] x=(percent(start.min(0.996))) width=(percent((end - start).max(0.004)))
                y=(if bar.doing == Doing::Deciding { 3 } else { 16 }) height="11" rx="1.5" {
                title {
                    @if let Some(step) = bar.step { (self.story.name(step)) ": " } (duration(bar.end - bar.start))
                    @if times > 1 { ", and " (times - 1) " more" }
                }
            }
        } }
    }
}

fn class(doing: Doing) -> &'static str {
    match doing {
        Doing::Deciding => "s-decide",
        Doing::Waiting => "s-wait",
        Doing::Approval => "s-warn",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_pause_is_shortened_and_a_short_one_is_not() {
        let scale = Scale::new(
            &[(0.0, 40.0), (20_040.0, 20_060.0), (20_080.0, 20_100.0)],
            20_100.0,
        );
        assert_eq!(
            [0.0, 40.0, 10_040.0, 20_040.0, 20_080.0, 20_100.0]
                .map(|it| (scale.at(it) * 120.0).round()),
            [0.0, 40.0, 50.0, 60.0, 100.0, 120.0]
        );
    }
}
