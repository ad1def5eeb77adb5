//! Decides what the route says about each kind of step.

use maud::{Markup, html};
use untaken_model::{
    Action, ActionKind, Approval, Decision, Effect, Evidence, Observation, PolicyOutcome,
    ResultUse, Status,
};
use untaken_wording::{
    Story, StoryStep, describe_approval, describe_checks, describe_permission,
    format_brief_summary, format_duration, is_paused, shorten,
};

use crate::run::documents::kept_documents;
use crate::widgets::{Tone, badge, call_arguments, inferred_if, status_badge, tilde, with_tildes};

#[derive(Default)]
pub(in crate::run) struct RowContent<'r> {
    /// The CSS class that gives the step's node its shape.
    pub(in crate::run) class: &'static str,
    /// The text inside the node.
    pub(in crate::run) node_label: String,
    pub(in crate::run) title: Markup,
    pub(in crate::run) details: Markup,
    /// The decision whose rejected candidates are shown above the step.
    pub(in crate::run) decision: Option<&'r Decision>,
    pub(in crate::run) is_result_unused: bool,
}

impl<'r> RowContent<'r> {
    pub(in crate::run) fn new(story: &Story<'r>, step: StoryStep<'r>) -> Self {
        match step {
            StoryStep::Action(action) => Self::for_action(story, action),
            StoryStep::Observation(observation) => match story.retrieval_of(observation) {
                Some(retrieval) => Self::for_retrieval(story, retrieval),
                None => Self::for_observation(observation),
            },
            StoryStep::Decision(decision) => Self::for_decision(story, decision),
            StoryStep::Approval(approval) => Self::for_approval(story, approval),
        }
    }

    fn for_action(story: &Story<'r>, action: &Action) -> Self {
        let is_write = action.effect.is_write();
        let class = if action.status == Status::Failed {
            "failed"
        } else if is_write {
            "write"
        } else {
            "call"
        };
        // A write is made for its effect, so it is normal that nothing uses its result.
        let is_result_unused = action.result_use == Some(ResultUse::NoUseSeen) && !is_write;
        // A decision that led to several actions is shown with the first of them only.
        let decision = match story.first_chosen_with(action) {
            Some(_) => None,
            None => story.decision_of(action),
        };

        let title = html! {
            span.unseen { "Step " (action.position) ": " }
            b { (action.name) }
            span.args { (call_arguments(action.args.as_deref())) }
        };
        let details = html! {
            p.traits {
                (action_traits(story, action))
                @if is_result_unused { (unused_tag()) }
            }
            @if let Some(message) = &action.error_message {
                p.muted { (message) }
            }
            (permission_line(action))
            (rationale_line(action.rationale.as_deref()))
        };
        Self {
            class,
            node_label: action.position.to_string(),
            title,
            details,
            decision,
            is_result_unused,
        }
    }

    /// A retrieval is never shown as unused, because a document can matter without lending a value.
    fn for_retrieval(story: &Story<'r>, retrieval: &'r Decision) -> Self {
        Self {
            class: "observation",
            title: html! { span.args { "retrieved with " } b { (retrieval.name) } },
            details: kept_documents(story, retrieval),
            decision: Some(retrieval),
            ..Self::default()
        }
    }

    fn for_observation(observation: &Observation) -> Self {
        let is_result_unused = observation.result_use == ResultUse::NoUseSeen;
        let title = html! {
            span.args { "observed " }
            b { (observation.source) } " "
            @if is_result_unused { (unused_tag()) }
        };
        let details = html! {
            @if let Some(result) = &observation.result_summary {
                p.muted { (shorten(&format_brief_summary(result))) }
            }
        };
        Self {
            class: "observation",
            title,
            details,
            is_result_unused,
            ..Self::default()
        }
    }

    fn for_decision(story: &Story<'r>, decision: &'r Decision) -> Self {
        let outcome = story.describe_decision_outcome(decision);
        let is_inferred = decision.evidence == Evidence::Inferred;
        Self {
            class: "choice",
            title: html! { b { (inferred_if(is_inferred, outcome)) } },
            details: rationale_line(decision.rationale.as_deref()),
            decision: Some(decision),
            ..Self::default()
        }
    }

    fn for_approval(story: &Story<'r>, approval: &Approval) -> Self {
        let reference = approval.approval_ref.as_deref();
        let description = describe_approval(reference, approval.status, approval.approver.as_ref());
        let title = html! {
            b { (inferred_if(approval.evidence == Evidence::Inferred, description)) }
            @if let Some(action) = &approval.action {
                span.args { " for " (action) (call_arguments(approval.args.as_deref())) }
            }
        };
        Self {
            class: "approval",
            node_label: "‖".into(),
            title,
            details: rationale_line(story.rationale(StoryStep::Approval(approval)).as_deref()),
            ..Self::default()
        }
    }
}

/// The short facts below an action's title, starting with its status.
fn action_traits(story: &Story<'_>, action: &Action) -> Markup {
    let first_action = story.run.actions.first();
    let is_by_other_agent = first_action.is_some_and(|first| first.agent != action.agent);
    html! {
        @if is_paused(action) {
            (badge(Tone::Warning, "‖", "paused for approval"))
        } @else {
            (status_badge(action.status))
        }
        @if let Some(class) = action.error_class {
            span { (inferred_if(action.is_inferred("error_class"), class)) }
        }
        span { (kind_or_effect(action)) }
        @if let Some(agent) = &action.agent {
            @if is_by_other_agent {
                span { "by " (agent) }
            }
        }
        @if let Some(upstream_ms) = action.upstream_ms {
            span { (format_duration(upstream_ms)) }
        }
        @if action.plan_position.as_deref() == Some("unplanned") {
            span.tag { "unplanned" }
        }
        @if let Some(failed_span) = action.recovers_span_id {
            @let recovery = format!("recovers from {}", story.name_of_span(failed_span));
            span { (inferred_if(action.is_inferred("recovers_span_id"), recovery)) }
        }
        @if let Some(first) = story.first_chosen_with(action) {
            span { "chosen with step " (first.position) }
        }
        @if story.may_have_committed(action) {
            (badge(Tone::Warning, "◇", "may have committed"))
            (tilde())
        }
    }
}

fn kind_or_effect(action: &Action) -> Markup {
    match (action.kind, action.effect) {
        (ActionKind::Handoff, _) => html! { "hand-off" },
        (ActionKind::SubAgent, _) => html! { "sub-agent" },
        (_, Effect::Unknown) => html! { "effect unknown" },
        (_, effect) => inferred_if(action.is_inferred("effect"), effect),
    }
}

/// That a call was simply allowed is worth a line only if the call is a write.
pub(in crate::run) fn permission_line(action: &Action) -> Markup {
    let was_simply_allowed =
        action.policy_outcome == Some(PolicyOutcome::Allow) && action.approval_status.is_none();
    if was_simply_allowed && !action.effect.is_write() {
        return Markup::default();
    }
    let Some(permission) = describe_permission(action) else {
        return Markup::default();
    };
    html! {
        p.permit.held[!was_simply_allowed] {
            (with_tildes(&permission))
            @if let Some(checks) = &action.policy_checks {
                @for check in describe_checks(checks) { ": " (check) }
            }
        }
    }
}

pub(in crate::run) fn rationale_line(rationale: Option<&str>) -> Markup {
    html! {
        @if let Some(rationale) = rationale {
            p.why { q { (rationale) } }
        }
    }
}

fn unused_tag() -> Markup {
    html! { span.tag { "no use seen" } }
}
