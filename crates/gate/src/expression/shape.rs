//! What an expression can name, and the type of each.

use serde::Deserialize;
use untaken_model::table::{Column, Kind, Row, Table};
use untaken_model::*;

/// The columns that SQL has as JSON text, and that a rule has as values.
pub(super) const JSON: &[&str] = &[
    "args",
    "proposed_args",
    "policy_checks",
    "constraint_limit",
    "constraint_actual",
    "fields",
];

/// What a rule is applied to.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Each {
    Action,
    Decision,
    Run,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Boolean,
    Number,
    /// With the values that it can have, if they are a closed set.
    Text(&'static [&'static str]),
    Row(&'static Table),
    List(Box<Shape>),
    /// Known only when it is read, and then perhaps only as a summary.
    Json,
    Any,
}

fn rows<R: Row>() -> Shape {
    Shape::List(Box::new(Shape::Row(const { &R::TABLE })))
}

pub(super) fn variables(each: Each) -> Vec<(&'static str, Shape)> {
    let own = match each {
        Each::Action => Some(("action", Shape::Row(&Action::TABLE))),
        Each::Decision => Some(("decision", Shape::Row(&Decision::TABLE))),
        Each::Run => None,
    };
    let common = [
        ("run", Shape::Row(&Overview::TABLE)),
        ("earlier", rows::<Action>()),
        ("actions", rows::<Action>()),
        ("decisions", rows::<Decision>()),
        ("candidates", rows::<Candidate>()),
        ("approvals", rows::<Approval>()),
        ("observations", rows::<Observation>()),
        ("influences", rows::<Influence>()),
        ("commitments", rows::<Commitment>()),
        ("gaps", rows::<Gap>()),
        ("notes", rows::<Note>()),
    ];
    own.into_iter().chain(common).collect()
}

/// A table's columns, and then the rows that belong to each of its own.
pub(super) fn fields(table: &'static Table) -> Vec<(&'static str, Shape)> {
    let shape = |column: &Column| match column.kind {
        _ if JSON.contains(&column.name) => Shape::Json,
        // In a fixture it may be a look-alike.
        Kind::Identity => Shape::Json,
        Kind::Id | Kind::Label | Kind::Text | Kind::Time => Shape::Text(column.values),
        Kind::Texts => Shape::List(Box::new(Shape::Text(&[]))),
        Kind::Integer | Kind::Float => Shape::Number,
        Kind::Integers => Shape::List(Box::new(Shape::Number)),
        Kind::Boolean => Shape::Boolean,
    };
    let related = match table.name {
        "actions" => vec![
            ("decision", Shape::Row(&Decision::TABLE)),
            ("candidates", rows::<Candidate>()),
            ("influences", rows::<Influence>()),
            ("commitments", rows::<Commitment>()),
        ],
        "decisions" => vec![
            ("candidates", rows::<Candidate>()),
            ("influences", rows::<Influence>()),
        ],
        _ => Vec::new(),
    };
    let columns = table
        .columns
        .iter()
        .map(|column| (column.name, shape(column)));
    columns
        .chain([("run_id", Shape::Text(&[]))])
        .chain(related)
        .collect()
}

impl Shape {
    /// `None` where it is not known before it is read.
    pub(super) fn noun(&self) -> Option<&'static str> {
        match self {
            Self::Boolean => Some("true or false"),
            Self::Number => Some("a number"),
            Self::Text(_) => Some("text"),
            Self::Row(_) => Some("a row"),
            Self::List(_) => Some("a list"),
            Self::Json | Self::Any => None,
        }
    }
}
