//! What the store reports about retention: what the tiers hold, and what a pass did.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{Sampled, Time};

use crate::config::RetentionConfig;
use crate::plan::{RemovalReason, RunPlan};

/// What each tier holds for one tenant.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Position")]
pub struct RetentionStatus {
    #[serde(rename = "keeping")]
    pub config: RetentionConfig,
    pub payloads: TierUsage,
    pub hot: TierUsage,
    pub cold: TierUsage,
    pub pinned_runs: u64,
    /// The runs that are under a legal hold.
    pub held_runs: u64,
    pub erased_runs: u64,
    /// The earliest hour that the aggregates cover.
    pub first_aggregate: Option<Time>,
    pub ledger_entries: u64,
    pub records: RecordCounts,
}

/// What one tier holds.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Holding")]
pub struct TierUsage {
    pub runs: u64,
    pub bytes: u64,
    /// When the oldest run arrived.
    pub oldest: Option<Time>,
    /// The runs that are past their retention period and not pinned. The next pass removes them.
    pub overdue: u64,
}

/// What became of every span and log record. `received` is the sum of the other counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Counts")]
pub struct RecordCounts {
    pub received: u64,
    /// Not settled yet. Settling counts each of these as stored or as a duplicate.
    pub pending: u64,
    pub stored: u64,
    pub duplicate: u64,
    pub rejected: u64,
    pub sampled_out: u64,
    pub expired: u64,
    pub erased: u64,
    /// In a damaged batch that `untaken repair` gave up on.
    pub lost: u64,
}

impl RecordCounts {
    pub fn count_removed(&mut self, reason: RemovalReason, records: u64) {
        match reason {
            RemovalReason::SampledOut | RemovalReason::NoAgent => self.sampled_out += records,
            RemovalReason::Expired => self.expired += records,
            RemovalReason::Erased => self.erased += records,
        }
    }
}

/// What a retention pass did, or in a dry run would do. A number counts runs unless its name says
/// otherwise.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Tended")]
pub struct RetentionReport {
    /// How many runs got each sampling verdict.
    pub verdicts: BTreeMap<Sampled, u64>,
    pub thinned_spans: u64,
    pub payloads_expired: u64,
    pub hot_expired: u64,
    pub cold_expired: u64,
    pub erased: u64,
    pub pinned_by_rule: u64,
    pub moved_to_pinned: u64,
    /// An estimate.
    pub bytes_freed: u64,
    pub checkpoint_copied: bool,
}

impl RetentionReport {
    pub fn count_plan(&mut self, plan: &RunPlan) {
        if !plan.new_pins.is_empty() {
            self.pinned_by_rule += 1;
        }
        if let Some(sampling) = &plan.sampling {
            *self.verdicts.entry(sampling.verdict).or_default() += 1;
            self.thinned_spans += sampling.spans_to_thin.len() as u64;
        }
        match plan.removal {
            Some(RemovalReason::Expired) => self.hot_expired += 1,
            Some(RemovalReason::Erased) => self.erased += 1,
            // These are counted under `verdicts`.
            Some(RemovalReason::SampledOut | RemovalReason::NoAgent) | None => {}
        }
        // Payloads that go because their run is erased or sampled out have not expired.
        if plan.delete_payloads && matches!(plan.removal, None | Some(RemovalReason::Expired)) {
            self.payloads_expired += 1;
        }
        if plan.move_to_pinned_tier {
            self.moved_to_pinned += 1;
        }
    }
}

/// How many stored runs changed, or would change, to follow a new configuration.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Revised")]
pub struct RevisionReport {
    /// Runs in which an action took the effect that `[actions]` declares.
    pub declared: u64,
    /// Runs that got a cost from `[prices]`.
    pub priced: u64,
    /// Runs in which more values were masked.
    pub masked: u64,
    /// Runs that were read differently under new `[[dialect]]` tables.
    #[serde(default)]
    pub reread: u64,
}

/// The changes that wait for the store's owner to confirm them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Waiting")]
pub struct PendingChanges {
    /// Each setting that would delete stored runs sooner.
    pub deletions: Vec<String>,
    /// `[privacy]` is stricter than it was when some runs were stored.
    pub masking: bool,
    /// Some runs were stored by a release that masked and indexed less.
    pub upgrade: bool,
    /// The last time that the store trusted, if the clock has jumped far past it. Nothing expires
    /// until the owner confirms the clock.
    pub clock_jumped_from: Option<Time>,
}

impl PendingChanges {
    /// One sentence for each change, with the command that confirms it.
    pub fn describe(&self) -> Vec<String> {
        const HOW_TO_CONFIRM: &str =
            "`untaken maintain` shows what would change, and `untaken maintain --yes` does it";
        let mut lines = Vec::new();
        if !self.deletions.is_empty() {
            let deletions = self.deletions.join(", and ");
            lines.push(format!("the earlier retention and sampling stay in force, since {deletions}. {HOW_TO_CONFIRM}"));
        }
        if self.masking {
            lines.push(format!("the stricter [privacy] applies to new runs, and not yet to stored ones. {HOW_TO_CONFIRM}"));
        }
        if self.upgrade {
            lines.push(format!("an earlier release stored some runs with less masking and a smaller search index. {HOW_TO_CONFIRM}"));
        }
        if let Some(trusted) = self.clock_jumped_from {
            let trusted = jiff::Timestamp::from(trusted);
            lines.push(format!("nothing expires, since the clock has jumped ahead from {trusted:.0}. If it is right, run `untaken maintain --trust-clock`"));
        }
        lines
    }
}
