//! Group commit: all the appends that arrive while one batch is being written go into the next
//! batch together. They share one object, one catalog transaction, and the syncs of both.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use parking_lot::Mutex;
use untaken_model::{RunId, Tenant, Time};
use untaken_privacy::{CompressedBlock, Keys};
use untaken_retention::RecordCounts;

use super::backlog::Backlog;
use crate::catalog::pending::{self, ChunkSummary, UnlistedChunk};
use crate::catalog::{Transaction, Volume, clock, tenants};
use crate::error::{Error, Result, WithPath};
use crate::format::BlockWriter;
use crate::objects::{self, ByteRange};
use crate::random;
use crate::storage::Storage;

/// One run's records, ready to be written to a batch.
pub(super) struct NewChunk {
    pub(super) run_id: RunId,
    pub(super) summary: ChunkSummary,
    pub(super) block: CompressedBlock,
}

/// What one append adds to the store.
pub(super) struct Write {
    pub(super) tenant: Tenant,
    pub(super) keys: Arc<Keys>,
    pub(super) chunks: Vec<NewChunk>,
    pub(super) counts: RecordCounts,
}

#[derive(Default)]
struct Queue {
    writes: Vec<Write>,
    /// One for each write.
    replies: Vec<SyncSender<Result<(), Arc<Error>>>>,
}

/// A chunk that has been written to the batch object.
struct WrittenChunk<'a> {
    tenant: &'a Tenant,
    chunk: &'a NewChunk,
    range: ByteRange,
}

pub(super) struct GroupCommit {
    storage: Arc<Storage>,
    backlog: Arc<Backlog>,
    queue: Mutex<Queue>,
    /// Held by the thread that is writing a batch.
    writer: Mutex<()>,
}

impl GroupCommit {
    pub(super) fn new(storage: Arc<Storage>, backlog: Arc<Backlog>) -> Self {
        Self {
            storage,
            backlog,
            queue: Mutex::default(),
            writer: Mutex::default(),
        }
    }

    /// Returns once the write is durable, or has failed.
    pub(super) fn commit(&self, write: Write, now: Time) -> Result<()> {
        let _span = tracing::info_span!("append.commit").entered();
        let (reply, outcome) = sync_channel(1);
        let mut queue = self.queue.lock();
        queue.writes.push(write);
        queue.replies.push(reply);
        drop(queue);

        // Either this call takes our write from the queue, or another thread's call already has.
        self.write_queued(now);
        let Ok(result) = outcome.recv() else {
            // The thread that took our write has panicked.
            let folder = self.storage.objects.folder(objects::BATCHES);
            return Err(io::Error::other("the write was abandoned")).with_path(&folder);
        };
        result.map_err(Error::WriteFailed)
    }

    fn write_queued(&self, now: Time) {
        let _writer = self.writer.lock();
        let queue = std::mem::take(&mut *self.queue.lock());
        if queue.writes.is_empty() {
            return;
        }
        let result = self.write_batch(&queue.writes, now).map_err(Arc::new);
        for reply in queue.replies {
            _ = reply.send(result.clone());
        }
    }

    fn write_batch(&self, writes: &[Write], now: Time) -> Result<()> {
        let name = random::object_name()?;
        let fence = self.storage.collector.begin_batch()?;
        let chunks = self.write_object(&name, writes)?;

        // This is added before the commit, or a settle could subtract it before it had been added.
        let volume: Volume = chunks
            .iter()
            .map(|written| written.chunk.summary.volume)
            .sum();
        self.backlog.add(volume);
        self.keep_in_memory(&name, &chunks);
        let result = self.storage.catalog.write(|tx| {
            fence.check(tx)?;
            list_batch(tx, &name, &chunks, now)?;
            for write in writes {
                tenants::add_counts(tx, &write.tenant, write.counts)?;
            }
            Ok(())
        });
        // A commit that reports failure may still have taken effect, so the object is not deleted
        // here. If the catalog does not list it, a sweep deletes it.
        if result.is_err() {
            self.backlog.subtract(volume);
            self.storage.recent_batches.forget(&name);
        }
        result
    }

    /// In a fleet most records settle on another node, and nothing would take them from this one.
    fn keep_in_memory(&self, name: &str, chunks: &[WrittenChunk<'_>]) {
        if self.storage.objects.backend.tables_bucket().is_some() {
            return;
        }
        let blocks = chunks
            .iter()
            .map(|written| (written.range.offset, written.chunk.block.clone()));
        self.storage.recent_batches.keep(name, blocks.collect());
    }

    /// Writes no object if there are no chunks, as when every record was rejected.
    fn write_object<'a>(&self, name: &str, writes: &'a [Write]) -> Result<Vec<WrittenChunk<'a>>> {
        let mut written = Vec::new();
        if writes.iter().all(|write| write.chunks.is_empty()) {
            return Ok(written);
        }
        let _span = tracing::info_span!("append.write").entered();
        let objects = &self.storage.objects;
        let mut object = BlockWriter::create(objects, objects.batch_path(name))?;
        for write in writes {
            let key = write.keys.for_object(name);
            for chunk in &write.chunks {
                let range = object.write(&key, &chunk.block, &chunk.run_id.0)?;
                written.push(WrittenChunk {
                    tenant: &write.tenant,
                    chunk,
                    range,
                });
            }
        }
        object.finish()?;
        Ok(written)
    }
}

fn list_batch(
    tx: &dyn Transaction,
    name: &str,
    chunks: &[WrittenChunk<'_>],
    now: Time,
) -> Result<()> {
    if chunks.is_empty() {
        return Ok(());
    }
    let arrived_at = clock::advance(tx, now)?;
    let batch_number = pending::insert_batch(tx, name, arrived_at)?;
    let unlisted = chunks.iter().map(|written| UnlistedChunk {
        tenant: written.tenant,
        run_id: written.chunk.run_id,
        block: written.range,
        summary: written.chunk.summary,
    });
    pending::insert_chunks(tx, batch_number, &Vec::from_iter(unlisted))
}
