//! Backpressure for ingest: bounds the memory and the threads that requests hold.
//!
//! A request is charged for the bytes that it holds, from the first one read until its write ends.
//! One that cannot get its share in time is told to retry. Reading, decompressing and writing each
//! have their own budget, so that a request at a later stage never waits behind requests that are
//! themselves waiting for it to finish.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::Bytes;
use futures::StreamExt;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use untaken_ingest::{CappedReadError, Compression, Limits};
use untaken_service::{Failure, FailureKind, Service};

/// Exporters give up after ten seconds. These two timeouts leave time to tell them to retry.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(3);
const WRITE_TIMEOUT: Duration = Duration::from_secs(6);

/// A body that is still arriving after this long is refused as soon as another request waits for memory.
const SLOW_BODY_GRACE: Duration = Duration::from_secs(2);
/// How often a request that waits for memory tells the slow bodies so.
const MEMORY_WANTED_INTERVAL: Duration = Duration::from_millis(250);
const BACKLOG_POLL_INTERVAL: Duration = Duration::from_millis(25);
/// How long a refused body is read on, so that its sender gets to see the refusal.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Once this much of a body has arrived, its whole expected size is reserved. Otherwise many
/// half-read bodies could use up the budget, and none could finish.
const RESERVE_AFTER_BYTES: usize = 4 * KIB;
/// The expected size of a body that does not announce one.
const DEFAULT_EXPECTED_BYTES: usize = MIB;
const MAX_EXPECTED_BYTES: usize = 8 * MIB;

/// A memory budget has room for the largest body, and for this much besides.
const BUDGET_HEADROOM_BYTES: usize = 16 * MIB;
const BUDGET_KIB_PER_WRITER: usize = 512;
const MAX_WRITERS: usize = 256;
/// A body's size is not known until it has been decompressed, so only a few are decompressed at a time.
const MAX_DECOMPRESSIONS: usize = 2;

pub(crate) struct Admission {
    max_body_bytes: usize,
    /// The size of each of the two memory budgets.
    budget_kib: usize,
    /// For bodies as they were sent. A permit is one KiB.
    read_budget: Arc<Semaphore>,
    /// Notified while a request waits for `read_budget`.
    memory_wanted: Notify,
    /// For bodies once they are decompressed. A permit is one KiB.
    decompressed_budget: Arc<Semaphore>,
    decompression_slots: Semaphore,
    /// Each write holds a thread.
    writer_slots: Arc<Semaphore>,
}

/// A body in memory, and the share of a budget that pays for it.
pub(crate) struct AdmittedBody {
    pub(crate) bytes: Bytes,
    reservation: OwnedSemaphorePermit,
}

/// A body that will not be stored. No budget pays for it.
pub(crate) struct RefusedBody {
    pub(crate) already_read: Vec<u8>,
    pub(crate) unread: BodyDataStream,
}

enum ReadError {
    TooLarge { already_read: Vec<u8> },
    Other(Failure),
}

impl From<Failure> for ReadError {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

impl Admission {
    pub(crate) fn new(limits: Limits) -> Self {
        let max_body_bytes = limits.body_bytes();
        let budget_kib = (max_body_bytes + BUDGET_HEADROOM_BYTES) / KIB;
        let writer_count = (budget_kib / BUDGET_KIB_PER_WRITER).min(MAX_WRITERS);
        Self {
            max_body_bytes,
            budget_kib,
            read_budget: Arc::new(Semaphore::new(budget_kib)),
            memory_wanted: Notify::new(),
            decompressed_budget: Arc::new(Semaphore::new(budget_kib)),
            decompression_slots: Semaphore::new(MAX_DECOMPRESSIONS),
            writer_slots: Arc::new(Semaphore::new(writer_count)),
        }
    }

    pub(crate) fn reserved_bytes(&self) -> usize {
        let free_kib =
            self.read_budget.available_permits() + self.decompressed_budget.available_permits();
        (2 * self.budget_kib - free_kib) * KIB
    }

    /// Reads a whole body into memory. `framing_bytes` of it do not count toward the size limit.
    ///
    /// A body that is over the limit is handed to `on_too_large`. After any other failure, the rest
    /// of it is discarded.
    pub(crate) async fn read_body(
        &self,
        body: Body,
        framing_bytes: usize,
        on_too_large: impl FnOnce(RefusedBody),
    ) -> Result<AdmittedBody, Failure> {
        let announced_bytes = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let max_bytes = self.max_body_bytes + framing_bytes;
        let mut stream = body.into_data_stream();

        match self
            .read_stream(&mut stream, announced_bytes, max_bytes)
            .await
        {
            Ok(admitted) => Ok(admitted),
            Err(ReadError::TooLarge { already_read }) => {
                on_too_large(RefusedBody {
                    already_read,
                    unread: stream,
                });
                Err(CappedReadError::TooLarge(self.max_body_bytes).into())
            }
            Err(ReadError::Other(failure)) => {
                discard(stream);
                Err(failure)
            }
        }
    }

    /// `announced_bytes` is 0 if the sender gave no size.
    async fn read_stream(
        &self,
        stream: &mut BodyDataStream,
        announced_bytes: usize,
        max_bytes: usize,
    ) -> Result<AdmittedBody, ReadError> {
        if announced_bytes > max_bytes {
            return Err(ReadError::TooLarge {
                already_read: Vec::new(),
            });
        }
        let expected_bytes = match announced_bytes {
            0 => DEFAULT_EXPECTED_BYTES,
            _ => announced_bytes.min(MAX_EXPECTED_BYTES),
        };

        let mut body = Vec::new();
        let mut reservation = self.reserve(0).await?;
        let mut grace_ends_at = Instant::now() + SLOW_BODY_GRACE;
        while let Some(chunk) = self
            .next_chunk(stream, !body.is_empty(), grace_ends_at)
            .await?
        {
            let new_length = body.len() + chunk.len();
            if new_length > max_bytes {
                body.extend_from_slice(&chunk);
                return Err(ReadError::TooLarge { already_read: body });
            }

            let reserves_ahead = new_length >= RESERVE_AFTER_BYTES;
            let needed_bytes = if reserves_ahead {
                new_length.max(expected_bytes)
            } else {
                new_length
            };
            let missing_bytes = needed_bytes.saturating_sub(reservation.num_permits() * KIB);
            reservation.merge(self.reserve(missing_bytes).await?);

            if reserves_ahead && body.len() < RESERVE_AFTER_BYTES {
                // The wait for the large reservation is not the sender's fault.
                grace_ends_at = Instant::now() + SLOW_BODY_GRACE;
                body.reserve_exact(announced_bytes.min(needed_bytes).saturating_sub(body.len()));
            }
            body.extend_from_slice(&chunk);
        }

        let unused_kib = reservation.num_permits() - body.len().div_ceil(KIB);
        drop(reservation.split(unused_kib));
        Ok(AdmittedBody {
            bytes: body.into(),
            reservation,
        })
    }

    /// Returns `None` at the end of the body. Fails if a body that holds memory is past its grace
    /// period and another request wants that memory.
    async fn next_chunk(
        &self,
        stream: &mut BodyDataStream,
        holds_memory: bool,
        grace_ends_at: Instant,
    ) -> Result<Option<Bytes>, Failure> {
        let must_give_way = async {
            sleep_until(grace_ends_at).await;
            self.memory_wanted.notified().await;
        };
        tokio::select! {
            biased;
            chunk = stream.next() => chunk.transpose().map_err(cut_short),
            () = must_give_way, if holds_memory => Err(busy("this request's body is arriving too slowly")),
        }
    }

    /// Takes a share of the read budget. While it waits, it asks slow bodies to give theirs up.
    async fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Failure> {
        let keep_asking = async {
            loop {
                sleep(MEMORY_WANTED_INTERVAL).await;
                self.memory_wanted.notify_waiters();
            }
        };
        tokio::select! {
            biased;
            reservation = acquire(&self.read_budget, bytes.div_ceil(KIB)) => reservation,
            never = keep_asking => never,
        }
    }

    /// Moves the body from the read budget to the budget for decompressed bodies.
    pub(crate) async fn decompress(
        &self,
        body: AdmittedBody,
        compression: Option<Compression>,
    ) -> Result<AdmittedBody, Failure> {
        let Some(compression) = compression else {
            return Ok(body);
        };
        if body.bytes.is_empty() {
            return Ok(body);
        }

        // The slot is held until a budget pays for the result.
        let _slot = timeout(QUEUE_TIMEOUT, self.decompression_slots.acquire())
            .await
            .map_err(|_| queue_full())?;
        let compressed = body.bytes.clone();
        let max_bytes = self.max_body_bytes;
        let task =
            tokio::task::spawn_blocking(move || compression.decompress(&compressed, max_bytes));
        let decompressed = task.await.map_err(|_| task_failed())??;

        let reservation =
            acquire(&self.decompressed_budget, decompressed.len().div_ceil(KIB)).await?;
        Ok(AdmittedBody {
            bytes: decompressed.into(),
            reservation,
        })
    }

    /// Runs `write` on a blocking thread, once settling has caught up. If the write is slow, the
    /// sender is told to retry and the write goes on.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        service: &Service,
        body: AdmittedBody,
        write: impl FnOnce(&Service, Bytes) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let writer_slot = acquire(&self.writer_slots, 1).await?;
        timeout(QUEUE_TIMEOUT, wait_for_settling(service))
            .await
            .map_err(|_| busy("settling has fallen behind"))?;

        let service = service.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _held_until_written = (body.reservation, writer_slot);
            write(&service, body.bytes)
        });
        let result = timeout(WRITE_TIMEOUT, task)
            .await
            .map_err(|_| busy("its storage is slow"))?
            .map_err(|_| task_failed())?;

        if let Err(failure) = &result
            && failure.kind == FailureKind::Unavailable
        {
            tracing::error!("a write failed: {failure}");
        }
        result
    }
}

impl RefusedBody {
    pub(crate) fn discard(self) {
        discard(self.unread);
    }
}

/// Reads the rest of a body in the background for a while, and keeps none of it. A sender whose
/// connection is closed while it is still sending never sees the refusal.
pub(crate) fn discard(mut stream: BodyDataStream) {
    tokio::spawn(timeout(DISCARD_TIMEOUT, async move {
        while let Some(Ok(_)) = stream.next().await {}
    }));
}

async fn wait_for_settling(service: &Service) {
    while service.store().engine.is_backlogged() {
        sleep(BACKLOG_POLL_INTERVAL).await;
    }
}

async fn acquire(
    semaphore: &Arc<Semaphore>,
    permits: usize,
) -> Result<OwnedSemaphorePermit, Failure> {
    let acquiring = semaphore.clone().acquire_many_owned(permits as u32);
    match timeout(QUEUE_TIMEOUT, acquiring).await {
        Ok(Ok(permit)) => Ok(permit),
        Ok(Err(_)) | Err(_) => Err(queue_full()),
    }
}

fn cut_short(error: axum::Error) -> Failure {
    Failure::invalid(format!("the request was cut short: {error}"))
}

fn queue_full() -> Failure {
    busy("its queue is full")
}

fn task_failed() -> Failure {
    busy("internal error")
}

fn busy(reason: &str) -> Failure {
    Failure::unavailable(format!("the server is busy: {reason}"))
}
