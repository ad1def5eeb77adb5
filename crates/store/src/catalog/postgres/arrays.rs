//! Rewrites statements to take many rows, or many keys, as arrays.
//!
//! PostgreSQL is never given `run_id IN (…)`. While its statistics say that a tenant has few rows, as
//! they do of a new tenant and often of `pending`, it would read all of the tenant's rows and compare
//! each with the list. A lateral subquery makes it look up each key in the index.

use rusqlite::types::Value;
use tokio_postgres::types::Type;

use crate::catalog::bulk_insert::ROWS;
use crate::catalog::sql::ITEM;

/// `sql` has `VALUES (ROWS)`. The result has a placeholder for each column.
pub(super) fn insert_from_arrays(sql: &str, column_types: &[Type]) -> String {
    let arrays: Vec<String> = (1..)
        .zip(column_types)
        .map(|(place, column_type)| format!("${place}::{}[]", column_type.name()))
        .collect();
    let rows = format!("SELECT * FROM unnest({})", arrays.join(", "));
    sql.replace(&format!("VALUES {ROWS}"), &rows)
}

/// `sql` is in PostgreSQL's dialect, and has [`ITEM`]. The result takes an array of items like
/// `example` at the placeholder `place`.
pub(super) fn for_each_item(sql: &str, place: usize, example: &Value) -> String {
    let item_type = match example {
        Value::Null | Value::Integer(_) => "int8",
        Value::Real(_) => "float8",
        Value::Text(_) => "text",
        Value::Blob(_) => "bytea",
    };
    // `OFFSET 0` keeps the planner from merging the subquery into a join.
    let look_up_each = |select: &str| {
        format!(
            "SELECT found.* FROM unnest(${place}::{item_type}[]) AS listed (item), \
             LATERAL ({} OFFSET 0) AS found",
            select.replace(ITEM, "listed.item")
        )
    };

    let Some(change) = Change::parse(sql) else {
        return look_up_each(&with_join_by_key(sql).unwrap_or_else(|| sql.into()));
    };
    let select = format!(
        "SELECT ctid FROM {} WHERE {}",
        change.table, change.condition
    );
    let places = look_up_each(&select);
    format!(
        "{} WHERE ctid = ANY (ARRAY({places})){}",
        change.action, change.returning
    )
}

/// Makes `FROM rows JOIN others USING (…)` look up each row's partner by its key. The planner would
/// read all of `others` for each item, if that table was empty when it was last analysed.
fn with_join_by_key(sql: &str) -> Option<String> {
    let (start, rest) = sql.split_once(" JOIN ")?;
    let (_columns, table) = start.rsplit_once(" FROM ")?;
    let (joined, rest) = rest.split_once(" USING (")?;
    let (key, _conditions) = rest.split_once(')')?;
    if table.contains(' ') || joined.contains(' ') {
        return None;
    }

    let matches = key
        .split(", ")
        .map(|name| format!("{name} = {table}.{name}"));
    let condition = Vec::from_iter(matches).join(" AND ");
    Some(format!(
        "{start} JOIN LATERAL (SELECT * FROM {joined} WHERE {condition} OFFSET 0) AS {joined} USING ({rest}"
    ))
}

/// A `DELETE` or an `UPDATE`, which cannot be a subquery.
struct Change<'a> {
    /// What comes before the first `WHERE`.
    action: &'a str,
    table: &'a str,
    condition: &'a str,
    returning: &'a str,
}

impl<'a> Change<'a> {
    fn parse(sql: &'a str) -> Option<Self> {
        let from_table = sql
            .strip_prefix("DELETE FROM ")
            .or(sql.strip_prefix("UPDATE "))?;
        let (table, _rest) = from_table.split_once(' ')?;
        let (action, rest) = sql.split_once(" WHERE ")?;
        let (condition, returning) = rest.split_at(rest.find(" RETURNING ").unwrap_or(rest.len()));
        Some(Self {
            action,
            table,
            condition,
            returning,
        })
    }
}
