//! Runs that are kept past their time.

use std::collections::BTreeMap;

use untaken_model::{RunId, Tenant, Time};
pub(crate) use untaken_retention::Pin;

use crate::Store;
use crate::advance::Prior;
use crate::catalog::{self, Connection, execute, exists, pending, select};
use crate::error::{Error, Result};
use crate::ledger::{Asked, Entry, Event, Notes};

pub(crate) trait StoredPin {
    fn event(&self) -> Event;
    fn save(&self, catalog: &Connection, tenant: &Tenant) -> Result<()>;
}

impl StoredPin for Pin {
    fn event(&self) -> Event {
        Event::Pin {
            run_id: self.run_id,
            payloads: self.payloads.then_some(true),
            hold: self.hold.then_some(true),
            until: self.until,
        }
    }

    fn save(&self, catalog: &Connection, tenant: &Tenant) -> Result<()> {
        let row = (
            tenant.as_str(),
            self.run_id.0,
            self.rule.as_deref().unwrap_or_default(),
            self.payloads,
            self.hold,
            self.until.map(|it| it.0),
        );
        let sql = "INSERT INTO pins VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, run_id, rule) DO UPDATE
                   SET payloads = excluded.payloads, hold = excluded.hold, until = excluded.until";
        execute(catalog, sql, row)?;
        if self.rule.is_none() {
            seal(catalog, tenant)
        } else {
            Ok(())
        }
    }
}

/// Those that users made, in force or not.
fn of_users(catalog: &Connection, tenant: &Tenant) -> Result<Vec<Pin>> {
    let mut all = of(catalog, tenant, None, Time(i64::MIN))?;
    all.retain(|pin| pin.rule.is_none());
    Ok(all)
}

fn checksum(catalog: &Connection, tenant: &Tenant) -> Result<String> {
    Ok(blake3::hash(catalog::to_json(&of_users(catalog, tenant)?)?.as_bytes()).to_string())
}

fn seal(catalog: &Connection, tenant: &Tenant) -> Result<()> {
    catalog::set(
        catalog,
        &format!("{tenant}/pins_checksum"),
        &checksum(catalog, tenant)?,
    )
}

/// Call it before deleting anything: one flipped bit could have lifted a legal hold.
pub(crate) fn check(catalog: &Connection, tenant: &Tenant) -> Result<()> {
    match catalog::setting::<String>(catalog, &format!("{tenant}/pins_checksum"))? {
        Some(written) if written != checksum(catalog, tenant)? => Err(Error::damaged(
            std::path::Path::new("the catalog"),
            "its pins have changed; `untaken repair` takes them from the ledger",
        )),
        _ => Ok(()),
    }
}

pub(crate) fn expire(catalog: &Connection, tenant: &Tenant, now: Time) -> Result<()> {
    let sql = "DELETE FROM pins WHERE tenant = ? AND until <= ? RETURNING rule";
    let rules: Vec<String> = select(catalog, sql, (tenant.as_str(), now.0), |row| row.get(0))?;
    if rules.iter().any(String::is_empty) {
        seal(catalog, tenant)
    } else {
        Ok(())
    }
}

/// The users' pins, as the ledger has them.
#[derive(Default)]
pub(crate) struct Noted(BTreeMap<RunId, Pin>);

impl Noted {
    pub(crate) fn add(&mut self, entry: &Entry) {
        match entry.event {
            Event::Pin {
                run_id,
                payloads,
                hold,
                until,
            } if entry.by.is_some() => {
                self.0.insert(
                    run_id,
                    Pin {
                        run_id,
                        payloads: payloads.is_some(),
                        hold: hold.is_some(),
                        until,
                        rule: None,
                    },
                );
            }
            Event::Unpin { run_id } | Event::Erasure { run_id, .. } => _ = self.0.remove(&run_id),
            _ => {}
        }
    }

    /// The runs whose pin in the catalog is another. One that ended by `ended_by` may have gone from there.
    pub(crate) fn differing(
        mut self,
        catalog: &Connection,
        tenant: &Tenant,
        ended_by: Time,
    ) -> Result<Vec<RunId>> {
        let mut differing = Vec::new();
        for pin in of_users(catalog, tenant)? {
            if self
                .0
                .remove(&pin.run_id)
                .is_none_or(|noted| noted.event() != pin.event())
            {
                differing.push(pin.run_id);
            }
        }
        differing.extend(
            self.0
                .into_values()
                .filter(|pin| pin.until.is_none_or(|until| until > ended_by))
                .map(|pin| pin.run_id),
        );
        Ok(differing)
    }

    pub(crate) fn restore(&self, catalog: &Connection, tenant: &Tenant) -> Result<()> {
        execute(
            catalog,
            "DELETE FROM pins WHERE tenant = ? AND rule = ''",
            [tenant.as_str()],
        )?;
        self.0
            .values()
            .try_for_each(|pin| pin.save(catalog, tenant))?;
        seal(catalog, tenant)
    }
}

/// Those that are in force, on one run or on all.
pub(crate) fn of(
    catalog: &Connection,
    tenant: &Tenant,
    run_id: Option<RunId>,
    now: Time,
) -> Result<Vec<Pin>> {
    let sql = "SELECT run_id, payloads, hold, until, nullif(rule, '') FROM pins
               WHERE tenant = ? AND run_id BETWEEN ? AND ? AND (until IS NULL OR until > ?) ORDER BY run_id, rule";
    let [first, last] = run_id.map_or([[0; 16], [0xff; 16]], |it| [it.0; 2]);
    select(catalog, sql, (tenant.as_str(), first, last, now.0), |row| {
        let until = row.get::<Option<i64>>(3)?.map(Time);
        Ok(Pin {
            run_id: RunId(row.get(0)?),
            payloads: row.get(1)?,
            hold: row.get(2)?,
            until,
            rule: row.get(4)?,
        })
    })
}

/// Returns whether a user had made one.
pub(crate) fn remove(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Result<bool> {
    let sql = "DELETE FROM pins WHERE tenant = ? AND run_id = ? AND rule = '' RETURNING run_id";
    let was_pinned = exists(catalog, sql, (tenant.as_str(), run_id.0))?;
    if was_pinned {
        seal(catalog, tenant)?;
    }
    Ok(was_pinned)
}

impl Store {
    pub fn pins(&self, tenant: &Tenant, now: Time) -> Result<Vec<Pin>> {
        self.catalog
            .read(|it| check(it, tenant).and_then(|()| of(it, tenant, None, now)))
    }

    /// Takes the place of the user's earlier pin of the run, unless that would shorten a hold or let payloads go. The pin
    /// that is returned keeps payloads only if there still are some.
    pub fn pin(&self, tenant: &Tenant, mut pin: Pin, asked: &Asked) -> Result<Pin> {
        let (_alone, run_id) = (self.alone()?, pin.run_id);
        let (prior, chunks, earlier) = self.catalog.read(|it| {
            check(it, tenant)?;
            Ok((
                Prior::of(it, tenant, run_id)?,
                pending::of_run(it, tenant, run_id)?,
                of(it, tenant, Some(run_id), asked.at)?,
            ))
        })?;
        let end = |pin: &Pin| pin.until.unwrap_or(Time(i64::MAX));
        let refusal = match &prior.gone {
            _ if pin.hold && end(&pin) <= asked.at => {
                Some("cannot be held until a time that has passed")
            }
            _ if earlier
                .iter()
                .any(|it| it.hold && (!pin.hold || end(&pin) < end(it))) =>
            {
                Some("is under a legal hold; lift that first, with --remove")
            }
            _ if !pin.hold
                && !pin.payloads
                && earlier.iter().any(|it| it.payloads && it.rule.is_none()) =>
            {
                Some(
                    "is pinned with its payloads; give --payloads again, or --remove that pin first",
                )
            }
            Some(_) if prior.cold.is_none() && (chunks.is_empty() || prior.is_erased()) => {
                Some("is no longer kept; `untaken show` says why")
            }
            _ => None,
        };
        refusal.map_or(Ok(()), |why| {
            Err(Error::Refused(format!("run {run_id} {why}")))
        })?;
        if pin.payloads && !pin.hold && !prior.has_payloads() {
            return Err(Error::PayloadsGone(
                run_id,
                "gone already; it can be pinned without them",
            ));
        }
        pin.payloads = (pin.payloads || pin.hold) && prior.has_payloads();
        let mut notes = Notes::at(asked.at);
        notes.add(Some(asked), pin.event());
        self.catalog
            .write(|it| pin.save(it, tenant).and_then(|()| notes.post(it, tenant)))?;
        self.try_flush_ledger(tenant);
        Ok(pin)
    }

    /// Removes the pin or the hold that a user made.
    pub fn unpin(&self, tenant: &Tenant, run_id: RunId, asked: &Asked) -> Result<()> {
        self.catalog.read(|it| check(it, tenant))?;
        let mut notes = Notes::at(asked.at);
        notes.add(Some(asked), Event::Unpin { run_id });
        let removed = self.catalog.write(|it| {
            if remove(it, tenant, run_id)? {
                notes.post(it, tenant).map(|()| true)
            } else {
                Ok(false)
            }
        })?;
        self.try_flush_ledger(tenant);
        removed.then_some(()).ok_or_else(|| {
            Error::Refused(format!("run {run_id} has no pin that `untaken pin` made"))
        })
    }
}
