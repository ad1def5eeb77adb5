//! The governance ledger. An entry is posted to the catalog in the transaction that it tells of, and moves from there to
//! the log, so that a crash loses none and repeats none.

mod entry;
pub(crate) mod pages;

use std::path::Path;

use untaken_ledger::{Checkpoint, FILES, Files, Folder, Log, PublicKey, Signer};
use untaken_model::{LedgerRow, RunId, Tenant, Time};

pub use self::entry::{Asked, Event};
pub(crate) use self::entry::{Entry, Notes, commitment};
use self::pages::Pages;
use crate::Store;
use crate::catalog::{self, Connection, execute, exists, select};
use crate::error::{At, Error, Result};

const AT_A_TIME: usize = 20_000;

fn head_setting(tenant: &Tenant) -> String {
    format!("{tenant}/ledger")
}

fn origin_setting(tenant: &Tenant) -> String {
    format!("{tenant}/origin")
}

/// Names a new tenant's log as no other installation's is named.
pub(crate) fn name_origin(catalog: &Connection, tenant: &Tenant) -> Result<()> {
    let unique = hex::encode(crate::objects::random::<8>()?);
    catalog::set(
        catalog,
        &origin_setting(tenant),
        &format!("untaken/{tenant}/{unique}"),
    )
}

/// The log as it was when this catalog last wrote to it.
pub(crate) fn head(catalog: &Connection, tenant: &Tenant) -> Result<Checkpoint> {
    catalog::setting(catalog, &head_setting(tenant)).map(Option::unwrap_or_default)
}

fn waiting(catalog: &Connection, tenant: &Tenant) -> Result<Vec<(i64, String)>> {
    let sql = "SELECT entry_id, entry FROM outbox WHERE tenant = ? ORDER BY entry_id LIMIT ?";
    select(catalog, sql, (tenant.as_str(), AT_A_TIME), |row| {
        Ok((row.get(0)?, row.get(1)?))
    })
}

pub(crate) fn has_waiting(catalog: &Connection, tenant: &Tenant) -> Result<bool> {
    exists(
        catalog,
        "SELECT 1 FROM outbox WHERE tenant = ? LIMIT 1",
        [tenant.as_str()],
    )
}

fn must_extend(log: &Log, head: &Checkpoint) -> Result<()> {
    let short = || {
        Error::damaged(
            log.place(),
            format!(
                "it does not hold the {} entries that the store wrote to it",
                head.size
            ),
        )
    };
    log.extends(head)?.then_some(()).ok_or_else(short)
}

/// Notes that the log now ends at `head`, with the waiting entries up to `last`.
fn advance(
    catalog: &Connection,
    tenant: &Tenant,
    last: Option<i64>,
    head: &Checkpoint,
) -> Result<()> {
    execute(
        catalog,
        "DELETE FROM outbox WHERE tenant = ? AND entry_id <= ?",
        (tenant.as_str(), last),
    )?;
    catalog::set(catalog, &head_setting(tenant), head)
}

impl Store {
    pub(crate) fn ledger_files(&self, tenant: &Tenant) -> Result<Box<dyn Files>> {
        Ok(match self.catalog.postgres() {
            Some(postgres) => Box::new(Pages::open(postgres, tenant)?),
            None => Box::new(Folder::hold(&self.objects.ledger(tenant))?),
        })
    }

    /// Whether there may be one that the catalog does not know of.
    pub(crate) fn has_ledger(&self, tenant: &Tenant) -> bool {
        self.fleet.is_none()
            && FILES
                .iter()
                .any(|name| self.objects.ledger(tenant).join(name).exists())
    }

    pub(crate) fn signer(&self, tenant: &Tenant) -> Result<Signer> {
        let keys = self.keyring.keys(tenant, &self.catalog)?;
        // A tenant from version 1 keeps the origin that its checkpoints have.
        let origin = self
            .catalog
            .read(|it| catalog::setting(it, &origin_setting(tenant)))?
            .unwrap_or_else(|| format!("untaken/{tenant}"));
        Signer::new(&origin, keys.signing_seed())
            .ok_or_else(|| Error::Refused("the tenant's name cannot sign".into()))
    }

    /// Durable when it returns. A log that cannot be written now gets the entries later.
    pub fn note(
        &self,
        tenant: &Tenant,
        asked: &Asked,
        events: impl IntoIterator<Item = Event>,
    ) -> Result<()> {
        let mut notes = Notes::at(asked.at);
        events
            .into_iter()
            .for_each(|event| notes.add(Some(asked), event));
        self.catalog.write(|it| notes.post(it, tenant))?;
        self.try_flush_ledger(tenant);
        Ok(())
    }

    /// Notes each of a policy engine's decisions that has not been noted before, by its id. Returns how many.
    pub fn note_decisions(
        &self,
        tenant: &Tenant,
        asked: &Asked,
        decisions: Vec<(String, Event)>,
    ) -> Result<u64> {
        self.keyring.keys(tenant, &self.catalog)?;
        let new = self.catalog.write(|catalog| {
            let (mut notes, mut new) = (Notes::at(asked.at), 0);
            for (id, event) in decisions {
                let hash = blake3::hash(id.as_bytes());
                let sql =
                    "INSERT INTO opa_decisions VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING hash";
                if exists(catalog, sql, (tenant.as_str(), &hash.as_bytes()[..16]))? {
                    notes.add(Some(asked), event);
                    new += 1;
                }
            }
            notes.post(catalog, tenant).map(|()| new)
        })?;
        self.try_flush_ledger(tenant);
        Ok(new)
    }

    pub(crate) fn try_flush_ledger(&self, tenant: &Tenant) {
        self.flush_ledger(tenant)
            .unwrap_or_else(|error| tracing::error!("entries are waiting, because {error}"));
    }

    pub(crate) fn flush_ledger(&self, tenant: &Tenant) -> Result<()> {
        let is_waiting = self.catalog.read(|it| has_waiting(it, tenant))?;
        is_waiting
            .then(|| self.open_ledger(tenant))
            .transpose()
            .map(drop)
    }

    /// The log, with every waiting entry in it.
    pub(crate) fn open_ledger(&self, tenant: &Tenant) -> Result<Log> {
        if self.fleet.is_some() {
            self.open_shared_ledger(tenant)
        } else {
            self.open_own_ledger(tenant)
        }
    }

    /// Any node may append. Its transaction goes through only if the log still ends where the node found it, so one that
    /// was paused or overtaken writes nothing.
    fn open_shared_ledger(&self, tenant: &Tenant) -> Result<Log> {
        let (signer, mut wanted) = (self.signer(tenant)?, None);
        loop {
            let (found, waiting) = self
                .catalog
                .read(|it| Ok((head(it, tenant)?, waiting(it, tenant)?)))?;
            let log = Log::open(self.ledger_files(tenant)?, signer.public_key())?;
            must_extend(&log, &found)?;
            let (ids, entries): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
            // Entries that were posted after this call began are for their own callers to see to.
            if ids.len() < AT_A_TIME {
                wanted = wanted.or(ids.last().copied());
            }
            if ids
                .first()
                .is_none_or(|&first| wanted.is_some_and(|wanted| first > wanted))
            {
                return Ok(log);
            }
            let growth = log.grow(&entries, &signer)?;
            self.catalog.write(|it| match head(it, tenant)? {
                now if now != found => Ok(()),
                _ if log.head() != found => Err(Error::damaged(
                    log.place(),
                    "it holds entries that the store did not write",
                )),
                _ => {
                    growth
                        .changes
                        .iter()
                        .try_for_each(|(file, change)| pages::write(it, tenant, file, change))?;
                    advance(it, tenant, ids.last().copied(), &growth.head)
                }
            })?;
        }
    }

    /// Where the log is ahead of a catalog that was restored from a backup, its erasures, pins and revocations are taken
    /// over.
    fn open_own_ledger(&self, tenant: &Tenant) -> Result<Log> {
        let signer = self.signer(tenant)?;
        let mut log = Log::open(self.ledger_files(tenant)?, signer.public_key())?;
        loop {
            let (head, waiting) = self
                .catalog
                .read(|it| Ok((head(it, tenant)?, waiting(it, tenant)?)))?;
            if head == log.head() && waiting.is_empty() {
                return Ok(log);
            }
            must_extend(&log, &head)?;
            let (last, entries): (_, Vec<_>) = (
                waiting.last().map(|(id, _)| *id),
                waiting.into_iter().map(|(_, entry)| entry).collect(),
            );
            let (mut written, mut foreign) = (0, Vec::new());
            for line in log.entries_after(&head)? {
                let line = line?;
                match entries.get(written).is_some_and(|it| it.as_bytes() == line) {
                    true => written += 1,
                    false => foreign.extend(Entry::parse(&line).filter(|it| {
                        !matches!(
                            it.event,
                            Event::Policy { .. } | Event::Approval { .. } | Event::Opa { .. }
                        )
                    })),
                }
            }
            if written < entries.len() {
                log.append(&entries[written..], &signer)?;
            }
            self.catalog.write(|it| {
                foreign
                    .iter()
                    .try_for_each(|entry| entry.redo(it, tenant))?;
                advance(it, tenant, last, &log.head())
            })?;
            if !foreign.is_empty() {
                self.reload_tokens()?;
            }
        }
    }

    /// How many erasures the log has that the catalog has not taken over.
    pub(crate) fn erasures_due(&self, tenant: &Tenant) -> Result<u64> {
        let log = Log::open(
            self.ledger_files(tenant)?,
            self.signer(tenant)?.public_key(),
        )?;
        let is_erasure = |line: Vec<u8>| {
            Entry::parse(&line).is_some_and(|it| matches!(it.event, Event::Erasure { .. }))
        };
        log.entries_after(&self.catalog.read(|it| head(it, tenant))?)?
            .map(|line| Ok(u64::from(is_erasure(line?))))
            .sum()
    }

    /// Shows each entry after its run, until `visit` returns false.
    pub(crate) fn each_entry(
        &self,
        tenant: &Tenant,
        mut visit: impl FnMut(Option<RunId>, LedgerRow) -> bool,
    ) -> Result<()> {
        if !self.has_ledger(tenant) && self.catalog.read(|it| head(it, tenant))?.size == 0 {
            return Ok(());
        }
        let log = self.written_ledger(tenant, None)?;
        let (entries, size, mut line) = (
            log.entries_after(&Checkpoint::default())?,
            log.head().size,
            0,
        );
        let folder = log.place().to_owned();
        drop(log);
        for entry in entries {
            line += 1;
            let (run_id, row) = entry::row(&entry?, line as i64);
            if !visit(run_id, row) {
                return Ok(());
            }
        }
        if line == size {
            Ok(())
        } else {
            Err(Error::damaged(
                &folder,
                format!("it has {line} of its {size} entries"),
            ))
        }
    }

    /// The log as it stands, which must hold all that the store wrote to it. It must name `key`, if one is given.
    pub(crate) fn written_ledger(&self, tenant: &Tenant, key: Option<&PublicKey>) -> Result<Log> {
        let (head, files) = (
            self.catalog.read(|it| head(it, tenant))?,
            self.ledger_files(tenant)?,
        );
        let named = match key {
            Some(key) if head.size == 0 => key.clone(),
            _ => Log::claimed_key(&*files)?,
        };
        if key.is_some_and(|key| key.to_string() != named.to_string()) {
            return Err(Error::damaged(
                files.place(),
                "its public key is not the store's",
            ));
        }
        let log = Log::open(files, &named)?;
        must_extend(&log, &head).map(|()| log)
    }

    /// Copies the checkpoint to a file of its own, if it is new and the last copy was made by `due`.
    pub(crate) fn copy_checkpoint(
        &self,
        tenant: &Tenant,
        folder: &Path,
        due: Time,
        now: Time,
    ) -> Result<bool> {
        let setting = format!("{tenant}/checkpoint_copied_at");
        if self
            .catalog
            .read(|it| catalog::setting(it, &setting))?
            .is_some_and(|last: i64| last > due.0)
        {
            return Ok(false);
        }
        let log = self.open_ledger(tenant)?;
        let path = folder.join(format!("{tenant}-{:012}.checkpoint", log.head().size));
        let Some(note) = log.note().filter(|_| !path.exists()) else {
            return Ok(false);
        };
        std::fs::create_dir_all(folder).at(folder)?;
        crate::objects::files::save(path, note.as_bytes())?;
        self.catalog
            .write(|it| catalog::set(it, &setting, &now.0))
            .map(|()| true)
    }
}
