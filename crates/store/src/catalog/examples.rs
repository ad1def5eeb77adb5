//! The table `sightings`. For each action and each route of a workflow, it names the run that
//! sampling keeps as the example. When that run goes, the next such run takes its place.

use untaken_model::{RunId, Tenant};

use super::sql::Transaction;
use crate::error::Result;

pub(crate) fn get(
    tx: &dyn Transaction,
    tenant: &Tenant,
    novelty_key: i64,
) -> Result<Option<RunId>> {
    tx.optional_value(
        "SELECT run_id FROM sightings WHERE tenant = ? AND sight = ?",
        &[tenant, &novelty_key],
    )
}

/// Does nothing if the key has an example already.
pub(crate) fn insert(
    tx: &dyn Transaction,
    tenant: &Tenant,
    novelty_key: i64,
    run_id: RunId,
) -> Result<()> {
    tx.execute(
        "INSERT INTO sightings VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        &[tenant, &novelty_key, &run_id],
    )
}

/// Does nothing if another run is the key's example.
pub(crate) fn delete(
    tx: &dyn Transaction,
    tenant: &Tenant,
    novelty_key: i64,
    run_id: RunId,
) -> Result<()> {
    tx.execute(
        "DELETE FROM sightings WHERE tenant = ? AND sight = ? AND run_id = ?",
        &[tenant, &novelty_key, &run_id],
    )
}
