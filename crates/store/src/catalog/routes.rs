//! A trace's routes, which say where its records have gone. They are kept with the run that has the
//! trace's id: in the run index, or in its tombstone.

use prost::Message;
use untaken_assembly::split::{Routes, is_split_off, possible_traces};
use untaken_model::{RunId, Tenant, Time};

use super::run_index::DedupState;
use super::sql::Transaction;
use crate::error::Result;

const TABLES: [&str; 2] = ["receipts", "gone"];

/// Replaces the routes, and leaves the run as it is. A tombstone then lasts as long as the runs that
/// have just had records.
pub(crate) fn replace(
    tx: &dyn Transaction,
    tenant: &Tenant,
    trace_id: RunId,
    routes: &Routes,
    arrived_at: Time,
) -> Result<()> {
    edit(tx, tenant, trace_id, trace_id, |_trace_id, stored| {
        *stored = routes.clone();
        true
    })?;
    let sql =
        "UPDATE gone SET arrived_at = ?3 WHERE tenant = ?1 AND run_id = ?2 AND arrived_at < ?3";
    tx.execute(sql, &[tenant, &trace_id, &arrived_at])
}

/// Removes what could link an erased run to a session or a user.
pub(super) fn forget_identity(tx: &dyn Transaction, tenant: &Tenant, erased: RunId) -> Result<()> {
    let traces = if is_split_off(erased) {
        possible_traces(erased)
    } else {
        erased..=erased
    };
    edit(
        tx,
        tenant,
        *traces.start(),
        *traces.end(),
        |trace_id, routes| routes.forget_identity(trace_id, |run_id| run_id == erased),
    )
}

/// Calls `change` for each trace from `first` to `last`, and stores the routes if it returns true.
fn edit(
    tx: &dyn Transaction,
    tenant: &Tenant,
    first: RunId,
    last: RunId,
    change: impl Fn(RunId, &mut Routes) -> bool,
) -> Result<()> {
    for table in TABLES {
        let select = format!(
            "SELECT run_id, residue FROM {table} WHERE tenant = ? AND run_id BETWEEN ? AND ?"
        );
        let mut changed = Vec::new();
        tx.for_each_row(&select, &[tenant, &first, &last], |row| {
            let trace_id: RunId = row.get("run_id")?;
            let mut state = DedupState::parse(row.bytes("residue")?)?;
            let mut routes = state.routes();
            if change(trace_id, &mut routes) {
                state.set_routes(routes);
                changed.push((trace_id, state.encode_to_vec()));
            }
            Ok(())
        })?;

        let update = format!("UPDATE {table} SET residue = ? WHERE tenant = ? AND run_id = ?");
        for (trace_id, residue) in &changed {
            tx.execute(&update, &[residue, tenant, trace_id])?;
        }
    }
    Ok(())
}
