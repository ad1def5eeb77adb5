//! What a server does unasked. Each task has a thread of its own, so that none waits for another, and so that settling's
//! caches and its allocator's pages stay warm.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use untaken_store::{CATCH_UP, Which};

use crate::{App, Failure, Forwarder};

const TICK: Duration = Duration::from_millis(200);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

/// When a task is next due.
struct Due(Instant);

impl Due {
    /// `work` returns how long to wait before the next time.
    fn run(
        &mut self,
        name: &str,
        failures: &AtomicU64,
        retry: Duration,
        work: impl FnOnce() -> Result<Duration, Failure>,
    ) {
        if self.0 <= Instant::now() {
            let pause = work().unwrap_or_else(|error| {
                tracing::error!("{name} failed, and will be tried again: {error}");
                failures.fetch_add(1, Ordering::Relaxed);
                retry
            });
            self.0 = Instant::now() + pause;
        }
    }
}

pub(crate) fn start(
    app: &Arc<App>,
    forward: Option<Forwarder>,
    stopping: &CancellationToken,
) -> io::Result<Vec<JoinHandle<()>>> {
    let repeat = |name: &str, pause: Duration, mut task: Box<dyn FnMut(&App) + Send>| {
        let (app, stopping) = (app.clone(), stopping.clone());
        std::thread::Builder::new()
            .name(name.into())
            .spawn(move || {
                while !stopping.is_cancelled() {
                    task(&app);
                    std::thread::sleep(pause);
                }
            })
    };
    let [mut upkeep, mut settling, mut forwarding] = [(); 3].map(|()| Due(Instant::now()));
    let mut said = Vec::new();
    let mut last_pause = Duration::ZERO;
    let settle = move |App {
                           service, metrics, ..
                       }: &App| {
        let pause = service.store.keeping().pause();
        // A shorter period that has just been confirmed does not wait for the pass that the longer one had set.
        if pause < std::mem::replace(&mut last_pause, pause) {
            upkeep = Due(Instant::now());
        }
        upkeep.run("upkeep", &metrics.upkeep_failures, pause, || {
            let waiting = service.store.waiting(crate::service::now())?.lines();
            waiting
                .iter()
                .filter(|line| !said.contains(*line))
                .for_each(|line| tracing::warn!("{line}"));
            said = waiting;
            service.tend().map(|()| pause)
        });
        let ripe = || service.settle(Which::Ripe).map(|()| Duration::ZERO);
        settling.run("settling", &metrics.settle_failures, AFTER_FAILURE, ripe);
    };
    let mut threads = vec![repeat("settle", TICK, Box::new(settle))?];
    if let Some(mut forward) = forward {
        let stopping = stopping.clone();
        let send = move |App {
                             service, metrics, ..
                         }: &App| {
            forwarding.run(
                "forwarding",
                &metrics.forward_failures,
                AFTER_FAILURE,
                || {
                    while forward.some(&service.store, &metrics.forward_drops)?
                        && !stopping.is_cancelled()
                    {}
                    Ok(Duration::from_secs(1))
                },
            );
        };
        threads.push(repeat("forward", TICK, Box::new(send))?);
    }
    if app.service.store.fleet().is_some() {
        // An outage is reported by each request and each settle that meets it.
        threads.push(repeat(
            "catch-up",
            CATCH_UP,
            Box::new(|app| _ = app.service.store.catch_up()),
        )?);
        threads.push(repeat(
            "settings",
            Duration::from_secs(1),
            Box::new(|app| _ = app.service.store.reload_settings()),
        )?);
    }
    Ok(threads)
}
