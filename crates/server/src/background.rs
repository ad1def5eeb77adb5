//! The work that a server does unasked: settling, retention, watching, forwarding, the webhook, and
//! keeping up with a fleet.
//!
//! Each task has a thread of its own, so that none waits for another, and so that settling's caches
//! and its allocator's pages stay warm.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use untaken_service::{Failure, Service, now};
use untaken_store::{CATCH_UP_INTERVAL, SettleScope};

use crate::forward::Forwarder;
use crate::notify::Notifier;
use crate::{App, Destinations};

/// How often a thread looks for work that is due.
const TICK: Duration = Duration::from_millis(200);
const RETRY_DELAY: Duration = Duration::from_secs(5);
const FORWARD_INTERVAL: Duration = Duration::from_secs(1);
const WEBHOOK_INTERVAL: Duration = Duration::from_secs(1);
/// Each step of watching has a fixed cost that grows with the store. A pause of this many times the
/// last step keeps that to a small share of one core.
const WATCH_PAUSE_FACTOR: u32 = 9;
const MIN_WATCH_PAUSE: Duration = Duration::from_secs(1);
const MAX_WATCH_PAUSE: Duration = Duration::from_secs(60);
const SPELLING_INTERVAL: Duration = Duration::from_secs(30);
const SETTINGS_RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// The threads end after `shutdown` is cancelled.
pub(crate) fn start(
    app: &Arc<App>,
    destinations: Destinations,
    shutdown: &CancellationToken,
) -> io::Result<Vec<JoinHandle<()>>> {
    let mut threads = Threads {
        app,
        shutdown,
        handles: Vec::new(),
    };

    let mut upkeep = Upkeep::new();
    threads.spawn("settle", TICK, move |app| {
        upkeep.apply_retention_if_due(app);
        upkeep.settle_if_due(app);
    })?;

    let mut judging = Judging {
        schedule: Schedule::due_now(),
        shutdown: shutdown.clone(),
    };
    threads.spawn("findings", TICK, move |app| judging.judge_if_due(app))?;

    let mut watching = Watching {
        schedule: Schedule::due_now(),
        spelling: Schedule::due_now(),
        logged_warnings: Vec::new(),
        shutdown: shutdown.clone(),
    };
    threads.spawn("watch", TICK, move |app| watching.check_if_due(app))?;

    if let Some(webhook) = destinations.webhook {
        let mut notifying = Notifying {
            notifier: Notifier::new(webhook, shutdown.clone()),
            schedule: Schedule::due_now(),
        };
        threads.spawn("webhook", TICK, move |app| notifying.notify_if_due(app))?;
    }

    if let Some(forwarder) = destinations.forwarder {
        let mut forwarding = Forwarding {
            forwarder,
            schedule: Schedule::due_now(),
            shutdown: shutdown.clone(),
        };
        threads.spawn("forward", TICK, move |app| forwarding.forward_if_due(app))?;
    }

    if app.service.store().fleet().is_some() {
        // These ignore errors, because each request and each settle that meets an outage reports it.
        threads.spawn("catch-up", CATCH_UP_INTERVAL, |app| {
            _ = app.service.store().catch_up();
        })?;
        threads.spawn("settings", SETTINGS_RELOAD_INTERVAL, |app| {
            _ = app.service.store().settings.reload();
        })?;
    }
    Ok(threads.handles)
}

struct Threads<'a> {
    app: &'a Arc<App>,
    shutdown: &'a CancellationToken,
    handles: Vec<JoinHandle<()>>,
}

impl Threads<'_> {
    /// Starts a thread that repeats `task` until shutdown, and sleeps for `pause` after each time.
    fn spawn(
        &mut self,
        name: &str,
        pause: Duration,
        mut task: impl FnMut(&App) + Send + 'static,
    ) -> io::Result<()> {
        let app = self.app.clone();
        let shutdown = self.shutdown.clone();
        let repeat = move || {
            while !shutdown.is_cancelled() {
                task(&app);
                std::thread::sleep(pause);
            }
        };
        let handle = std::thread::Builder::new()
            .name(name.into())
            .spawn(repeat)?;
        self.handles.push(handle);
        Ok(())
    }
}

/// Retention and settling, which take turns on one thread.
struct Upkeep {
    settling: Schedule,
    retention: Schedule,
    /// The time between retention passes, as configured at the last tick.
    retention_interval: Duration,
    /// The warnings about unconfirmed changes that have been logged, and still apply.
    logged_warnings: Vec<String>,
}

impl Upkeep {
    fn new() -> Self {
        Self {
            settling: Schedule::due_now(),
            retention: Schedule::due_now(),
            retention_interval: Duration::ZERO,
            logged_warnings: Vec::new(),
        }
    }

    fn settle_if_due(&mut self, app: &App) {
        if !self.settling.is_due() {
            return;
        }
        if let Err(failure) = app.service.settle(SettleScope::OwnShard) {
            report_failure("settling", &failure, &app.metrics.settle_failures);
            self.settling.postpone(RETRY_DELAY);
        }
    }

    fn apply_retention_if_due(&mut self, app: &App) {
        let interval = app.service.store().settings.retention().pass_interval();
        // A shorter period that has just been confirmed does not wait for the pass that the longer
        // one had scheduled.
        let is_shortened = interval < self.retention_interval;
        self.retention_interval = interval;
        if !is_shortened && !self.retention.is_due() {
            return;
        }

        let result = self
            .warn_of_pending_changes(&app.service)
            .and_then(|()| app.service.apply_retention());
        if let Err(failure) = result {
            report_failure("upkeep", &failure, &app.metrics.upkeep_failures);
        }
        self.retention.postpone(interval);
    }

    /// Logs each change that waits for the owner's confirmation, once.
    fn warn_of_pending_changes(&mut self, service: &Service) -> Result<(), Failure> {
        let warnings = service.store().settings.pending_changes(now())?.describe();
        for warning in &warnings {
            if !self.logged_warnings.contains(warning) {
                tracing::warn!("{warning}");
            }
        }
        self.logged_warnings = warnings;
        Ok(())
    }
}

struct Watching {
    schedule: Schedule,
    spelling: Schedule,
    logged_warnings: Vec<String>,
    shutdown: CancellationToken,
}

impl Watching {
    fn check_if_due(&mut self, app: &App) {
        if self.spelling.is_due() {
            self.spelling.postpone(SPELLING_INTERVAL);
            if let Err(failure) = self.warn_of_misspelt_tools(&app.service) {
                report_failure("watching", &failure, &app.metrics.watch_failures);
            }
        }
        if !self.schedule.is_due() {
            return;
        }
        match self.check_all_due(app) {
            Ok(last_step) => {
                let pause = last_step * WATCH_PAUSE_FACTOR;
                self.schedule
                    .postpone(pause.clamp(MIN_WATCH_PAUSE, MAX_WATCH_PAUSE));
            }
            Err(failure) => {
                report_failure("watching", &failure, &app.metrics.watch_failures);
                self.schedule.postpone(RETRY_DELAY);
            }
        }
    }

    /// Logs each once. A misspelling shows only after some run has called the tool that was meant.
    fn warn_of_misspelt_tools(&mut self, service: &Service) -> Result<(), Failure> {
        let store = service.store();
        if store.settings.watch().rules().rules().is_empty() {
            return Ok(());
        }
        let mut warnings = Vec::new();
        for tenant in store.tenants()? {
            for tool in store.findings.misspelt_tools(&tenant)? {
                warnings.push(format!("tenant {tenant}: {}", tool.describe()));
            }
        }
        for warning in &warnings {
            if !self.logged_warnings.contains(warning) {
                tracing::warn!("{warning}");
            }
        }
        self.logged_warnings = warnings;
        Ok(())
    }

    /// Returns how long the last step took.
    fn check_all_due(&self, app: &App) -> Result<Duration, Failure> {
        let mut last_step = Duration::ZERO;
        while !self.shutdown.is_cancelled() {
            let started = Instant::now();
            if !app.service.check_watched_rules(SettleScope::Ready)? {
                break;
            }
            last_step = started.elapsed();
        }
        Ok(last_step)
    }
}

struct Notifying {
    notifier: Notifier,
    schedule: Schedule,
}

impl Notifying {
    fn notify_if_due(&mut self, app: &App) {
        if !self.schedule.is_due() {
            return;
        }
        let failures = &app.metrics.webhook_failures;
        if let Err(failure) = self
            .notifier
            .send_all(&app.service.store().findings, failures)
        {
            report_failure("sending findings", &failure, failures);
        }
        self.schedule.postpone(WEBHOOK_INTERVAL);
    }
}

/// The work on findings that settling leaves.
struct Judging {
    schedule: Schedule,
    shutdown: CancellationToken,
}

impl Judging {
    fn judge_if_due(&mut self, app: &App) {
        if !self.schedule.is_due() {
            return;
        }
        if let Err(failure) = app
            .service
            .update_findings(&|| self.shutdown.is_cancelled())
        {
            report_failure("judging findings", &failure, &app.metrics.upkeep_failures);
            self.schedule.postpone(RETRY_DELAY);
        }
    }
}

struct Forwarding {
    forwarder: Forwarder,
    schedule: Schedule,
    shutdown: CancellationToken,
}

impl Forwarding {
    fn forward_if_due(&mut self, app: &App) {
        if !self.schedule.is_due() {
            return;
        }
        match self.drain_queue(app) {
            Ok(()) => self.schedule.postpone(FORWARD_INTERVAL),
            Err(failure) => {
                report_failure("forwarding", &failure, &app.metrics.forward_failures);
                self.schedule.postpone(RETRY_DELAY);
            }
        }
    }

    fn drain_queue(&mut self, app: &App) -> Result<(), Failure> {
        let store = app.service.store();
        let dropped_spans = &app.metrics.forward_dropped_spans;
        loop {
            let has_sent = self.forwarder.forward_batch(store, dropped_spans)?;
            if !has_sent || self.shutdown.is_cancelled() {
                return Ok(());
            }
        }
    }
}

struct Schedule {
    due_at: Instant,
}

impl Schedule {
    fn due_now() -> Self {
        Self {
            due_at: Instant::now(),
        }
    }

    fn is_due(&self) -> bool {
        self.due_at <= Instant::now()
    }

    fn postpone(&mut self, delay: Duration) {
        self.due_at = Instant::now() + delay;
    }
}

fn report_failure(task_name: &str, failure: &Failure, failure_count: &AtomicU64) {
    tracing::error!("{task_name} failed, and will be tried again: {failure}");
    failure_count.fetch_add(1, Ordering::Relaxed);
}
