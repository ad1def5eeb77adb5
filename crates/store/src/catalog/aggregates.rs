//! The tables `aggregates` (by the hour), `totals` (for all time) and `names`.
//!
//! The aggregates are never deleted, so the number of distinct names in them is capped. A name that
//! arrives after the cap is reached is counted as `(overflow)`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range};

use foldhash::HashSet;
use untaken_model::{Tenant, Text, Time};
use untaken_retention::aggregates::{AggregateDelta, AggregateKey, AggregateRow, Category, Totals};

use super::bulk_insert::BulkInsert;
use super::sql::{Row, Transaction, to_json};
use crate::error::Result;

const MAX_WORKFLOWS: usize = 500;
/// Counts pairs of a workflow and an action.
const MAX_ACTIONS: usize = 5000;
const OVERFLOW: Text = Text::const_new("(overflow)");

/// A workflow and `None`, or a workflow and one of its actions.
type Name = (Option<Text>, Option<Text>);

/// The names that the aggregates use. A name is never removed, so when a run's old version is
/// subtracted, it is subtracted from the same rows that it was added to.
pub(crate) struct Names {
    admitted: HashSet<Name>,
    /// The admitted names that the catalog does not have yet.
    unsaved: Vec<Name>,
    free_workflow_slots: usize,
    free_action_slots: usize,
}

impl Names {
    pub(crate) fn load(tx: &dyn Transaction, tenant: &Tenant) -> Result<Self> {
        let names: Vec<Name> = tx.rows(
            "SELECT name FROM names WHERE tenant = ?",
            &[tenant],
            |row| row.json("name"),
        )?;
        let workflows = names
            .iter()
            .filter(|(_workflow, action)| action.is_none())
            .count();
        let actions = names.len() - workflows;
        Ok(Self {
            admitted: names.into_iter().collect(),
            unsaved: Vec::new(),
            free_workflow_slots: MAX_WORKFLOWS.saturating_sub(workflows),
            free_action_slots: MAX_ACTIONS.saturating_sub(actions),
        })
    }

    /// The delta's rows, with `(overflow)` in place of each name that is past the cap.
    pub(crate) fn apply_cap(&mut self, delta: AggregateDelta) -> Vec<AggregateRow> {
        let mut capped = AggregateDelta::default();
        for (mut key, totals) in delta.into_rows() {
            if !self.admit((key.workflow.clone(), None)) {
                key.workflow = Some(OVERFLOW);
            }
            if key.action.is_some() && !self.admit((key.workflow.clone(), key.action.clone())) {
                key.action = Some(OVERFLOW);
            }
            capped.add_row(key, &totals);
        }
        capped.into_rows()
    }

    /// Returns false if the name is new and there is no slot left for it.
    fn admit(&mut self, name: Name) -> bool {
        if self.admitted.contains(&name) {
            return true;
        }
        let free_slots = match name {
            (_, None) => &mut self.free_workflow_slots,
            (_, Some(_)) => &mut self.free_action_slots,
        };
        if *free_slots == 0 {
            return false;
        }
        *free_slots -= 1;
        self.unsaved.push(name.clone());
        self.admitted.insert(name);
        true
    }
}

/// The actions of all workflows, as far as there was room for their names.
pub(crate) fn action_names(tx: &dyn Transaction, tenant: &Tenant) -> Result<BTreeSet<Text>> {
    let names = Names::load(tx, tenant)?.admitted.into_iter();
    Ok(names.filter_map(|(_workflow, action)| action).collect())
}

pub(crate) fn apply(tx: &dyn Transaction, tenant: &Tenant, delta: AggregateDelta) -> Result<()> {
    let mut names = Names::load(tx, tenant)?;
    let rows = names.apply_cap(delta);
    for name in &names.unsaved {
        tx.execute(
            "INSERT INTO names VALUES (?, ?)",
            &[tenant, &to_json(name)?],
        )?;
    }
    add_to_totals(tx, tenant, &rows)?;
    let mut hours: BTreeMap<Time, BTreeMap<String, Totals>> = BTreeMap::new();
    for (key, totals) in rows {
        let key_json = to_json(&(key.workflow, key.action, key.category))?;
        hours.entry(key.hour).or_default().insert(key_json, totals);
    }
    for (hour, changes) in hours {
        add_to_hour(tx, tenant, hour, changes)?;
    }
    Ok(())
}

fn add_to_totals(tx: &dyn Transaction, tenant: &Tenant, rows: &[AggregateRow]) -> Result<()> {
    let mut counts: BTreeMap<_, i64> = BTreeMap::new();
    for (key, totals) in rows {
        *counts.entry((&key.workflow, key.category)).or_default() += totals.count;
    }
    let sql = "INSERT INTO totals VALUES (?, ?, ?)
               ON CONFLICT (tenant, key) DO UPDATE SET count = totals.count + excluded.count";
    for (key, count) in counts {
        tx.execute(sql, &[tenant, &to_json(&key)?, &count])?;
    }
    Ok(())
}

/// `changes` are by the JSON of their keys.
fn add_to_hour(
    tx: &dyn Transaction,
    tenant: &Tenant,
    hour: Time,
    mut changes: BTreeMap<String, Totals>,
) -> Result<()> {
    let keys: Vec<String> = changes.keys().cloned().collect();
    let take_rows = "DELETE FROM aggregates WHERE tenant = ? AND hour = ? AND key IN (LIST)
                     RETURNING key, totals";
    tx.rows_for_params_and_list(take_rows, &[tenant, &hour], &keys, |row| {
        if let Some(totals) = changes.get_mut(row.text("key")?) {
            totals.add(&row.json("totals")?);
        }
        Ok(())
    })?;

    let mut insert = BulkInsert::new(tx, "INSERT INTO aggregates VALUES (ROWS)");
    for (key, totals) in &changes {
        if !totals.is_zero() {
            insert.add(&[tenant, &hour, key, &to_json(totals)?])?;
        }
    }
    insert.finish()
}

fn read_row(row: &Row<'_>) -> Result<AggregateRow> {
    let (workflow, action, category) = row.json("key")?;
    let key = AggregateKey {
        hour: row.get("hour")?,
        workflow,
        action,
        category,
    };
    Ok((key, row.json("totals")?))
}

pub(crate) fn visit_rows(
    tx: &dyn Transaction,
    tenant: &Tenant,
    hours: &Range<Time>,
    mut visit: impl FnMut(AggregateRow) -> ControlFlow<()>,
) -> Result<()> {
    let sql = "SELECT hour, key, totals FROM aggregates
               WHERE tenant = ? AND hour >= ? AND hour < ? ORDER BY hour, key";
    tx.visit_rows(sql, &[tenant, &hours.start, &hours.end], &mut |row| {
        Ok(visit(read_row(row)?))
    })
}

/// How many agent runs started in the hours from `since` up to `until`.
pub(crate) fn count_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    since: Time,
    until: Time,
) -> Result<i64> {
    let sql =
        "SELECT hour, key, totals FROM aggregates WHERE tenant = ? AND hour >= ? AND hour < ?";
    let mut runs = 0;
    for (key, totals) in tx.rows(sql, &[tenant, &since, &until], read_row)? {
        if matches!(key.category, Category::Runs(_)) {
            runs += totals.count;
        }
    }
    Ok(runs)
}

pub(crate) fn first_hour(tx: &dyn Transaction, tenant: &Tenant) -> Result<Option<Time>> {
    tx.value(
        "SELECT min(hour) FROM aggregates WHERE tenant = ?",
        &[tenant],
    )
}

/// How many things of one category a workflow has ever had.
pub struct Total {
    pub workflow: Option<Text>,
    pub category: Category,
    pub count: i64,
}

pub(crate) fn totals(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<Total>> {
    tx.rows(
        "SELECT key, count FROM totals WHERE tenant = ?",
        &[tenant],
        |row| {
            let (workflow, category) = row.json("key")?;
            Ok(Total {
                workflow,
                category,
                count: row.get("count")?,
            })
        },
    )
}
