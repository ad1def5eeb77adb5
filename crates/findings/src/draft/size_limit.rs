//! Drafts a limit on a run's steps or cost, which a finding's runs are over.

use untaken_model::{Overview, Run};

use super::RuleDraft;
use super::table::RuleTable;

/// A limit on cost is rounded down to millionths.
const COST_PRECISION: f64 = 1e6;

/// `measure` is the subject of an outlier: `steps` or `cost`. The limit lies halfway between the
/// smallest example and the largest recent run below it.
pub(super) fn draft_size_limit(measure: &str, examples: &[Run], recent: &[&Overview]) -> RuleDraft {
    let is_cost = measure == "cost";
    let size_of = |run: &Overview| {
        if is_cost {
            return run.cost;
        }
        Some(run.actions.saturating_add(run.model_calls) as f64)
    };
    let example_sizes = examples.iter().filter_map(|run| size_of(&run.overview));
    let smallest_example = example_sizes.reduce(f64::min);
    let sizes = recent.iter().filter_map(|run| size_of(run));
    let usual_sizes = sizes.filter(|&size| Some(size) < smallest_example);
    let (Some(smallest), Some(usual)) = (smallest_example, usual_sizes.reduce(f64::max)) else {
        return RuleDraft::without_rule(
            "No recent run shows what is usual, so there is no limit to draft. Write a `budget`.",
        );
    };

    let limit = smallest.midpoint(usual);
    let table = if is_cost {
        let limit = (limit * COST_PRECISION).floor() / COST_PRECISION;
        RuleTable::named("a run stays within its cost")
            .raw("budget", format!("{{ cost = {limit} }}"))
    } else {
        let require = format!("run.actions + run.model_calls <= {}", limit.floor());
        RuleTable::named("a run stays within its steps")
            .text("each", "run")
            .text("require", &require)
    };
    RuleDraft::new(table).needing(
        "The limit is halfway between the smallest example and the largest recent run below it. \
         Set it to what you can afford.",
    )
}
