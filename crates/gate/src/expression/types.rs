//! The variables and fields that an expression can use, and their types.

use serde::Deserialize;
use untaken_model::table::{Column, Kind, Row, Table};
use untaken_model::{
    Action, Approval, Candidate, Commitment, Decision, Gap, Influence, Note, Observation, Overview,
};

/// The columns that are stored as JSON text. An expression sees them as parsed values.
pub(super) const JSON_COLUMNS: &[&str] = &[
    "args",
    "proposed_args",
    "policy_checks",
    "constraint_limit",
    "constraint_actual",
    "fields",
];

/// What a rule is applied to. This is the value of `each`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StepKind {
    Action,
    Decision,
    Run,
}

#[derive(Clone, Debug)]
pub(super) enum Type {
    Boolean,
    Number,
    Text {
        /// The values that the text can have. Empty if it can have any.
        closed_set: &'static [&'static str],
    },
    Row(&'static Table),
    List(Box<Type>),
    /// A recorded value whose type is known only when it is read. It may turn out to be a summary.
    Json,
    /// `null`, or an item of an empty list.
    Any,
}

impl Type {
    pub(super) const FREE_TEXT: Self = Self::Text { closed_set: &[] };

    pub(super) fn list_of(item: Self) -> Self {
        Self::List(Box::new(item))
    }

    fn row<R: Row>() -> Self {
        Self::Row(const { &R::TABLE })
    }

    fn rows<R: Row>() -> Self {
        Self::list_of(Self::row::<R>())
    }

    /// The type as an error message names it, or `None` if it is not known before evaluation.
    pub(super) fn description(&self) -> Option<&'static str> {
        match self {
            Self::Boolean => Some("true or false"),
            Self::Number => Some("a number"),
            Self::Text { .. } => Some("text"),
            Self::Row(_) => Some("a row"),
            Self::List(_) => Some("a list"),
            Self::Json | Self::Any => None,
        }
    }
}

/// The names and types of the variables in a rule about this kind of step.
pub(super) fn variables(step_kind: StepKind) -> Vec<(&'static str, Type)> {
    let mut variables = match step_kind {
        StepKind::Action => vec![("action", Type::row::<Action>())],
        StepKind::Decision => vec![("decision", Type::row::<Decision>())],
        StepKind::Run => Vec::new(),
    };
    variables.extend([
        ("run", Type::row::<Overview>()),
        ("earlier", Type::rows::<Action>()),
        ("actions", Type::rows::<Action>()),
        ("decisions", Type::rows::<Decision>()),
        ("candidates", Type::rows::<Candidate>()),
        ("approvals", Type::rows::<Approval>()),
        ("observations", Type::rows::<Observation>()),
        ("influences", Type::rows::<Influence>()),
        ("commitments", Type::rows::<Commitment>()),
        ("gaps", Type::rows::<Gap>()),
        ("notes", Type::rows::<Note>()),
    ]);
    variables
}

/// The names and types of a row's fields: its columns, and its related rows in other tables.
pub(super) fn fields(table: &'static Table) -> Vec<(&'static str, Type)> {
    let mut fields: Vec<_> = table
        .columns
        .iter()
        .map(|column| (column.name, column_type(column)))
        .collect();
    fields.push(("run_id", Type::FREE_TEXT));
    match table.name {
        "actions" => fields.extend([
            ("decision", Type::row::<Decision>()),
            ("candidates", Type::rows::<Candidate>()),
            ("influences", Type::rows::<Influence>()),
            ("commitments", Type::rows::<Commitment>()),
        ]),
        "decisions" => fields.extend([
            ("candidates", Type::rows::<Candidate>()),
            ("influences", Type::rows::<Influence>()),
        ]),
        _ => {}
    }
    fields
}

fn column_type(column: &Column) -> Type {
    if JSON_COLUMNS.contains(&column.name) {
        return Type::Json;
    }
    match column.kind {
        // In a fixture, an identity may be a look-alike, so it needs the same guards as JSON.
        Kind::Identity => Type::Json,
        Kind::Id | Kind::Label | Kind::Text | Kind::Time => Type::Text {
            closed_set: column.values,
        },
        Kind::Texts => Type::list_of(Type::FREE_TEXT),
        Kind::Integer | Kind::Float => Type::Number,
        Kind::Integers => Type::list_of(Type::Number),
        Kind::Boolean => Type::Boolean,
    }
}
