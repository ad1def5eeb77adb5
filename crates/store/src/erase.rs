//! Erasure. It rewrites hot files and payloads, and destroys the secrets of cold records, whose files it never touches.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use untaken_model::{Overview, RunId, Tenant, Text, Time};
use untaken_retention::evidence;

use crate::catalog::{cold, gone, segments};
use crate::error::Result;
use crate::ledger::{Asked, Event, Notes, commitment};
use crate::{Store, Which, clock, objects, pins};

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Erased {
    pub runs: Vec<RunId>,
    /// Those that a legal hold keeps.
    pub held: Vec<RunId>,
    /// With the person or the conversation, this opens the ledger's commitment. It is not kept.
    pub salt: Option<String>,
    /// A long read of the catalog keeps their secrets in its file, or a bucket still has an object. Upkeep removes them.
    pub lingers: bool,
    /// Whose each of `runs` and `held` is, as far as its summary says.
    pub about: Vec<About>,
    /// The arguments, each as `tool.argument`, whose numbers cold files of version 1 hold unsealed. They stay there.
    pub numbers_kept: BTreeSet<String>,
    /// How many other runs hold the same word, and not as anyone's name or id. They stay.
    pub namesakes: u64,
    /// The tenants that were not searched.
    pub other_tenants: Vec<Tenant>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct About {
    pub run_id: RunId,
    pub started_at: Option<Time>,
    pub workflow: Option<Text>,
    pub session: Option<Text>,
    pub user_id: Option<Text>,
}

impl Store {
    /// `subject` is what the runs were found by. When this returns, no file holds their payloads or their rows, unless a
    /// read that began earlier still has it open.
    pub fn erase(
        &self,
        tenant: &Tenant,
        runs: &[RunId],
        subject: Option<&str>,
        is_dry: bool,
        asked: &Asked,
    ) -> Result<Erased> {
        if !is_dry {
            // So that their batches are gone, and their consequences are in the cold tier.
            self.settle(Which::All, asked.at)?;
        }
        let (_alone, mut erased) = (self.alone()?, Erased::default());
        let now = self
            .catalog
            .read(|it| pins::check(it, tenant).and_then(|()| clock::believed(it, asked.at)))?;
        for &run_id in runs {
            let is_held = self
                .catalog
                .read(|it| pins::of(it, tenant, Some(run_id), now))?
                .iter()
                .any(|pin| pin.hold);
            // A trace of log records alone has no summary.
            let Overview {
                started_at,
                workflow,
                session,
                user_id,
                ..
            } = self
                .run(tenant, run_id)
                .map(|run| run.overview)
                .unwrap_or_default();
            erased.about.push(About {
                run_id,
                started_at,
                workflow,
                session,
                user_id,
            });
            if !is_held {
                erased
                    .numbers_kept
                    .append(&mut self.unsealed_numbers(tenant, run_id)?);
            }
            if is_held {
                &mut erased.held
            } else {
                &mut erased.runs
            }
            .push(run_id);
        }
        if is_dry || erased.runs.is_empty() {
            return Ok(erased);
        }
        erased.salt = subject
            .map(|_| objects::random::<16>().map(hex::encode))
            .transpose()?;
        let (subject, mut notes) = (
            erased
                .salt
                .as_ref()
                .zip(subject)
                .map(|(salt, it)| commitment(salt, it)),
            Notes::at(asked.at),
        );
        erased.runs.iter().for_each(|&run_id| {
            notes.add(
                Some(asked),
                Event::Erasure {
                    run_id,
                    subject: subject.clone(),
                },
            )
        });
        self.catalog.write(|it| {
            erased
                .runs
                .iter()
                .try_for_each(|&run_id| gone::erase(it, tenant, run_id))
                .and_then(|()| notes.post(it, tenant))
        })?;
        self.purge(tenant, asked.at)?;
        self.try_flush_ledger(tenant);
        let deleted = self
            .delete_retired(Duration::ZERO)
            .inspect_err(|error| tracing::error!("{error}"));
        let is_deleted = deleted.unwrap_or(false);
        Ok(Erased {
            lingers: !(self.catalog.scrub()? && is_deleted),
            ..erased
        })
    }

    fn unsealed_numbers(&self, tenant: &Tenant, run_id: RunId) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        for record in self.catalog.read(|it| cold::versions(it, tenant, run_id))? {
            // Records that have a checksum seal every number but amounts.
            if record.receipt.place.checksum.is_none() {
                let segment = &record.receipt.segment;
                let files = self.catalog.read(|it| segments::files(it, segment))?;
                found.extend(
                    self.reader(segment, &files)
                        .run(&record.receipt)?
                        .iter()
                        .flat_map(evidence::unsealed_numbers),
                );
            }
        }
        Ok(found)
    }
}
