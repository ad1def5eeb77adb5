//! From what a store has of a run, and the records that have arrived since, to its next version. Reads and settling
//! both go through here, so that they agree.

use std::panic::{AssertUnwindSafe, catch_unwind};

use untaken_assembly::{Rules, revision};
use untaken_codec::Bundle;
use untaken_model::{Gap, GapKind, Mentions, Overview, Run, RunId, Tenant, Time};
use untaken_privacy::Keys;
use untaken_retention::aggregates::Share;

use crate::Store;
use crate::archive::{Archive, Merged};
use crate::catalog::cold::{self, Cold};
use crate::catalog::gone::{self, Fate, Gone, Residue};
use crate::catalog::segments::{self, Place, TableFile};
use crate::catalog::{Chunk, Connection, Receipt, exists};
use crate::error::Result;

/// What has settled of a run. With a receipt, nothing else is looked up.
#[derive(Default)]
pub(crate) struct Prior {
    pub(crate) receipt: Option<Receipt>,
    pub(crate) cold: Option<Cold>,
    pub(crate) gone: Option<Gone>,
    /// Those of the receipt's segment, or else of the cold one.
    files: Vec<TableFile>,
    /// What the cold record can be found by.
    hashes: Vec<i64>,
}

impl Prior {
    pub(crate) fn of(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Result<Self> {
        // Most runs are new, and one statement tells that.
        let sql = "SELECT 1 FROM receipts WHERE tenant = ?1 AND run_id = ?2 UNION ALL SELECT 1 FROM gone WHERE tenant = ?1 AND run_id = ?2
                   UNION ALL SELECT 1 FROM erasures WHERE tenant = ?1 AND run_id = ?2";
        if !exists(catalog, sql, (tenant.as_str(), run_id.0))? {
            return Ok(Self::default());
        }
        if let Some(receipt) = segments::receipt(catalog, tenant, run_id)? {
            return Ok(Self {
                files: segments::files(catalog, &receipt.segment)?,
                receipt: Some(receipt),
                ..Self::default()
            });
        }
        let Some(gone) = gone::find(catalog, tenant, run_id)? else {
            let erased = || {
                Gone::new(
                    &Receipt {
                        run_id,
                        ..Receipt::default()
                    },
                    None,
                    Fate::Erased,
                )
            };
            return Ok(Self {
                gone: gone::is_erased(catalog, tenant, run_id)?.then(erased),
                ..Self::default()
            });
        };
        let cold = cold::latest(catalog, tenant, run_id)?;
        let files = cold.as_ref().map_or(Ok(Vec::new()), |it| {
            segments::files(catalog, &it.receipt.segment)
        })?;
        Ok(Self {
            receipt: None,
            cold,
            gone: Some(gone),
            files,
            hashes: cold::mentions(catalog, tenant, run_id)?,
        })
    }

    pub(crate) fn is_erased(&self) -> bool {
        self.gone.as_ref().is_some_and(|it| it.fate == Fate::Erased)
    }

    /// Whether all that came before can be assembled again. So it can, if nothing did.
    pub(crate) fn has_payloads(&self) -> bool {
        self.receipt
            .as_ref()
            .map_or(self.gone.is_none(), |it| it.has_payloads)
    }

    pub(crate) fn residue(&self) -> Residue {
        self.receipt
            .as_ref()
            .map(|it| &it.residue)
            .or(self.gone.as_ref().map(|it| &it.residue))
            .cloned()
            .unwrap_or_default()
    }
}

pub(crate) struct Advance {
    /// The new version's, less its place.
    pub(crate) receipt: Receipt,
    pub(crate) before: Option<Run>,
    /// `None` for a trace of log records alone.
    pub(crate) run: Option<Run>,
    /// All of its records. `None` once the first of them have gone: the rest would have expired with them.
    pub(crate) payloads: Option<Bundle>,
    pub(crate) new_records: u64,
}

impl Advance {
    /// Replaces the run's share of the aggregates.
    pub(crate) fn count(&self, prior: &Prior, share: &mut Share) {
        let arrived_at = Time(self.receipt.arrived_at);
        let counted_at = prior
            .receipt
            .as_ref()
            .map_or(arrived_at, |earlier| Time(earlier.arrived_at));
        self.before
            .iter()
            .for_each(|run| share.add(run, counted_at, -1));
        self.run
            .iter()
            .for_each(|run| share.add(run, arrived_at, 1));
        // What was thinned has been assembled again.
        prior
            .receipt
            .iter()
            .filter(|it| it.has_payloads)
            .for_each(|it| share.merge(it.residue.thinned(), -1));
    }
}

impl Store {
    /// From the hot tier, or else the cold one, or else a stub that says what became of it.
    pub(crate) fn settled_run(&self, tenant: &Tenant, prior: &Prior) -> Result<Option<Run>> {
        match (&prior.receipt, &prior.cold) {
            (Some(receipt), _) => self.reader(&receipt.segment, &prior.files).run(receipt),
            (_, Some(cold)) => {
                let run = self
                    .reader(&cold.receipt.segment, &prior.files)
                    .run(&cold.receipt)?;
                let mentions = vec![Mentions {
                    hashes: prior.hashes.clone(),
                }];
                run.map(|run| self.unsealed(tenant, cold, Run { mentions, ..run }))
                    .transpose()
            }
            _ => Ok(prior.gone.as_ref().map(Gone::stub)),
        }
    }

    /// `None` if the chunks hold nothing new.
    pub(crate) fn advance(
        &self,
        tenant: &Tenant,
        archive: &mut Archive<'_>,
        chunks: &[Chunk],
        prior: &Prior,
    ) -> Result<Option<Advance>> {
        let (Some(first), Some(last)) = (chunks.first(), chunks.last()) else {
            return Ok(None);
        };
        let (run_id, keys, earlier) = (
            first.run_id,
            self.keyring.keys(tenant, &self.catalog)?,
            prior.receipt.as_ref(),
        );
        let Merged {
            all: mut records,
            mut new_records,
            mut has_news,
            mut has_new_spans,
        } = archive.merged(chunks, earlier)?;
        let before = has_news
            .then(|| self.settled_run(tenant, prior))
            .transpose()?
            .flatten();
        let known = (!prior.has_payloads()).then(|| prior.residue().known(before.as_ref()));
        if let Some(known) = &known {
            records.drop_spans(known, untaken_dialects::is_evaluation);
            new_records = records.records() as u64;
            has_news = !records.is_empty();
            has_new_spans = records.has_spans();
        }
        if !has_news {
            return Ok(None);
        }
        let settings = self.settings();
        let rules = &*settings.rules;
        let mut fingerprint = 0;
        let run = match (assemble(run_id, &records, rules, &keys), &before, &known) {
            (Some(late), Some(before), Some(known)) => {
                Some(untaken_assembly::graft(before.clone(), late, known))
            }
            (None, Some(before), Some(_)) => Some(untaken_assembly::annotate(
                before.clone(),
                &records,
                rules,
                &keys,
            )),
            (Some(mut run), Some(before), None)
                if earlier.is_some_and(|earlier| earlier.place.rules != settings.fingerprint) =>
            {
                // A late record must not bring the earlier ones under other rules.
                revision::keep_masks(&mut run, before);
                if let Some(cost) = before.overview.cost {
                    let repriced = assemble(run_id, &archive.settled(earlier)?, rules, &keys)
                        .and_then(|run| run.overview.cost);
                    let tokens =
                        |run: &Run| (run.overview.input_tokens, run.overview.output_tokens);
                    let added = run
                        .overview
                        .cost
                        .zip(repriced)
                        .map(|(all, repriced)| all - repriced);
                    run.overview.cost = added
                        .or((tokens(&run) == tokens(before)).then_some(0.0))
                        .map(|added| cost + added);
                }
                Some(run)
            }
            (run, ..) => {
                fingerprint = settings.fingerprint;
                run
            }
        };
        let receipt = Receipt {
            run_id,
            place: Place {
                rules: fingerprint,
                ..Place::default()
            },
            version: 1 + earlier
                .map(|it| it.version)
                .or(prior.gone.as_ref().map(|it| it.version))
                .unwrap_or(0),
            // A note does not keep a run for longer.
            arrived_at: earlier.map_or(last.arrived_at, |earlier| {
                if has_new_spans {
                    last.arrived_at.max(earlier.arrived_at)
                } else {
                    earlier.arrived_at
                }
            }),
            records: new_records + earlier.map_or(0, |it| it.records),
            quiet_since: run
                .as_ref()
                .filter(|run| run.has_finished())
                .map(|_| last.arrived_at),
            residue: if known.is_some() {
                prior.residue()
            } else {
                Residue::default()
            },
            ..Receipt::default()
        };
        Ok(Some(Advance {
            receipt,
            before,
            run,
            payloads: known.is_none().then_some(records),
            new_records,
        }))
    }
}

/// A bug that one run's content sets off must not stop every settle and every query. That run gets a row and a
/// gap, and its records are archived as usual.
pub(crate) fn assemble(run_id: RunId, records: &Bundle, rules: &Rules, keys: &Keys) -> Option<Run> {
    catch_unwind(AssertUnwindSafe(|| {
        untaken_assembly::assemble(run_id, records, rules, keys)
    }))
    .unwrap_or_else(|_| {
        tracing::error!("run {run_id} could not be assembled; this is a bug in untaken");
        let gap = Gap {
            detail: Some("internal error".into()),
            ..Gap::of(GapKind::Unreadable, records.records())
        };
        Some(Run {
            run_id,
            overview: Overview {
                is_agent: true,
                ..Overview::default()
            },
            gaps: vec![gap],
            ..Run::default()
        })
    })
}
