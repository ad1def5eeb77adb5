//! The aggregates in the catalog, and the limit on their names.

use std::collections::BTreeMap;

use foldhash::HashSet;
use untaken_model::{Aggregate, Tenant, Text, Time};
use untaken_retention::aggregates::{Category, Key, Share, Totals};

use crate::Store;
use crate::catalog::{Connection, Row, each, execute, from_json, select, to_json};
use crate::error::Result;

const MAX_WORKFLOWS: usize = 500;
/// Of pairs of a workflow and an action.
const MAX_ACTIONS: usize = 5000;
const OVERFLOW: Text = Text::const_new("(overflow)");

type Cells = Vec<(Key, Totals)>;
type Name = (Option<Text>, Option<Text>);

/// A name that has room keeps it, and room is never made, so a run's share is taken from where it was added.
fn capped(catalog: &Connection, tenant: &Tenant, share: Share) -> Result<(Cells, Vec<Name>)> {
    let mut known: HashSet<Name> = select(
        catalog,
        "SELECT name FROM names WHERE tenant = ?",
        [tenant.as_str()],
        |row| from_json(row, 0),
    )?
    .into_iter()
    .collect();
    let workflows = known.iter().filter(|(_, action)| action.is_none()).count();
    let (mut room, mut new) = (
        [
            MAX_WORKFLOWS.saturating_sub(workflows),
            MAX_ACTIONS.saturating_sub(known.len() - workflows),
        ],
        Vec::new(),
    );
    let mut admits = |name: Name| {
        let room = &mut room[usize::from(name.1.is_some())];
        if *room > 0 && known.insert(name.clone()) {
            *room -= 1;
            new.push(name.clone());
        }
        known.contains(&name)
    };
    let mut capped = Share::default();
    for (mut key, totals) in share.into_cells() {
        if !admits((key.workflow.clone(), None)) {
            key.workflow = Some(OVERFLOW);
        }
        if key.action.is_some() && !admits((key.workflow.clone(), key.action.clone())) {
            key.action = Some(OVERFLOW);
        }
        capped.merge([(key, totals)], 1);
    }
    Ok((capped.into_cells(), new))
}

fn read(row: &Row<'_>) -> Result<(Key, Totals)> {
    let (workflow, action, category) = from_json(row, 1)?;
    Ok((
        Key {
            hour: Time(row.get(0)?),
            workflow,
            action,
            category,
        },
        from_json(row, 2)?,
    ))
}

pub(crate) fn add(catalog: &Connection, tenant: &Tenant, share: Share) -> Result<()> {
    let (cells, names) = capped(catalog, tenant, share)?;
    for name in names {
        execute(
            catalog,
            "INSERT INTO names VALUES (?, ?)",
            [tenant.as_str(), &to_json(&name)?],
        )?;
    }
    let mut counts = BTreeMap::<_, i64>::new();
    cells.iter().for_each(|(key, totals)| {
        *counts.entry((&key.workflow, key.category)).or_default() += totals.count()
    });
    for (key, count) in counts {
        let sql = "INSERT INTO totals VALUES (?, ?, ?) ON CONFLICT (tenant, key) DO UPDATE SET count = totals.count + excluded.count";
        execute(catalog, sql, (tenant.as_str(), to_json(&key)?, count))?;
    }
    for (
        Key {
            hour,
            workflow,
            action,
            category,
        },
        mut totals,
    ) in cells
    {
        let key = (
            tenant.as_str(),
            hour.0,
            &to_json(&(workflow, action, category))?,
        );
        let sql =
            "DELETE FROM aggregates WHERE tenant = ? AND hour = ? AND key = ? RETURNING totals";
        select(catalog, sql, key, |row| from_json(row, 0))?
            .iter()
            .for_each(|earlier| totals.merge(earlier, 1));
        if totals != Totals::default() {
            execute(
                catalog,
                "INSERT INTO aggregates VALUES (?, ?, ?, ?)",
                (key.0, key.1, key.2, to_json(&totals)?),
            )?;
        }
    }
    Ok(())
}

/// How many agent runs began in the hours from `since` up to `until`.
pub(crate) fn runs_between(
    catalog: &Connection,
    tenant: &Tenant,
    since: Time,
    until: Time,
) -> Result<i64> {
    let sql =
        "SELECT hour, key, totals FROM aggregates WHERE tenant = ? AND hour >= ? AND hour < ?";
    let runs = |(key, totals): (Key, Totals)| {
        if matches!(key.category, Category::Runs(_)) {
            totals.count()
        } else {
            0
        }
    };
    Ok(
        select(catalog, sql, (tenant.as_str(), since.0, until.0), |row| {
            read(row).map(runs)
        })?
        .into_iter()
        .sum(),
    )
}

/// How many of one kind a workflow has ever had.
pub struct Total {
    pub workflow: Option<Text>,
    pub category: Category,
    pub count: i64,
}

impl Store {
    /// Of the runs that have settled.
    pub fn totals(&self, tenant: &Tenant) -> Result<Vec<Total>> {
        let total = |row: &Row<'_>| {
            let (workflow, category) = from_json(row, 0)?;
            Ok(Total {
                workflow,
                category,
                count: row.get(1)?,
            })
        };
        self.catalog.read(|it| {
            select(
                it,
                "SELECT key, count FROM totals WHERE tenant = ?",
                [tenant.as_str()],
                total,
            )
        })
    }

    /// Shows each row, with the runs that have not settled counted in, until `visit` returns false.
    pub(crate) fn each_aggregate(
        &self,
        tenant: &Tenant,
        mut visit: impl FnMut(Aggregate) -> bool,
    ) -> Result<()> {
        let _pin = self.retired.pin();
        self.catalog.read(|catalog| {
            let mut share = Share::default();
            self.each_advance(
                tenant,
                &crate::read::unsettled(catalog, tenant)?,
                |prior, it| it.count(prior, &mut share),
            )?;
            let (mut fresh, mut is_wanted) =
                (BTreeMap::from_iter(capped(catalog, tenant, share)?.0), true);
            let sql =
                "SELECT hour, key, totals FROM aggregates WHERE tenant = ? ORDER BY hour, key";
            each(catalog, sql, [tenant.as_str()], |row| {
                let (key, mut totals) = read(row)?;
                fresh
                    .remove(&key)
                    .iter()
                    .for_each(|more| totals.merge(more, 1));
                is_wanted = totals == Totals::default() || visit(totals.row(key));
                Ok(is_wanted)
            })?;
            fresh
                .into_iter()
                .all(|(key, totals)| is_wanted && visit(totals.row(key)));
            Ok(())
        })
    }
}
