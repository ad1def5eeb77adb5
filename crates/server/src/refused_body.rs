//! Gives a gap to each run in an OTLP request that was refused unread.
//!
//! Such a request is not stored, and its sender will not try again. Its body is read on in the
//! background, and searched for trace ids.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tokio::sync::Semaphore;
use tokio_util::io::{StreamReader, SyncIoBridge};
use untaken_ingest::otlp::Signal;
use untaken_ingest::{Batch, Compression, Rejection};
use untaken_service::Service;
use untaken_store::DuplicateCheck;

use crate::admission::RefusedBody;

/// How long the rest of the body may take to arrive.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How much is searched, once decompressed, as a multiple of the limit on a body.
const SEARCH_LIMIT_FACTOR: u64 = 16;
/// A body that holds more memory than this is discarded if it would have to wait for a slot.
const MAX_WAITING_BYTES: usize = 1 << 20;

/// Each search holds a thread, and up to a body's worth of memory.
static SEARCH_SLOTS: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Copy)]
pub(crate) struct BodyFormat {
    pub(crate) signal: Signal,
    pub(crate) compression: Option<Compression>,
    /// How many bytes come before the message.
    pub(crate) framing_bytes: usize,
}

/// Returns at once, and does its work in the background.
pub(crate) fn record_gaps(service: &Service, format: BodyFormat, body: RefusedBody) {
    let free_slot = SEARCH_SLOTS.try_acquire().ok();
    if free_slot.is_none() && body.already_read.len() > MAX_WAITING_BYTES {
        body.discard();
        return;
    }

    let service = service.clone();
    let reader = blocking_reader(body);
    tokio::spawn(async move {
        let _slot = match free_slot {
            Some(slot) => Some(slot),
            None => SEARCH_SLOTS.acquire().await.ok(),
        };
        let search = move || append_losses(&service, format, BufReader::new(reader));
        if let Ok(Err(error)) = tokio::task::spawn_blocking(search).await {
            tracing::error!(
                "the runs of a refused request could not be marked as incomplete: {error}"
            );
        }
    });
}

/// The whole body, for a blocking thread to read. It ends [`READ_TIMEOUT`] after this call at the latest.
fn blocking_reader(body: RefusedBody) -> impl Read {
    let unread = body
        .unread
        .map_err(io::Error::other)
        .take_until(tokio::time::sleep(READ_TIMEOUT));
    let unread = SyncIoBridge::new(StreamReader::new(Box::pin(unread)));
    Cursor::new(body.already_read).chain(unread)
}

fn append_losses(service: &Service, format: BodyFormat, mut body: impl BufRead) -> io::Result<()> {
    let mut framing = body.by_ref().take(format.framing_bytes as u64);
    io::copy(&mut framing, &mut io::sink())?;

    let message = match format.compression {
        Some(compression) => compression.streaming_decoder(&mut body)?,
        None => Box::new(&mut body),
    };
    let limits = service.limits();
    let searched = message.take(SEARCH_LIMIT_FACTOR * limits.body_bytes() as u64);
    let mut batch = Batch::new(limits);
    batch.add_losses_for_body(Rejection::BodyTooLarge, format.signal, searched);
    let appended = service.append(batch, DuplicateCheck::Later);

    // A sender that is cut off never sees the refusal.
    _ = io::copy(&mut body, &mut io::sink());
    appended.map_err(io::Error::other)?;
    Ok(())
}
