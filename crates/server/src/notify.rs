//! Sends each new, reopened or withdrawn finding to the webhook.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use untaken_service::{Failure, now};
use untaken_store::{Delivery, Findings, Notice};
use untaken_webhook::{Message, Outcome, Pace, Webhook};

/// How often a pause looks whether the server is stopping.
const SHUTDOWN_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Notifier {
    webhook: Webhook,
    pace: Pace,
    shutdown: CancellationToken,
    /// A reply that the catalog has not taken yet. Nothing is sent until it has, so an outage of the
    /// catalog repeats no message.
    unrecorded: Option<Reply>,
}

struct Reply {
    notice: Notice,
    delivery: Delivery,
}

impl Notifier {
    pub(crate) fn new(webhook: Webhook, shutdown: CancellationToken) -> Self {
        Self {
            webhook,
            pace: Pace::default(),
            shutdown,
            unrecorded: None,
        }
    }

    /// Returns once nothing is due, or the server is stopping. `failures` counts the requests that
    /// were not accepted.
    pub(crate) fn send_all(
        &mut self,
        findings: &Findings,
        failures: &AtomicU64,
    ) -> Result<(), Failure> {
        self.record_reply(findings)?;
        // The lease is held through each pause, so the pace is that of the whole fleet.
        let Some(queue) = findings.claim_notices(now())? else {
            return Ok(());
        };
        while !self.shutdown.is_cancelled()
            && let Some((notice, news)) = queue.next(now())?
        {
            let outcome = self.webhook.send(&Message {
                tenant: &notice.tenant,
                news: &news,
                noticed_at: notice.noticed_at,
            });
            let resume_at = Instant::now() + self.pace.pause_after(&outcome);
            let delivery = delivery_of(&outcome);
            let finding_id = notice.finding_id.clone();
            self.unrecorded = Some(Reply { notice, delivery });
            let recorded = self.record_reply(findings);

            if let Some(problem) = describe_problem(&outcome) {
                failures.fetch_add(1, Ordering::Relaxed);
                tracing::error!("the finding {finding_id} {problem}");
            }
            self.pause_until(resume_at);
            recorded?;
        }
        Ok(())
    }

    fn record_reply(&mut self, findings: &Findings) -> Result<(), Failure> {
        if let Some(reply) = &self.unrecorded {
            findings.record_delivery(&reply.notice, reply.delivery, now())?;
            self.unrecorded = None;
        }
        Ok(())
    }

    fn pause_until(&self, resume_at: Instant) {
        while !self.shutdown.is_cancelled() && Instant::now() < resume_at {
            std::thread::sleep(SHUTDOWN_POLL_INTERVAL);
        }
    }
}

fn delivery_of(outcome: &Outcome) -> Delivery {
    match outcome {
        Outcome::Accepted => Delivery::Accepted,
        Outcome::Refused(_) => Delivery::Refused,
        Outcome::Failed { .. } => Delivery::Failed,
    }
}

fn describe_problem(outcome: &Outcome) -> Option<String> {
    match outcome {
        Outcome::Accepted => None,
        Outcome::Refused(cause) => Some(format!(
            "was refused by the webhook, and will be tried again in an hour: {cause}"
        )),
        Outcome::Failed { cause, .. } => Some(format!(
            "did not reach the webhook, and will be tried again: {cause}"
        )),
    }
}
