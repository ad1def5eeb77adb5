//! Checks the ledger, and the cold files against it.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use untaken_ledger::{Checkpoint, Log, PublicKey};
use untaken_model::Tenant;

use crate::catalog::segments::{self, SegmentId, Tier};
use crate::catalog::{self, cold};
use crate::error::{At, Error, Result};
use crate::ledger::{self, Entry, Event};
use crate::{ALL_TIME, Store};

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Verified {
    /// Each names its place. Empty if all is as it was written.
    pub faults: Vec<String>,
    pub entries: u64,
    pub cold_files: u64,
    /// Of a bundle.
    pub runs: u64,
    /// How many checkpoints from elsewhere the log was held to.
    pub checkpoints: u64,
    pub public_key: Option<PublicKey>,
    /// The latest, to keep elsewhere.
    pub checkpoint: Option<String>,
}

impl Store {
    /// `earlier` are checkpoints that were kept elsewhere, each after its name. Unless a key is given it is the store's
    /// own, or without the store's key the one that the ledger names.
    pub fn verify(&self, tenant: &Tenant, key: Option<PublicKey>, earlier: &[(String, String)]) -> Result<Verified> {
        let (_alone, mut verified) = (self.alone()?, Verified::default());
        self.objects.forget();
        match self.check(tenant, key, earlier, &mut verified) {
            Err(Error::Ledger(altered @ untaken_ledger::Error::Altered { .. })) => {
                verified.faults.push(altered.to_string())
            }
            checked => checked?,
        }
        Ok(verified)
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
        let (written, listed) =
            self.catalog.read(|it| Ok((ledger::head(it, tenant)?, segments::cold(it, tenant, ALL_TIME.end)?)))?;
        let key = match key {
            Some(key) => key,
            None if has_key => self.signer(tenant)?.public_key().clone(),
            None if written.size == 0 && earlier.is_empty() && !self.has_ledger(tenant) => return Ok(()),
            None => Log::claimed_key(&*self.ledger_files(tenant)?)?,
        };
        verified.public_key = Some(key.clone());
        let (log, mut files, mut erased) =
            (Log::open(self.ledger_files(tenant)?, &key)?, BTreeMap::new(), HashSet::default());
        log.audit(|line| match Entry::parse(line).map(|entry| entry.event) {
            Some(Event::Cold { file, tables, runs, .. }) => _ = files.insert(file, (runs, tables)),
            Some(Event::ColdExpired { file, records, .. }) => match files.get_mut(&file) {
                Some((left, _)) if *left > records => *left -= records,
                _ => _ = files.remove(&file),
            },
            Some(Event::Erasure { run_id, .. }) => _ = erased.insert(run_id),
            _ => {}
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
                Some(earlier) => verified
                    .faults
                    .push(format!("{place}: its first {} entries are not those that {name} signed", earlier.size)),
                None => verified.faults.push(format!("{name}: it is not a checkpoint that this ledger's key signed")),
            }
        }
        drop(log);

        let unnoted = listed.iter().filter(|it| !files.contains_key(&it.id.name));
        verified.faults.extend(
            unnoted.map(|it| format!("{}: the ledger does not name it", self.objects.tables(&it.id).display())),
        );
        let (counts, destroyed) =
            self.catalog.read(|it| Ok((cold::counts(it, tenant)?, cold::without_secret(it, tenant)?)))?;
        let catalog = self.catalog.postgres().map_or(catalog::FILE.into(), |it| it.place());
        let unnoted = destroyed.iter().filter(|run_id| !erased.contains(run_id));
        verified.faults.extend(unnoted.map(|run_id| {
            format!("{}: run {run_id} has lost its secret, and the ledger notes no erasure", catalog.display())
        }));
        for (name, (records, tables)) in files {
            let (listed, id) = (counts.get(&name).copied().unwrap_or(0), SegmentId { id: 0, tier: Tier::Cold, name });
            if listed != records {
                verified.faults.push(format!(
                    "{}: the catalog lists {listed} of its records, and the ledger {records}",
                    self.objects.tables(&id).display()
                ));
            }
            for (table, noted) in tables {
                let path = self.objects.table(&id, &table);
                verified.cold_files += 1;
                match self.objects.open(&path).and_then(|it| it.checksum().at(&path)) {
                    Ok(found) if found.to_hex().as_str() == noted => {}
                    Ok(_) => {
                        verified.faults.push(format!("{}: it is not the file that the ledger names", path.display()))
                    }
                    Err(Error::Damaged { .. }) => verified.faults.push(format!("{}: it is missing", path.display())),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}
