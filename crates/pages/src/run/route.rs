//! The picture of the route: the path taken, and each road that was not.

use std::collections::{BTreeMap, HashMap};

use maud::{Markup, html};
use untaken_model::*;
use untaken_wording::{self as wording, Step, count, duration, number, shortened, spoken, summary};

use super::View;
use super::flow::Flow;
use super::measured::estimate;
use crate::link;
use crate::marks::{self, badge, fact, inferred, sentence};

/// More alternatives than this are folded.
const BRANCHES: usize = 6;
/// The browser lays out this many steps at a time, as they come into view.
const STRETCH: usize = 6;

/// What a step's row says.
#[derive(Default)]
struct Told<'t> {
    kind: &'static str,
    node: String,
    head: Markup,
    lines: Markup,
    decision: Option<&'t Decision>,
    is_unused: bool,
}

impl View<'_> {
    pub(super) fn route(&self) -> Markup {
        let (flow, run) = (self.flow(), self.run);
        let leverages: HashMap<_, _> = self
            .blame()
            .iter()
            .filter(|it| it.is_cause || it.low > 0.0)
            .filter_map(|it| Some((it.span_id?, it)))
            .collect();
        let committed = self
            .steps
            .iter()
            .position(|it| Some(it.span_id()) == run.overview.commitment_span_id);
        let start = match [Origin::User, Origin::History]
            .map(|origin| run.influences.iter().any(|it| it.source == origin))
        {
            [true, true] => "the user’s message, and earlier turns",
            [true, false] => "the user’s message",
            [false, true] => "earlier turns",
            [false, false] => "start",
        };
        html! { section.card.route aria-labelledby="route" {
            header { h2 #route { "Route" } (legend()) }
            div class={ "path lanes-" (flow.lanes()) } data-steps=[self.viewer.map(|_| link::run(run.run_id) + "/steps/")] {
                div.row.first { (flow.meeting(0)) span.node aria-hidden="true" {} p.muted { (start) } }
                @for (stretch, steps) in self.steps.chunks(STRETCH).enumerate() { div.stretch.far[stretch > 0] {
                    @for (&step, at) in steps.iter().zip(stretch * STRETCH..) {
                        (self.row(step, at + 1, &flow, committed.is_some_and(|it| it < at), &leverages))
                    }
                } }
                div.row.last.after[committed.is_some()] { span.node aria-hidden="true" {} p { span.muted { "end " } (marks::status(run.overview.status)) } }
            }
            @if flow.hidden > 0 { p.muted { "There is no room for the arrows of " (count(flow.hidden, "result")) ". Each step names all that it used." } }
        } }
    }

    fn row(
        &self,
        step: Step<'_>,
        row: usize,
        flow: &Flow,
        is_after: bool,
        leverages: &HashMap<SpanId, &Finding>,
    ) -> Markup {
        let (span, told) = (step.span_id(), self.told(step));
        let is_commitment = self.run.overview.commitment_span_id == Some(span);
        let spans = [
            Some(span),
            told.decision
                .map(|it| it.decision_id)
                .filter(|&it| it != span),
        ];
        let used = self.used(spans.into_iter().flatten());
        html! { div.step.after[is_after].commitment[is_commitment] id={ "step-" (span) } data-row=(row) data-sources=(flow.sources(row)) {
            @if let Some(fork) = told.decision.and_then(|it| self.fork(it)) { div.row.fork { (flow.passing(row)) (fork) } }
            div.row.taken.(told.kind).unused[told.is_unused] {
                (flow.meeting(row))
                span.node.small[told.node.len() > 3] aria-hidden="true" { span { (told.node) } }
                a.head data-stop href={ "#step-" (span) } { (told.head) }
                @if is_commitment { p.point { "◆ Point of commitment" (inferred(self.story.commitments(span).iter().all(|it| it.evidence == Evidence::Inferred))) } }
                (told.lines)
                (used)
                @for finding in spans.iter().flatten().filter_map(|span| leverages.get(span)) {
                    p { span.measured { @if finding.is_cause { b { "the cause: " } } "leverage " (wording::difference(estimate(finding))) } }
                }
            }
        } }
    }

    /// Each source once. The step in full says which argument came from which.
    fn used(&self, spans: impl Iterator<Item = SpanId>) -> Markup {
        const NAMED: usize = 5;
        let mut sources = BTreeMap::new();
        for it in spans.flat_map(|span| self.story.influences(span)) {
            let action = it.from_span_id.and_then(|span| self.story.action(span));
            let source = (
                action.map(|it| it.position),
                it.from_span_id,
                it.source,
                it.from_name.as_deref(),
            );
            *sources.entry(source).or_insert(true) &= it.evidence == Evidence::Inferred;
        }
        html! { @if !sources.is_empty() { p.used {
            @for (at, (&(_, span, origin, tool), &is_inferred)) in sources.iter().take(NAMED).enumerate() {
                @if at > 0 { ", " }
                (fact(is_inferred, match span {
                    Some(span) => self.story.name(span),
                    None if origin == Origin::User => "the user’s message".into(),
                    None => format!("{} in an earlier turn", tool.unwrap_or("a call")),
                }))
            }
            @if sources.len() > NAMED { " and " (number(sources.len() - NAMED)) " more" }
        } } }
    }

    fn told<'s>(&'s self, step: Step<'s>) -> Told<'s> {
        let unused = |is_unused: bool| html! { @if is_unused { span.tag { "no use seen" } } };
        match step {
            Step::Action(action) => {
                // A write is made for its effect, so an unused receipt is no news.
                let is_unused =
                    action.result_use == Some(ResultUse::NoUseSeen) && !action.effect.is_write();
                let arguments = action.args.as_deref().map_or_else(|| "…".into(), summary);
                Told {
                    kind: if action.status == Status::Failed {
                        "failed"
                    } else if action.effect.is_write() {
                        "write"
                    } else {
                        "call"
                    },
                    node: action.position.to_string(),
                    head: html! { span.unseen { "Step " (action.position) ": " } b { (action.name) } span.args { "(" (shortened(&arguments)) ")" } },
                    lines: html! { p.traits { (self.traits(action)) (unused(is_unused)) } (self.permission(action)) (why(&action.rationale)) },
                    decision: self
                        .story
                        .decision_of(action)
                        .filter(|_| self.story.chosen_with(action).is_none()),
                    is_unused,
                }
            }
            Step::Observation(it) => {
                let is_unused = it.result_use == ResultUse::NoUseSeen;
                let result = it.result_summary.as_deref().map(wording::brief_summary);
                Told {
                    kind: "observation",
                    head: html! { span.args { "observed " } b { (it.source) } " " (unused(is_unused)) },
                    lines: html! { @if let Some(result) = result { p.muted { (shortened(&result)) } } },
                    is_unused,
                    ..Told::default()
                }
            }
            Step::Decision(it) => Told {
                kind: "choice",
                head: html! { b { (fact(it.evidence == Evidence::Inferred, self.story.outcome_of(it))) } },
                lines: why(&it.rationale),
                decision: Some(it),
                ..Told::default()
            },
            Step::Approval(it) => Told {
                kind: "approval",
                node: "‖".into(),
                head: html! {
                    b { (fact(it.evidence == Evidence::Inferred, wording::approval(it.approval_ref.as_deref(), it.status, it.approver.as_ref()))) }
                    @if let Some(action) = &it.action { span.args { " for " (action) "(" (shortened(&it.args.as_deref().map_or("…".into(), summary))) ")" } }
                },
                ..Told::default()
            },
        }
    }

    fn traits(&self, action: &Action) -> Markup {
        let is_inferred = |column| action.is_inferred(column);
        let has_agents = self
            .run
            .actions
            .first()
            .is_some_and(|first| first.agent != action.agent);
        html! {
            @if wording::is_paused(action) { (badge("warn", "‖", "paused for approval")) } @else { (marks::status(action.status)) }
            @if let Some(class) = action.error_class { span { (fact(is_inferred("error_class"), class)) } }
            span { @match (action.kind, action.effect) {
                (ActionKind::Handoff, _) => "hand-off",
                (ActionKind::SubAgent, _) => "sub-agent",
                (_, Effect::Unknown) => "effect unknown",
                (_, effect) => (fact(is_inferred("effect"), effect)),
            } }
            @if let Some(agent) = action.agent.as_ref().filter(|_| has_agents) { span { "by " (agent) } }
            @if let Some(ms) = action.upstream_ms { span { (duration(ms)) } }
            @if action.plan_position.as_deref() == Some("unplanned") { span.tag { "unplanned" } }
            @if let Some(span) = action.recovers_span_id { span { (fact(is_inferred("recovers_span_id"), html! { "recovers from " (self.story.name(span)) })) } }
            @if let Some(first) = self.story.chosen_with(action) { span { "chosen with step " (first.position) } }
            @if self.story.may_have_committed(action) { (badge("warn", "◇", "may have committed")) (inferred(true)) }
        }
    }

    fn permission(&self, action: &Action) -> Markup {
        let is_plain =
            action.approval_status.is_none() && action.policy_outcome == Some(PolicyOutcome::Allow);
        let checks = action
            .policy_checks
            .as_deref()
            .map(wording::checks)
            .unwrap_or_default();
        html! { @if let Some(words) = wording::permission(action).filter(|_| !is_plain || action.effect.is_write()) {
            p.permit.held[!is_plain] { (sentence(&words)) @for check in checks { ": " (check) } }
        } }
    }

    /// `None` if nothing was passed over.
    fn fork(&self, decision: &Decision) -> Option<Markup> {
        let ((closed, offered), is_inferred) = (
            self.story.passed_over_in(decision),
            decision.evidence == Evidence::Inferred,
        );
        let branch = |it: &&Candidate| {
            html! {
                li.lost[it.reason == Some(RejectionReason::Outranked)] { code { (it.name) } " " span { (wording::branch(it)) }
                    @if let Some(name) = &it.constraint_name { " " span.tag { (name) } }
                    @if it.selected { " " span.tag { "not enforced" } }
                }
            }
        };
        let (shown, folded) = closed.split_at(if closed.len() > BRANCHES + 1 {
            BRANCHES
        } else {
            closed.len()
        });
        let names = wording::some_of(offered.iter().map(|it| it.name.to_string()));
        (!closed.is_empty() || names.is_some()).then(|| html! {
            @if !is_inferred { p.muted {
                (decision.name) @if decision.kind != DecisionKind::Tool { " · " (spoken(decision.kind)) }
                @if let Some(version) = &decision.policy_version { " · policy " (version) }
            } }
            ul.branches.guessed[is_inferred] {
                @for it in shown { (branch(it)) }
                @if let Some(names) = names { li.lost { span { "offered, not chosen: " (names) (inferred(is_inferred)) } } }
            }
            @if !folded.is_empty() { details {
                summary { (number(folded.len())) " more closed" }
                ul.branches.guessed[is_inferred] { @for it in folded { (branch(it)) } }
            } }
        })
    }
}

fn why(rationale: &Option<Text>) -> Markup {
    html! { @if let Some(line) = rationale { p.why { q { (line) } } } }
}

fn legend() -> Markup {
    html! { ul.key {
        li { svg.flow width="22" height="10" aria-hidden="true" { line x2="22" y1="5" y2="5" {} } "recorded" }
        li { svg.flow width="22" height="10" aria-hidden="true" { line.dashed x2="22" y1="5" y2="5" {} } (fact(true, "inferred")) }
        li { span.measured { "measured" } }
        li.keys { kbd { "j" } kbd { "k" } " select" }
    } }
}
