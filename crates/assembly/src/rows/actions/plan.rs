//! Matches the actions with the steps of the plan that the agent declared.
//!
//! Each action takes the first free step that has its name. A failed action leaves the step free,
//! so that its retry gets the same position. With the plan `[get_order, issue_refund]`:
//!
//! ```text
//! get_order (failed)   1/2
//! get_order            1/2
//! send_email           unplanned
//! issue_refund         2/2
//! ```

use compact_str::format_compact;
use foldhash::HashMap;
use untaken_model::{Status, Text};
use untaken_vocabulary::attribute;

use crate::rows::RunBuilder;
use crate::rows::attributes::as_list;

impl RunBuilder<'_, '_> {
    pub(super) fn infer_plan_positions(&mut self) {
        let plan = self.read_plan();
        if plan.is_empty() {
            return;
        }
        // For each tool, a stack of its free positions with the earliest on top.
        let mut free_positions: HashMap<&str, Vec<usize>> = HashMap::default();
        for (index, name) in plan.iter().enumerate().rev() {
            free_positions.entry(name).or_default().push(index + 1);
        }

        for action in &mut self.run.actions {
            let position = match free_positions.get_mut(action.name.as_str()) {
                Some(positions) if action.status == Status::Failed => positions.last().copied(),
                Some(positions) => positions.pop(),
                None => None,
            };
            if action.plan_position.is_some() {
                continue;
            }
            action.plan_position = Some(match position {
                Some(position) => format_compact!("{position}/{}", plan.len()),
                None => Text::const_new("unplanned"),
            });
            action.infer("plan_position");
        }
        self.run.overview.plan = plan;
    }

    /// The tool names in the plan of the outermost span that has one.
    fn read_plan(&self) -> Vec<Text> {
        let plan = self
            .shape
            .outermost_value(|span| span.untaken_attributes.get(attribute::PLAN));
        as_list(plan, self.shape.arena)
            .iter()
            .filter_map(|&name| self.summariser.name(name))
            .collect()
    }
}
