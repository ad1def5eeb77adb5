//! The plan against what was done.

use std::collections::BTreeMap;

use maud::{Markup, html};
use untaken_model::Action;
use untaken_wording::number;

use super::View;
use crate::marks::{self, badge, heads};

/// The route has them all.
const LISTED: usize = 12;

/// Its place in the plan, from 1.
fn place(action: &Action) -> Option<usize> {
    action
        .plan_position
        .as_ref()?
        .split_once('/')?
        .0
        .parse()
        .ok()
}

impl View<'_> {
    pub(super) fn plan(&self) -> Markup {
        let plan = &self.run.overview.plan;
        // Each unplanned action stands after the planned one that came before it.
        let (mut rows, mut reached) = (
            BTreeMap::from_iter((1..=plan.len()).map(|at| ((at, false), Vec::new()))),
            0,
        );
        for action in &self.run.actions {
            let planned = place(action).filter(|at| (1..=plan.len()).contains(at));
            reached = planned.unwrap_or(reached);
            rows.entry((reached, planned.is_none()))
                .or_default()
                .push(action);
        }
        html! { section.card.plan {
            h2 { "Plan against actual" }
            @if plan.is_empty() { p.absent { "No plan was recorded." } } @else { table {
                (heads(&["Planned", "Done"]))
                tbody { @for (&(at, is_unplanned), actions) in &rows { tr {
                    td { @if is_unplanned { (badge("warn", "+", "unplanned")) } @else { span.muted { (at) ". " } code { (plan[at - 1]) } } }
                    td {
                        @for action in actions.iter().take(LISTED) { p {
                            (self.to_step(action.span_id, html! { "step " (action.position) @if is_unplanned || action.name != plan[at - 1] { ", " (action.name) } }))
                            " " (marks::status(action.status))
                        } }
                        @if actions.len() > LISTED { p.muted { "and " (number(actions.len() - LISTED)) " more" } }
                        @if actions.is_empty() { (badge("", "–", if self.run.spans.is_empty() { "not in the cold tier" } else { "not done" })) }
                    }
                } } }
            } }
        } }
    }
}
