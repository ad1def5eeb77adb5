//! Rules runs out from their overviews alone, so that a scan need not read the rest of them.

use std::cell::OnceCell;
use std::ops::Range;

use untaken_model::table::Row;
use untaken_model::{Overview, Run, Time};

use super::{Condition, Selector, SelectorInputs, SelectorKind, evaluate_on_run};

/// A stored run may yet get another value in these: a name is decrypted, and an effect is declared.
const CHANGING_COLUMNS: [&str; 2] = ["principal", "commitment_span_id"];

impl Selector {
    /// The columns that [`Self::may_select_overview`] reads. `None` if an overview can rule out no
    /// run, and that must then not be called.
    pub fn overview_columns(&self) -> Option<Vec<&'static str>> {
        let mut inputs = SelectorInputs::default();
        inputs.add(self);
        let can_rule_out = match &self.0 {
            SelectorKind::Conditions(conditions) => conditions.iter().any(is_about_overview),
            SelectorKind::Expression(_) => {
                let mut changing = CHANGING_COLUMNS.iter();
                !inputs.steps && !inputs.notes && !changing.any(|name| self.reads_column(name))
            }
        };
        can_rule_out.then_some(inputs.overview_columns)
    }

    /// A period in which every selected run began, or arrived if it has no start time.
    pub fn period(&self) -> Range<Time> {
        let mut period = Time(i64::MIN)..Time(i64::MAX);
        if let SelectorKind::Conditions(conditions) = &self.0 {
            for condition in conditions {
                if let Condition::Since(since) = condition {
                    period.start = period.start.max(*since.start());
                }
                if let Condition::Until(until) = condition {
                    period.end = period.end.min(*until);
                }
            }
        }
        period
    }

    /// False only if the selector does not pick the run, whatever its other tables hold.
    pub fn may_select_overview(&self, run: &Run, arrived_at: Time) -> bool {
        match &self.0 {
            SelectorKind::Conditions(conditions) => {
                let started_at = run.overview.started_at.unwrap_or(arrived_at);
                let overview = OnceCell::new();
                conditions
                    .iter()
                    .filter(|condition| is_about_overview(condition))
                    .all(|condition| condition.is_met(run, &overview, started_at))
            }
            // A failure is reported when the selector is applied to the whole run.
            SelectorKind::Expression(expression) => {
                evaluate_on_run(expression, run).unwrap_or(true)
            }
        }
    }
}

fn is_about_overview(condition: &Condition) -> bool {
    let Condition::Column { column, .. } = condition else {
        return matches!(condition, Condition::Since(_) | Condition::Until(_));
    };
    let mut names = Overview::TABLE.columns.iter().map(|column| column.name);
    let is_stored = column == "run_id" || names.any(|name| name == column);
    is_stored && !CHANGING_COLUMNS.contains(&column.as_str())
}
