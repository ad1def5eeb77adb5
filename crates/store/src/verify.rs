//! Checks the ledger, the cold files against it, and the catalog against both and against the hot files.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashSet;
use untaken_ledger::{Checkpoint, Log, PublicKey};
use untaken_model::{RunId, Tenant, Time};
use untaken_reports::Verified;

use crate::archive::Archive;
use crate::catalog::segments::{self, Segment, SegmentId, Tier};
use crate::catalog::{self, Connection, Receipt, cold};
use crate::error::{At, Error, Result};
use crate::ledger::{self, Entry, Event};
use crate::{ALL_TIME, Store, clock, pins, segment};

/// The pins and erasures that the catalog has and the ledger has not, or the other way round.
fn unlike_the_ledger(
    catalog: &Connection,
    tenant: &Tenant,
    pins: pins::Noted,
    erased: &HashSet<RunId>,
) -> Result<Vec<String>> {
    let ended_by = clock::remembered(catalog)?.map_or(Time(i64::MIN), Time::latest_credible);
    let pins = pins
        .differing(catalog, tenant, ended_by)?
        .into_iter()
        .map(|run_id| ("pin", run_id));
    let sql = "SELECT run_id FROM erasures WHERE tenant = ?";
    let listed = HashSet::from_iter(catalog::select(catalog, sql, [tenant.as_str()], |row| {
        row.get(0).map(RunId)
    })?);
    let erasures = listed
        .symmetric_difference(erased)
        .map(|&run_id| ("erasure", run_id));
    Ok(pins
        .chain(erasures)
        .map(|(what, run_id)| {
            format!("the catalog: it and the ledger differ on the {what} of run {run_id}")
        })
        .collect())
}

impl Store {
    /// `earlier` are checkpoints that were kept elsewhere, each after its name. Unless a key is given it is the store's
    /// own, or without the store's key the one that the ledger names.
    pub fn verify(
        &self,
        tenant: &Tenant,
        key: Option<PublicKey>,
        earlier: &[(String, String)],
    ) -> Result<Verified> {
        let (_alone, mut verified) = (self.alone()?, Verified::default());
        self.objects.forget();
        match self.check(tenant, key, earlier, &mut verified) {
            Err(Error::Ledger(altered @ untaken_ledger::Error::Altered { .. })) => {
                verified.faults.push(altered.to_string())
            }
            checked => checked?,
        }
        verified.tenants.push(tenant.clone());
        if self.settings().is_damaged {
            verified
                .faults
                .push("the catalog: its retention settings have changed".into());
        }
        let damage = |checked: Result<()>| match checked {
            Err(Error::Damaged { path, reason }) => {
                Ok(Some(format!("{}: {reason}", path.display())))
            }
            checked => checked.map(|()| None),
        };
        verified.faults.extend(damage(
            self.catalog.sqlite().map_or(Ok(()), catalog::Sqlite::check),
        )?);
        verified
            .faults
            .extend(damage(self.catalog.read(|it| pins::check(it, tenant)))?);
        let (hot, cold) = self.catalog.read(|it| {
            Ok((
                segments::all(it, tenant)?,
                segments::cold(it, tenant, ALL_TIME.end)?,
            ))
        })?;
        for segment in hot.iter().chain(&cold) {
            let fault = damage(self.check_segment(tenant, segment, &mut verified))?;
            // The ledger's check has named a cold file that is missing or changed.
            let folder = self.objects.tables(&segment.id).display().to_string();
            if !verified
                .faults
                .iter()
                .any(|known| known.starts_with(&folder))
            {
                verified.faults.extend(fault);
            }
        }
        Ok(verified)
    }

    fn check_segment(
        &self,
        tenant: &Tenant,
        segment: &Segment,
        verified: &mut Verified,
    ) -> Result<()> {
        let id = &segment.id;
        let files = self.catalog.read(|it| segments::files(it, id))?;
        let reader = self.reader(id, &files);
        if id.tier == Tier::Cold {
            // A record that has expired stays in its file.
            return reader
                .check_places(&self.catalog.read(|it| cold::all_in(it, id))?)
                .map(drop);
        }
        for file in &files {
            verified.hot_files += 1;
            segment::check(&self.objects, &self.objects.table(id, &file.table), file)?;
        }
        let (receipts, superseded) = self.catalog.read(|it| {
            Ok((
                segments::receipts_in(it, id)?,
                segments::superseded_in(it, id)?,
            ))
        })?;
        let superseded: HashSet<_> = superseded.into_iter().map(|(run_id, _)| run_id).collect();
        let changed = |why: String| Err(Error::damaged(Path::new("the catalog"), why));
        if let Some(run_id) = reader
            .check_places(&receipts)?
            .into_iter()
            .find(|run_id| !superseded.contains(run_id))
        {
            return changed(format!("it has no receipt of run {run_id}"));
        }
        match receipts.iter().find(|receipt| {
            receipt.has_payloads != (receipt.place.length > 0 && segment.volume.bytes > 0)
        }) {
            Some(receipt) => changed(format!(
                "it is wrong about the payloads of run {}",
                receipt.run_id
            )),
            None if segment.volume.bytes > 0 => self.check_payloads(tenant, id, receipts),
            None => Ok(()),
        }
    }

    /// Without the key, only that the file is there.
    fn check_payloads(
        &self,
        tenant: &Tenant,
        id: &SegmentId,
        mut receipts: Vec<Receipt>,
    ) -> Result<()> {
        self.objects.parts(self.objects.payloads(id))?;
        let Some(keys) = self.keys_if_any(tenant)? else {
            return Ok(());
        };
        let mut archive = Archive::new(&self.objects, &keys);
        receipts.retain(|receipt| receipt.has_payloads);
        receipts.sort_by_key(|receipt| receipt.place.block_offset);
        receipts
            .iter()
            .try_for_each(|receipt| archive.settled(Some(receipt)).map(drop))
    }

    fn check(
        &self,
        tenant: &Tenant,
        key: Option<PublicKey>,
        earlier: &[(String, String)],
        verified: &mut Verified,
    ) -> Result<()> {
        let has_key = self.keys_if_any(tenant)?.is_some();
        if has_key {
            // If this fails, the audit says why.
            _ = self.flush_ledger(tenant);
        }
        let (written, listed) = self.catalog.read(|it| {
            Ok((
                ledger::head(it, tenant)?,
                segments::cold(it, tenant, ALL_TIME.end)?,
            ))
        })?;
        let key = match key {
            Some(key) => key,
            None if has_key => self.signer(tenant)?.public_key().clone(),
            None if written.size == 0 && earlier.is_empty() && !self.has_ledger(tenant) => {
                return Ok(());
            }
            None => Log::claimed_key(&*self.ledger_files(tenant)?)?,
        };
        verified.public_key = Some(key.clone());
        let (log, mut files, mut erased) = (
            Log::open(self.ledger_files(tenant)?, &key)?,
            BTreeMap::new(),
            HashSet::default(),
        );
        let mut noted_pins = pins::Noted::default();
        log.audit(|line| {
            match Entry::parse(line)
                .inspect(|entry| noted_pins.add(entry))
                .map(|entry| entry.event)
            {
                Some(Event::Cold {
                    file, tables, runs, ..
                }) => _ = files.insert(file, (runs, tables)),
                Some(Event::ColdExpired { file, records, .. }) => match files.get_mut(&file) {
                    Some((left, _)) if *left > records => *left -= records,
                    _ => _ = files.remove(&file),
                },
                Some(Event::Erasure { run_id, .. }) => _ = erased.insert(run_id),
                _ => {}
            }
        })?;
        (verified.entries, verified.checkpoint) = (log.head().size, log.note().map(String::from));
        let (place, size) = (log.place().display(), log.head().size);
        if !log.extends(&written)? {
            verified.faults.push(format!(
                "{place}: its {size} entries do not begin with the {} that the store wrote",
                written.size
            ));
        }
        for (name, note) in earlier {
            verified.checkpoints += 1;
            match Checkpoint::open(note, &key) {
                Some(earlier) if log.extends(&earlier)? => {}
                Some(earlier) if earlier.size > size => verified.faults.push(format!(
                    "{place}: line {} is missing; {name} had {} entries",
                    size + 1,
                    earlier.size
                )),
                Some(earlier) => verified.faults.push(format!(
                    "{place}: its first {} entries are not those that {name} signed",
                    earlier.size
                )),
                None => verified.faults.push(format!(
                    "{name}: it is not a checkpoint that this ledger's key signed"
                )),
            }
        }
        // A ledger that is ahead of a restored catalog, or behind one whose entries wait, differs for a while.
        let is_level =
            log.head() == written && !self.catalog.read(|it| ledger::has_waiting(it, tenant))?;
        drop(log);
        if is_level {
            verified.faults.extend(
                self.catalog
                    .read(|it| unlike_the_ledger(it, tenant, noted_pins, &erased))?,
            );
        }

        let unnoted = listed.iter().filter(|it| !files.contains_key(&it.id.name));
        verified.faults.extend(unnoted.map(|it| {
            format!(
                "{}: the ledger does not name it",
                self.objects.tables(&it.id).display()
            )
        }));
        let (counts, destroyed) = self
            .catalog
            .read(|it| Ok((cold::counts(it, tenant)?, cold::without_secret(it, tenant)?)))?;
        let catalog = self
            .catalog
            .postgres()
            .map_or(catalog::FILE.into(), |it| it.place());
        let unnoted = destroyed.iter().filter(|run_id| !erased.contains(run_id));
        verified.faults.extend(unnoted.map(|run_id| {
            format!(
                "{}: run {run_id} has lost its secret, and the ledger notes no erasure",
                catalog.display()
            )
        }));
        for (name, (records, tables)) in files {
            let (listed, id) = (
                counts.get(&name).copied().unwrap_or(0),
                SegmentId {
                    id: 0,
                    tier: Tier::Cold,
                    name,
                },
            );
            if listed != records {
                verified.faults.push(format!(
                    "{}: the catalog lists {listed} of its records, and the ledger {records}",
                    self.objects.tables(&id).display()
                ));
            }
            for (table, noted) in tables {
                let path = self.objects.table(&id, &table);
                verified.cold_files += 1;
                match self
                    .objects
                    .open(&path)
                    .and_then(|it| it.checksum().at(&path))
                {
                    Ok(found) if found.to_hex().as_str() == noted => {}
                    Ok(_) => verified.faults.push(format!(
                        "{}: it is not the file that the ledger names",
                        path.display()
                    )),
                    Err(Error::Damaged { .. }) => verified
                        .faults
                        .push(format!("{}: it is missing", path.display())),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}
