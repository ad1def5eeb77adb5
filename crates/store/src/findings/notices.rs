//! Hands out the openings and withdrawals of findings that are still to be sent to the webhook.
//!
//! A notice joins the queue in the transaction that opens its finding, whether or not a webhook is
//! configured. It leaves once the receiver has accepted it, or if its finding is not open by its turn.
//! A withdrawal is queued only for a finding whose opening has been sent.

use std::time::Duration;

use untaken_findings::{Finding, FindingNews, FindingState};
use untaken_model::{Tenant, Time};

use super::Findings;
use crate::catalog::findings::{self, NoticeReason};
use crate::catalog::notices::{self, Notice, NoticeCounts};
use crate::catalog::{Job, Lease};
use crate::error::{Error, Result};

/// How long a notice that was refused waits for its next attempt, in nanoseconds.
const WAIT_AFTER_REFUSAL: i64 = 3600 * 1_000_000_000;

/// What came of an attempt to send a notice.
#[derive(Clone, Copy)]
pub enum Delivery {
    Accepted,
    /// The receiver objects to this notice, so it is set aside for a while.
    Refused,
    Failed,
}

/// The right to send notices, which only one node has at a time.
pub struct NoticeQueue<'a> {
    findings: &'a Findings,
    _lease: Lease,
}

impl Findings {
    pub fn notice_counts(&self, tenant: &Tenant) -> Result<NoticeCounts> {
        self.storage.catalog.read(|tx| notices::counts(tx, tenant))
    }

    /// Returns `None` if no notice is due, or if another node is sending them.
    pub fn claim_notices(&self, now: Time) -> Result<Option<NoticeQueue<'_>>> {
        // Claiming the job is a write, so look first.
        if self.next_notice(now)?.is_none() {
            return Ok(None);
        }
        let catalog = self.storage.catalog.clone();
        let lease = catalog.try_claim(Job::Webhook, Duration::ZERO)?;
        Ok(lease.map(|lease| NoticeQueue {
            findings: self,
            _lease: lease,
        }))
    }

    /// This needs no lease, so that a reply can still be recorded after the lease has been lost.
    pub fn record_delivery(&self, notice: &Notice, delivery: Delivery, now: Time) -> Result<()> {
        self.storage.catalog.write(|tx| {
            let refused_at = match delivery {
                Delivery::Accepted => return notices::delete_accepted(tx, notice),
                Delivery::Refused => Some(now),
                Delivery::Failed => None,
            };
            if notice.reason != NoticeReason::Withdrawn && notices::is_queued(tx, notice)? {
                findings::set_is_announced(tx, &notice.tenant, &notice.finding_id, false)?;
            }
            notices::count_attempt(tx, notice, refused_at)
        })
    }

    fn next_notice(&self, now: Time) -> Result<Option<Notice>> {
        let refused_by = Time(now.0 - WAIT_AFTER_REFUSAL);
        self.storage
            .catalog
            .read(|tx| notices::next(tx, refused_by))
    }
}

impl NoticeQueue<'_> {
    /// The next notice, and its finding as it is now. It stays in the queue until
    /// [`Findings::record_delivery`] is told that it was accepted.
    pub fn next(&self, now: Time) -> Result<Option<(Notice, FindingNews)>> {
        let catalog = &self.findings.storage.catalog;
        while let Some(notice) = self.findings.next_notice(now)? {
            let news = match notice.reason {
                NoticeReason::New => self.announce(&notice, now)?.map(FindingNews::Opened),
                NoticeReason::Reopened => self.announce(&notice, now)?.map(FindingNews::Reopened),
                NoticeReason::Withdrawn => catalog
                    .read(|tx| notices::withdrawn_finding(tx, &notice))?
                    .map(FindingNews::Withdrawn),
            };
            if let Some(news) = news {
                return Ok(Some((notice, news)));
            }
            catalog.write(|tx| notices::delete(tx, &notice))?;
        }
        Ok(None)
    }

    /// Returns `None` if the finding is not open. It counts as announced before it is sent, so that
    /// it is withdrawn even if it clears while the message is on its way.
    fn announce(&self, notice: &Notice, now: Time) -> Result<Option<Finding>> {
        let finding = match self.findings.get(&notice.tenant, &notice.finding_id, now) {
            Ok(finding) if finding.state == FindingState::Open => finding,
            Ok(_) | Err(Error::NoSuchFinding) => return Ok(None),
            Err(error) => return Err(error),
        };
        self.findings.storage.catalog.write(|tx| {
            if !notices::is_queued(tx, notice)? {
                return Ok(None);
            }
            findings::set_is_announced(tx, &notice.tenant, &notice.finding_id, true)?;
            Ok(Some(finding))
        })
    }
}
