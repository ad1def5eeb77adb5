//! The bounded queue in front of the store. A request is charged for the bytes that it holds in memory, from the
//! first one read until its write ends. One that cannot get room in time is told to come back. Each stage has room of
//! its own, so that a request which is further on never waits behind those that wait for it.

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

/// A body this far along is charged for its expected size at once. Otherwise a crowd would fill the room with halves.
const IN_EARNEST: usize = 4 << 10;
const USUAL_BODY: usize = 1 << 20;
const MOST_IN_ADVANCE: usize = 8 << 20;

pub(crate) struct Admission {
    limit: usize,
    /// In KiB, as `room` is.
    all_room: usize,
    room: Arc<Semaphore>,
    room_is_wanted: Notify,
    decompressed_room: Arc<Semaphore>,
    /// Each write holds a thread.
    writers: Arc<Semaphore>,
    /// A body's size is not known until it has been decompressed, so only a few are at a time.
    decompressing: Semaphore,
}

/// A body, and the room that it holds.
pub(crate) struct Admitted {
    pub(crate) body: Bytes,
    room: OwnedSemaphorePermit,
}

/// A body that has been refused: what was read of it, and the rest.
pub(crate) struct Unread {
    pub(crate) start: Vec<u8>,
    pub(crate) rest: BodyDataStream,
}

impl Unread {
    pub(crate) fn discard(self) {
        discard(self.rest);
    }
}

fn busy(why: &str) -> Failure {
    Failure::new(
        FailureKind::Unavailable,
        format!("the server is busy: {why}"),
    )
}

async fn take(room: &Arc<Semaphore>, permits: usize) -> Result<OwnedSemaphorePermit, Failure> {
    let taken = timeout(
        WAIT_FOR_ROOM,
        room.clone().acquire_many_owned(permits as u32),
    )
    .await;
    taken
        .ok()
        .and_then(Result::ok)
        .ok_or_else(|| busy("its queue is full"))
}

impl Admission {
    pub(crate) fn new(limits: Limits) -> Self {
        let limit = limits.body_bytes();
        let all_room = (limit + (16 << 20)) >> 10;
        Self {
            limit,
            all_room,
            room: Semaphore::new(all_room).into(),
            room_is_wanted: Notify::new(),
            decompressed_room: Semaphore::new(all_room).into(),
            writers: Semaphore::new((all_room >> 9).min(256)).into(),
            decompressing: Semaphore::new(2),
        }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        (2 * self.all_room
            - self.room.available_permits()
            - self.decompressed_room.available_permits())
            << 10
    }

    async fn charge(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Failure> {
        let ask = async {
            loop {
                sleep(Duration::from_millis(250)).await;
                self.room_is_wanted.notify_waiters();
            }
        };
        tokio::select! {
            biased;
            room = take(&self.room, bytes.div_ceil(1 << 10)) => room,
            never = ask => never,
        }
    }

    /// `framing` is how many of the body's bytes do not count toward the limit. `too_large` is given a body that is over it.
    pub(crate) async fn read_body(
        &self,
        body: Body,
        framing: usize,
        too_large: impl FnOnce(Unread),
    ) -> Result<Admitted, Failure> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut unread = Unread {
            start: Vec::new(),
            rest: body.into_data_stream(),
        };
        let read = self
            .read(&mut unread, announced, self.limit + framing)
            .await;
        match &read {
            Err(failure) if failure.kind == FailureKind::TooLarge => too_large(unread),
            Err(_) => discard(unread.rest),
            Ok(_) => {}
        }
        read
    }

    async fn read(
        &self,
        Unread {
            start,
            rest: stream,
        }: &mut Unread,
        announced: usize,
        limit: usize,
    ) -> Result<Admitted, Failure> {
        let too_large = || Err(CapError::TooLarge(self.limit).into());
        if announced > limit {
            return too_large();
        }
        let (mut body, mut room, mut began) = (Vec::new(), self.charge(0).await?, Instant::now());
        let expected = if announced == 0 {
            USUAL_BODY
        } else {
            announced.min(MOST_IN_ADVANCE)
        };
        let give_way = async |began| {
            sleep_until(began + SENDERS_TURN).await;
            self.room_is_wanted.notified().await;
        };
        while let Some(piece) = tokio::select! {
            biased;
            piece = stream.next() => piece,
            () = give_way(began), if !body.is_empty() => return Err(busy("this request's body is arriving too slowly")),
        } {
            let piece = piece.map_err(|error| {
                Failure::new(
                    FailureKind::Invalid,
                    format!("the request was cut short: {error}"),
                )
            })?;
            let (length, is_new) = (body.len() + piece.len(), body.len() < IN_EARNEST);
            if length > limit {
                body.extend_from_slice(&piece);
                *start = body;
                return too_large();
            }
            let needed = if length < IN_EARNEST {
                length
            } else {
                length.max(expected)
            };
            room.merge(
                self.charge(needed.saturating_sub(room.num_permits() << 10))
                    .await?,
            );
            if is_new && length >= IN_EARNEST {
                began = Instant::now();
                body.reserve_exact(announced.min(needed).saturating_sub(body.len()));
            }
            body.extend_from_slice(&piece);
        }
        drop(room.split(room.num_permits() - body.len().div_ceil(1 << 10)));
        Ok(Admitted {
            body: body.into(),
            room,
        })
    }

    pub(crate) async fn decompress(
        &self,
        admitted: Admitted,
        compression: Option<Compression>,
    ) -> Result<Admitted, Failure> {
        let Some(compression) = compression.filter(|_| !admitted.body.is_empty()) else {
            return Ok(admitted);
        };
        let _turn = timeout(WAIT_FOR_ROOM, self.decompressing.acquire())
            .await
            .map_err(|_| busy("its queue is full"))?;
        let (compressed, limit) = (admitted.body.clone(), self.limit);
        let body = tokio::task::spawn_blocking(move || compression.undo(&compressed, limit))
            .await
            .map_err(|_| busy("internal error"))??;
        Ok(Admitted {
            room: take(&self.decompressed_room, body.len().div_ceil(1 << 10)).await?,
            body: body.into(),
        })
    }

    /// Runs `write` on a blocking thread. If that is slow, the sender is told to retry and the write goes on.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        service: &Service,
        Admitted { body, room }: Admitted,
        write: impl FnOnce(&Service, Bytes) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let caught_up = async {
            while service.store.is_backlogged() {
                sleep(Duration::from_millis(25)).await;
            }
        };
        let writer = take(&self.writers, 1).await?;
        timeout(WAIT_FOR_ROOM, caught_up)
            .await
            .map_err(|_| busy("settling has fallen behind"))?;
        let service = service.clone();
        let writing = tokio::task::spawn_blocking(move || {
            let _held_until_written = (room, writer);
            write(&service, body)
        });
        match timeout(WAIT_FOR_WRITE, writing)
            .await
            .map_err(|_| busy("its storage is slow"))?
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
    tokio::spawn(timeout(Duration::from_secs(5), async move {
        while let Some(Ok(_)) = stream.next().await {}
    }));
}
