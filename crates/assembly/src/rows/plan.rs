use compact_str::format_compact;
use foldhash::HashMap;
use untaken_model::Status;
use untaken_vocabulary::attribute;

use super::{Builder, list};

impl Builder<'_, '_> {
    /// Each action takes the first free place in the plan that has its name. A retry takes the place of its failure.
    pub(super) fn plan_positions(&mut self) {
        let shape = self.shape;
        let plan = shape
            .tree
            .top_down
            .iter()
            .find_map(|&index| shape.steps[index].own.get(attribute::PLAN).some());
        let plan: Vec<_> = list(plan.unwrap_or_default(), shape)
            .iter()
            .filter_map(|&name| self.summariser.name(name))
            .collect();
        if plan.is_empty() {
            return;
        }
        let mut free: HashMap<&str, Vec<usize>> = HashMap::default();
        plan.iter()
            .enumerate()
            .rev()
            .for_each(|(at, name)| free.entry(name).or_default().push(at + 1));
        for action in &mut self.run.actions {
            let places = free.get_mut(action.name.as_str());
            let place = places.and_then(|it| {
                if action.status == Status::Failed {
                    it.last().copied()
                } else {
                    it.pop()
                }
            });
            if action.plan_position.is_none() {
                action.plan_position = Some(place.map_or("unplanned".into(), |place| {
                    format_compact!("{place}/{}", plan.len())
                }));
                action.infer("plan_position");
            }
        }
        self.run.overview.plan = plan;
    }
}
