//! The one write path.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use parking_lot::Mutex;
use untaken_codec::{Bundle, Loss};
use untaken_ingest::{Batch, Rejections};
use untaken_model::{RunId, Tenant, Time};
use untaken_privacy::{Keys, Packed};

use crate::advance::Prior;
use crate::archive::{Archive, BlockWriter};
use crate::catalog::{self, Chunk, Counts, pending};
use crate::error::{At, Error, Result};
use crate::{Store, Volume};

/// When to find out that a record has been stored before.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeats {
    /// When its run is read or settled, which costs nothing now.
    Later,
    /// Now, to count them and write nothing for them.
    Now,
}

/// What became of a batch's records.
#[derive(Debug, Default)]
pub struct Appended {
    pub stored: u64,
    pub repeated: u64,
    pub rejections: Rejections,
}

struct Request {
    tenant: Tenant,
    keys: Arc<Keys>,
    chunks: Vec<(Chunk, Packed)>,
    counts: Counts,
    done: SyncSender<Result<(), Arc<Error>>>,
}

/// Requests that arrive while a write is under way share the next one, and its syncs.
#[derive(Default)]
pub(crate) struct Queue {
    waiting: Mutex<Vec<Request>>,
    pub(crate) writing: Mutex<()>,
}

impl Store {
    /// When this returns `Ok`, the records will survive a crash or a loss of power, and every read sees them.
    /// After an error they may or may not have been stored; appending them again is harmless.
    pub fn append(
        &self,
        tenant: &Tenant,
        mut batch: Batch,
        repeats: Repeats,
        now: Time,
    ) -> Result<Appended> {
        let mut appended = Appended {
            rejections: std::mem::take(&mut batch.rejections),
            ..Appended::default()
        };
        let rejected_earlier = batch.rejected_earlier;
        if batch.is_empty() && appended.rejections.total() + rejected_earlier == 0 {
            return Ok(appended);
        }
        let keys = self.keyring.keys(tenant, &self.catalog)?;
        let sizes: Vec<_> = self.catalog.read(|it| {
            batch
                .run_ids()
                .map(|id| pending::so_far(it, tenant, id))
                .collect()
        })?;
        let (mut archive, mut chunks) = (Archive::new(&self.objects, &keys), Vec::new());

        for ((run_id, mut bundle, has_root), so_far) in batch.into_runs().zip(sizes) {
            let more = Volume::of(&bundle);
            let may_be_over = self
                .limits
                .check_run(
                    so_far.volume.records + more.records,
                    so_far.stored_bytes + more.bytes,
                    so_far.volume.bytes + more.bytes,
                )
                .is_err();
            // Repeats must not push a run over its limits.
            if repeats == Repeats::Now || may_be_over {
                let known = self.known(
                    &mut archive,
                    tenant,
                    run_id,
                    &mut bundle,
                    &mut appended.repeated,
                )?;
                let sent = bundle.records();
                bundle = bundle.minus(&known);
                appended.repeated += (sent - bundle.records()) as u64;
                if may_be_over {
                    self.refuse_excess(known, &mut bundle, &mut appended.rejections);
                }
            }
            if !bundle.is_empty() {
                appended.stored += bundle.records() as u64;
                chunks.push(self.pack(run_id, bundle, has_root)?);
            }
        }
        let (duplicate, rejected) = (
            appended.repeated,
            appended.rejections.total() + rejected_earlier,
        );
        let counts = Counts {
            received: appended.stored + duplicate + rejected,
            duplicate,
            rejected,
            ..Counts::default()
        };
        self.write(tenant, chunks, counts, now).map(|()| appended)
    }

    /// Keeps as many of the `new` records as the run has room for, the smallest first. The others leave losses.
    fn refuse_excess(&self, mut known: Bundle, new: &mut Bundle, rejections: &mut Rejections) {
        let before = Volume::of(&known);
        let room = self
            .limits
            .room(known.stored_bytes() as u64, before.bytes)
            .unwrap_or(0);
        known.append(new.clone());
        let all = Volume::of(&known);
        if let Err(rejection) =
            self.limits
                .check_run(all.records, known.stored_bytes() as u64, all.bytes)
        {
            let records = (self.limits.spans_per_run as u64).saturating_sub(before.records);
            rejections.add(rejection, new.refuse_beyond(records, room, rejection));
        }
    }

    /// Durably notes that these records of a run are lost.
    pub(crate) fn append_losses(
        &self,
        tenant: &Tenant,
        losses: Vec<(RunId, Loss)>,
        now: Time,
    ) -> Result<()> {
        let chunks = losses
            .into_iter()
            .map(|(run_id, loss)| self.pack(run_id, Bundle::of_loss(loss), false));
        self.write(
            tenant,
            chunks.collect::<Result<_>>()?,
            Counts::default(),
            now,
        )
    }

    fn write(
        &self,
        tenant: &Tenant,
        chunks: Vec<(Chunk, Packed)>,
        counts: Counts,
        now: Time,
    ) -> Result<()> {
        let keys = self.keyring.keys(tenant, &self.catalog)?;
        let (done, outcome) = sync_channel(1);
        self.appends.waiting.lock().push(Request {
            tenant: tenant.clone(),
            keys,
            chunks,
            counts,
            done,
        });
        self.write_waiting(now);
        let abandoned =
            || Err(std::io::Error::other("the write was abandoned")).at(&self.objects.batch(""));
        outcome
            .recv()
            .map_or_else(|_| abandoned(), |written| written.map_err(Error::Shared))
    }

    fn pack(&self, run_id: RunId, bundle: Bundle, has_root: bool) -> Result<(Chunk, Packed)> {
        let volume = Volume::of(&bundle);
        let mut may_be_interrupted = false;
        let plaintext = bundle.into_plaintext_inspecting(|new| {
            may_be_interrupted |= untaken_dialects::may_mark_interrupt(new)
        });
        let chunk = Chunk {
            run_id,
            volume,
            has_root,
            may_be_interrupted,
            ..Chunk::default()
        };
        Ok((
            chunk,
            Packed::quickly(plaintext).at(&self.objects.batch(""))?,
        ))
    }

    /// Every record of a run that is still held. The spans that have been let go of are dropped from `sent`, and counted.
    fn known(
        &self,
        archive: &mut Archive<'_>,
        tenant: &Tenant,
        run_id: RunId,
        sent: &mut Bundle,
        repeated: &mut u64,
    ) -> Result<Bundle> {
        let _pin = self.retired.pin();
        let (prior, chunks) = self.catalog.read(|it| {
            Ok((
                Prior::of(it, tenant, run_id)?,
                pending::of_run(it, tenant, run_id)?,
            ))
        })?;
        if !prior.has_payloads() {
            let before = sent.records();
            sent.drop_spans(
                &prior
                    .residue()
                    .known(self.settled_run(tenant, &prior)?.as_ref()),
                untaken_dialects::is_evaluation,
            );
            *repeated += (before - sent.records()) as u64;
        }
        Ok(archive.merged(&chunks, prior.receipt.as_ref())?.all)
    }

    fn write_waiting(&self, now: Time) {
        let _turn = self.appends.writing.lock();
        let mut requests = std::mem::take(&mut *self.appends.waiting.lock());
        if !requests.is_empty() {
            let written = self.write_batch(&mut requests, now).map_err(Arc::new);
            requests
                .iter()
                .for_each(|request| _ = request.done.send(written.clone()));
        }
    }

    fn write_batch(&self, requests: &mut [Request], now: Time) -> Result<()> {
        let (name, mut volume) = (self.objects.new_name()?, Volume::default());
        requests
            .iter()
            .flat_map(|request| &request.chunks)
            .for_each(|(chunk, _)| volume += chunk.volume);
        let sweeps = self.sweeps_by_others()?;
        let has_chunks = requests.iter().any(|request| !request.chunks.is_empty());
        if has_chunks {
            let mut object = BlockWriter::create(&self.objects, self.objects.batch(&name))?;
            for request in requests.iter_mut() {
                let key = request.keys.for_object(&name);
                for (chunk, block) in &mut request.chunks {
                    chunk.extent = object.write(&key, block, &chunk.run_id.0)?;
                }
            }
            object.finish()?;
        }
        // Counted first, so that a settle which sees the rows never takes away more than was added.
        self.backlog.add(volume);
        // If the commit fails, the object stays: it may have gone through. It is swept if not.
        let committed = self.catalog.write(|catalog| {
            sweeps
                .into_iter()
                .try_for_each(|before| crate::sweep::none_since(catalog, before))?;
            let batch_id = if has_chunks {
                pending::add_batch(catalog, &name, crate::clock::advance(catalog, now)?)?
            } else {
                0
            };
            for request in requests.iter() {
                request.chunks.iter().try_for_each(|(chunk, _)| {
                    pending::add(catalog, &request.tenant, batch_id, chunk)
                })?;
                catalog::count(catalog, &request.tenant, request.counts)?;
            }
            Ok(())
        });
        committed.inspect_err(|_| self.backlog.remove(volume))
    }
}
