//! The table `pins`. A run has at most one pin made by a user, and one for each `[[pin]]` rule. The
//! column `rule` is empty for a user's pin.
//!
//! A checksum covers the pins that users made, since one flipped bit could lift a legal hold.

use untaken_model::{RunId, Tenant, Time};
use untaken_retention::Pin;

use super::settings;
use super::sql::{Row, Transaction, to_json};
use crate::error::{Error, Result};

const SELECT_PINS: &str =
    "SELECT run_id, payloads, hold, until, nullif(rule, '') AS rule FROM pins";

fn read_pin(row: &Row<'_>) -> Result<Pin> {
    Ok(Pin {
        run_id: row.get("run_id")?,
        payloads: row.get("payloads")?,
        hold: row.get("hold")?,
        until: row.get("until")?,
        rule: row.get("rule")?,
    })
}

/// In order of run id.
pub(crate) fn in_force(tx: &dyn Transaction, tenant: &Tenant, now: Time) -> Result<Vec<Pin>> {
    let sql = format!(
        "{SELECT_PINS} WHERE tenant = ? AND (until IS NULL OR until > ?) ORDER BY run_id, pins.rule"
    );
    tx.rows(&sql, &[tenant, &now], read_pin)
}

pub(crate) fn in_force_on_run(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
    now: Time,
) -> Result<Vec<Pin>> {
    let sql =
        format!("{SELECT_PINS} WHERE tenant = ? AND run_id = ? AND (until IS NULL OR until > ?)");
    tx.rows(&sql, &[tenant, &run_id, &now], read_pin)
}

/// Includes those that have ended and have not been deleted yet.
pub(crate) fn made_by_users(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<Pin>> {
    let mut pins = in_force(tx, tenant, Time(i64::MIN))?;
    pins.retain(Pin::is_made_by_user);
    Ok(pins)
}

pub(crate) fn save(tx: &dyn Transaction, tenant: &Tenant, pin: &Pin) -> Result<()> {
    let sql = "
        INSERT INTO pins VALUES (?, ?, ?, ?, ?, ?)
        ON CONFLICT (tenant, run_id, rule) DO UPDATE
        SET payloads = excluded.payloads, hold = excluded.hold, until = excluded.until";
    let rule = pin.rule.as_deref().unwrap_or_default();
    tx.execute(
        sql,
        &[
            tenant,
            &pin.run_id,
            &rule,
            &pin.payloads,
            &pin.hold,
            &pin.until,
        ],
    )?;
    if pin.is_made_by_user() {
        update_checksum(tx, tenant)?;
    }
    Ok(())
}

/// Returns false if no user had pinned the run.
pub(crate) fn delete_user_pin(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
) -> Result<bool> {
    let sql = "DELETE FROM pins WHERE tenant = ? AND run_id = ? AND rule = '' RETURNING run_id";
    let was_pinned = tx.exists(sql, &[tenant, &run_id])?;
    if was_pinned {
        update_checksum(tx, tenant)?;
    }
    Ok(was_pinned)
}

pub(super) fn delete_all_of_run(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
) -> Result<()> {
    tx.execute(
        "DELETE FROM pins WHERE tenant = ? AND run_id = ? AND rule <> ''",
        &[tenant, &run_id],
    )?;
    delete_user_pin(tx, tenant, run_id)?;
    Ok(())
}

pub(crate) fn delete_ended(tx: &dyn Transaction, tenant: &Tenant, now: Time) -> Result<()> {
    let sql = "DELETE FROM pins WHERE tenant = ? AND until <= ? RETURNING rule";
    let rules: Vec<String> = tx.values(sql, &[tenant, &now])?;
    if rules.iter().any(String::is_empty) {
        update_checksum(tx, tenant)?;
    }
    Ok(())
}

pub(crate) fn replace_user_pins<'a>(
    tx: &dyn Transaction,
    tenant: &Tenant,
    pins: impl Iterator<Item = &'a Pin>,
) -> Result<()> {
    tx.execute("DELETE FROM pins WHERE tenant = ? AND rule = ''", &[tenant])?;
    for pin in pins {
        save(tx, tenant, pin)?;
    }
    update_checksum(tx, tenant)
}

/// Call this before deleting anything.
pub(crate) fn verify_checksum(tx: &dyn Transaction, tenant: &Tenant) -> Result<()> {
    let Some(stored) = settings::get::<String>(tx, &checksum_setting(tenant))? else {
        return Ok(());
    };
    if stored != compute_checksum(tx, tenant)? {
        return Err(Error::damaged_catalog(
            "its pins have changed; `untaken repair` takes them from the ledger",
        ));
    }
    Ok(())
}

fn update_checksum(tx: &dyn Transaction, tenant: &Tenant) -> Result<()> {
    settings::set(
        tx,
        &checksum_setting(tenant),
        &compute_checksum(tx, tenant)?,
    )
}

fn compute_checksum(tx: &dyn Transaction, tenant: &Tenant) -> Result<String> {
    let json = to_json(&made_by_users(tx, tenant)?)?;
    Ok(blake3::hash(json.as_bytes()).to_string())
}

fn checksum_setting(tenant: &Tenant) -> String {
    format!("{tenant}/pins_checksum")
}
