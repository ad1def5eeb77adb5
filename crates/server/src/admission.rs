//! The bounded queue in front of the store. A request is charged for the bytes that it holds in memory, from the
//! first one read until its write ends. One that cannot get room in time is told to come back.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::Bytes;
use futures::StreamExt;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use untaken_ingest::{CapError, Compression, Limits};

use crate::{Failure, FailureKind, Service};

/// Exporters give up after ten seconds. These leave time to tell them to retry.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(3);
const WAIT_FOR_WRITE: Duration = Duration::from_secs(6);
/// A body that is still arriving after this long gives its room to the requests that wait for some.
const SENDERS_TURN: Duration = Duration::from_secs(2);

/// A write holds a thread, so it is charged this on top of its size. That bounds the number of small ones.
const CHARGE_FOR_WRITING: usize = 512 << 10;

pub(crate) struct Admission {
    limit: usize,
    /// In KiB, as `room` is.
    all_room: usize,
    room: Arc<Semaphore>,
    room_is_wanted: Notify,
    /// A body's size is not known until it has been decompressed, so only a few are at a time.
    decompressing: Semaphore,
}

/// A body, and the room that it holds.
pub(crate) struct Admitted {
    pub(crate) body: Bytes,
    room: OwnedSemaphorePermit,
}

fn busy(why: &str) -> Failure {
    Failure::new(FailureKind::Unavailable, format!("the server is busy: {why}"))
}

impl Admission {
    pub(crate) fn new(limits: Limits) -> Self {
        let limit = limits.body_bytes();
        // Enough for the largest body in both its forms.
        let all_room = (2 * limit + (16 << 20)) >> 10;
        Self {
            limit,
            all_room,
            room: Semaphore::new(all_room).into(),
            room_is_wanted: Notify::new(),
            decompressing: Semaphore::new(2),
        }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        (self.all_room - self.room.available_permits()) << 10
    }

    async fn charge(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Failure> {
        const ASKS: u32 = 12;
        let permits = self.room.clone().acquire_many_owned(bytes.div_ceil(1 << 10) as u32);
        let ask = async {
            for _ in 0..ASKS {
                sleep(WAIT_FOR_ROOM / ASKS).await;
                self.room_is_wanted.notify_waiters();
            }
        };
        tokio::select! {
            biased;
            Ok(room) = permits => Ok(room),
            () = ask => Err(busy("its queue is full")),
        }
    }

    /// `framing` is how many of the body's bytes do not count toward the limit.
    pub(crate) async fn read_body(&self, body: Body, framing: usize) -> Result<Admitted, Failure> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut stream = body.into_data_stream();
        let read = self.read(&mut stream, announced, self.limit + framing).await;
        if read.is_err() {
            discard(stream);
        }
        read
    }

    async fn read(&self, stream: &mut BodyDataStream, announced: usize, limit: usize) -> Result<Admitted, Failure> {
        let too_large = || Err(CapError::TooLarge(self.limit).into());
        if announced > limit {
            return too_large();
        }
        let (mut body, mut room, began) = (Vec::new(), self.charge(0).await?, Instant::now());
        let give_way = async || {
            sleep_until(began + SENDERS_TURN).await;
            self.room_is_wanted.notified().await;
        };
        while let Some(piece) = tokio::select! {
            biased;
            piece = stream.next() => piece,
            () = give_way(), if !body.is_empty() => return Err(busy("this request's body is arriving too slowly")),
        } {
            let piece = piece
                .map_err(|error| Failure::new(FailureKind::Invalid, format!("the request was cut short: {error}")))?;
            if body.len() + piece.len() > limit {
                return too_large();
            }
            room.merge(self.charge((body.len() + piece.len()).saturating_sub(room.num_permits() << 10)).await?);
            // Only a sender that has shown that it means it gets the memory that it announced.
            if piece.len() >= 4 << 10 {
                body.reserve_exact(announced.min(8 << 20).saturating_sub(body.len()));
            }
            body.extend_from_slice(&piece);
        }
        Ok(Admitted { body: body.into(), room })
    }

    pub(crate) async fn decompress(
        &self,
        mut admitted: Admitted,
        compression: Option<Compression>,
    ) -> Result<Admitted, Failure> {
        let Some(compression) = compression.filter(|_| !admitted.body.is_empty()) else { return Ok(admitted) };
        let _turn =
            timeout(WAIT_FOR_ROOM, self.decompressing.acquire()).await.map_err(|_| busy("its queue is full"))?;
        let (compressed, limit) = (admitted.body.clone(), self.limit);
        let body = tokio::task::spawn_blocking(move || compression.undo(&compressed, limit))
            .await
            .map_err(|_| busy("internal error"))??;
        admitted.room.merge(self.charge(body.len()).await?);
        Ok(Admitted { body: body.into(), ..admitted })
    }

    /// Runs `write` on a blocking thread. If that is slow, the sender is told to retry and the write goes on.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        service: &Service,
        Admitted { body, mut room }: Admitted,
        write: impl FnOnce(&Service, Bytes) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let caught_up = async {
            while service.store.is_backlogged() {
                sleep(Duration::from_millis(25)).await;
            }
        };
        room.merge(self.charge(CHARGE_FOR_WRITING).await?);
        timeout(WAIT_FOR_ROOM, caught_up).await.map_err(|_| busy("settling has fallen behind"))?;
        let service = service.clone();
        let writing = tokio::task::spawn_blocking(move || {
            let _held_until_written = room;
            write(&service, body)
        });
        match timeout(WAIT_FOR_WRITE, writing)
            .await
            .map_err(|_| busy("its disk is slow"))?
            .map_err(|_| busy("internal error"))?
        {
            Err(failure) if failure.kind == FailureKind::Unavailable => {
                tracing::error!("a write failed: {failure}");
                Err(failure)
            }
            written => written,
        }
    }
}

/// Reads on for a while, holding nothing. A sender whose connection is closed under it never sees the refusal.
pub(crate) fn discard(mut stream: BodyDataStream) {
    tokio::spawn(timeout(Duration::from_secs(5), async move { while let Some(Ok(_)) = stream.next().await {} }));
}
