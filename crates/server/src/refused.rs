//! A request that is over the limit is not stored, and its sender will not try again. It is read on in the background
//! for the ids in it, so that each of its runs gets a gap.

use std::io::{self, BufReader, Cursor, Read};
use std::sync::LazyLock;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tokio::sync::Semaphore;
use tokio_util::io::{StreamReader, SyncIoBridge};
use untaken_ingest::otlp::Signal;
use untaken_ingest::{Batch, Compression, Rejection};
use untaken_store::Repeats;

use crate::Service;
use crate::admission::Unread;

const PATIENCE: Duration = Duration::from_secs(10);
/// How many times the limit on a body is read, once decompressed.
const READ_ON: u64 = 16;
/// Each holds a thread, and up to a body's worth of memory.
static TURNS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(2));

/// `framing` is how many bytes come before the message.
pub(crate) fn note(
    service: &Service,
    signal: Signal,
    compression: Option<Compression>,
    framing: u64,
    body: Unread,
) {
    let service = service.clone();
    let Unread { start, rest } = body;
    // A request waits for its turn only if it holds little.
    let turn = TURNS.try_acquire().ok();
    if turn.is_none() && start.len() > 1 << 20 {
        return crate::admission::discard(rest);
    }
    let rest = Box::pin(
        rest.map_err(io::Error::other)
            .take_until(tokio::time::sleep(PATIENCE)),
    );
    let rest = SyncIoBridge::new(StreamReader::new(rest));
    let read = move || {
        let mut sent = BufReader::new(Cursor::new(start).chain(rest));
        io::copy(&mut sent.by_ref().take(framing), &mut io::sink())?;
        let body = match compression {
            Some(compression) => compression.reader(&mut sent)?,
            None => Box::new(&mut sent),
        };
        let mut batch = Batch::new(service.limits());
        batch.refuse_body(
            Rejection::BodyTooLarge,
            signal,
            body.take(READ_ON * service.limits().body_bytes() as u64),
        );
        let noted = service.append(batch, Repeats::Later);
        // A sender that is cut off never reads the refusal.
        _ = io::copy(&mut sent, &mut io::sink());
        noted.map(drop).map_err(io::Error::other)
    };
    tokio::spawn(async move {
        let _turn = if turn.is_some() {
            turn
        } else {
            TURNS.acquire().await.ok()
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(read).await {
            tracing::error!("the runs of a refused request got no gap: {error}");
        }
    });
}
