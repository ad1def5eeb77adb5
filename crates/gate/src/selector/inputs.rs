//! Says what a selector looks at, so that a scan can leave the rest undecoded, and so that an
//! explanation does not repeat the selector's own condition.

use untaken_model::table::Row;
use untaken_model::{Note, Overview};

use super::{Condition, Selector, SelectorKind};
use crate::expression::{Expression, RunPart};

/// The parts of a run that some selectors read.
#[derive(Default)]
pub struct SelectorInputs {
    pub overview_columns: Vec<&'static str>,
    pub action_names: bool,
    pub notes: bool,
    /// Any column of any table that an expression can read.
    pub steps: bool,
}

impl SelectorInputs {
    pub fn add(&mut self, selector: &Selector) {
        for column in Overview::TABLE.columns {
            if selector.reads_column(column.name) {
                self.overview_columns.push(column.name);
            }
        }
        match &selector.0 {
            SelectorKind::Conditions(conditions) => {
                self.overview_columns.push("started_at");
                self.action_names |= selector.reads_column("action");
                self.steps |= selector.reads_column("policy_version");
                self.notes |= conditions
                    .iter()
                    .any(|condition| matches!(condition, Condition::Score(_)));
            }
            SelectorKind::Expression(expression) => {
                self.notes |= expression.reads(RunPart::Notes);
                self.steps |= expression.reads(RunPart::Steps) || expression.reads(RunPart::Gaps);
            }
        }
    }
}

impl Selector {
    /// True if a condition is on this column, or the expression reads a field of this name.
    pub fn reads_column(&self, name: &str) -> bool {
        match &self.0 {
            SelectorKind::Conditions(conditions) => conditions.iter().any(
                |condition| matches!(condition, Condition::Column { column, .. } if column == name),
            ),
            SelectorKind::Expression(expression) => {
                expression.referenced_names.contains(&format!(".{name}"))
            }
        }
    }

    /// True if the selector picks runs by the tool, document or other thing that has this name.
    pub fn names(&self, name: &str) -> bool {
        match &self.0 {
            SelectorKind::Conditions(conditions) => {
                conditions.iter().any(|condition| condition.names(name))
            }
            SelectorKind::Expression(expression) => has_literal(expression, name),
        }
    }

    /// True if the note's score or label is one that the selector asks for.
    pub fn asks_for(&self, note: &Note) -> bool {
        if !note.is_current {
            return false;
        }
        match &self.0 {
            SelectorKind::Conditions(conditions) => {
                conditions.iter().any(|condition| condition.asks_for(note))
            }
            SelectorKind::Expression(expression) => {
                let label = note.label.as_deref();
                let reads_score = note.score.is_some() && self.reads_column("score");
                reads_score || label.is_some_and(|label| has_literal(expression, label))
            }
        }
    }
}

impl Condition {
    fn names(&self, name: &str) -> bool {
        match self {
            Self::Column { column, glob, .. } if column == "action" => glob.is_match(name),
            Self::Column { column, glob, .. } if column == "route" => {
                glob.is_match(name) || has_word(glob.glob().glob(), name)
            }
            _ => false,
        }
    }

    fn asks_for(&self, note: &Note) -> bool {
        match self {
            Self::Score(condition) => condition.is_met_by(note),
            Self::Column {
                column,
                glob,
                is_negated: false,
            } if column == "labels" => note
                .label
                .as_deref()
                .is_some_and(|label| glob.is_match(label)),
            _ => false,
        }
    }
}

fn has_literal(expression: &Expression, name: &str) -> bool {
    let mut literals = expression.string_literals.iter();
    literals.any(|literal| literal == name || has_word(literal, name))
}

/// `text` may be a route, or a pattern for one.
fn has_word(text: &str, word: &str) -> bool {
    text.split([' ', '*', '{', '}', ','])
        .any(|part| part == word)
}
