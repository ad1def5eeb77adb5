//! Shows the plan of a run beside the actions that it took.

use maud::{Markup, html};
use untaken_model::{Action, Text};
use untaken_wording::format_number;

use super::{RunView, step_link};
use crate::table::{Header, table_head};
use crate::widgets::{Tone, badge, status_badge};

/// The most actions that one row lists. The route shows all of them.
const MAX_LISTED_ACTIONS: usize = 12;

/// The actions of a run, grouped by the step of the plan that the run had reached.
struct PlanProgress<'r> {
    /// The unplanned actions that came before any planned one.
    unplanned_at_start: Vec<&'r Action>,
    steps: Vec<PlannedStep<'r>>,
}

struct PlannedStep<'r> {
    name: &'r Text,
    actions: Vec<&'r Action>,
    /// The unplanned actions that followed an action of this step.
    unplanned_after: Vec<&'r Action>,
}

impl<'r> PlanProgress<'r> {
    fn new(plan: &'r [Text], actions: &'r [Action]) -> Self {
        let mut steps = Vec::with_capacity(plan.len());
        for name in plan {
            steps.push(PlannedStep {
                name,
                actions: Vec::new(),
                unplanned_after: Vec::new(),
            });
        }

        let mut unplanned_at_start = Vec::new();
        let mut reached_index = None;
        for action in actions {
            if let Some(index) = index_in_plan(action)
                && index < steps.len()
            {
                steps[index].actions.push(action);
                reached_index = Some(index);
            } else if let Some(index) = reached_index {
                steps[index].unplanned_after.push(action);
            } else {
                unplanned_at_start.push(action);
            }
        }
        Self {
            unplanned_at_start,
            steps,
        }
    }
}

/// Parses a plan position such as "2/5", which counts from 1, into an index that counts from 0.
fn index_in_plan(action: &Action) -> Option<usize> {
    let (number, _plan_length) = action.plan_position.as_ref()?.split_once('/')?;
    let number: usize = number.parse().ok()?;
    number.checked_sub(1)
}

impl RunView<'_> {
    pub(super) fn plan_card(&self) -> Markup {
        html! {
            section.card.plan {
                h2 { "Plan against actual" }
                @if self.run.overview.plan.is_empty() {
                    p.absent { "No plan was recorded." }
                } @else {
                    (self.plan_table())
                }
            }
        }
    }

    fn plan_table(&self) -> Markup {
        let progress = PlanProgress::new(&self.run.overview.plan, &self.run.actions);
        html! {
            table {
                (table_head(&[Header::Text("Planned"), Header::Text("Done")]))
                tbody {
                    (unplanned_row(&progress.unplanned_at_start))
                    @for (index, step) in progress.steps.iter().enumerate() {
                        (self.planned_row(index + 1, step))
                        (unplanned_row(&step.unplanned_after))
                    }
                }
            }
        }
    }

    fn planned_row(&self, number: usize, step: &PlannedStep<'_>) -> Markup {
        // A run without spans was read from the cold tier, which keeps only some of its actions.
        let text_if_empty = if self.run.spans.is_empty() {
            "not in the cold tier"
        } else {
            "not done"
        };
        html! {
            tr {
                td {
                    span.muted { (number) ". " }
                    code { (step.name) }
                }
                td {
                    @if step.actions.is_empty() {
                        (badge(Tone::Neutral, "–", text_if_empty))
                    } @else {
                        (action_list(&step.actions, Some(step.name)))
                    }
                }
            }
        }
    }
}

fn unplanned_row(actions: &[&Action]) -> Markup {
    html! {
        @if !actions.is_empty() {
            tr {
                td { (badge(Tone::Warning, "+", "unplanned")) }
                td { (action_list(actions, None)) }
            }
        }
    }
}

/// An action's name is shown only if it is not the name that the plan gives.
fn action_list(actions: &[&Action], planned_name: Option<&Text>) -> Markup {
    html! {
        @for action in actions.iter().take(MAX_LISTED_ACTIONS) {
            @let label = html! {
                "step " (action.position)
                @if planned_name != Some(&action.name) { ", " (action.name) }
            };
            p { (step_link(action.span_id, label)) " " (status_badge(action.status)) }
        }
        @if actions.len() > MAX_LISTED_ACTIONS {
            p.muted { "and " (format_number(actions.len() - MAX_LISTED_ACTIONS)) " more" }
        }
    }
}
