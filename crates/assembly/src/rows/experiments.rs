//! Builds the `experiments` table, which holds what `replay` and `blame` measured about the run.
//!
//! The findings arrive as a log record of the run, so they are kept and erased with the run.

use untaken_model::{Evidence, Finding, PartKind};
use untaken_privacy::Raw;
use untaken_vocabulary::payload;

use super::RunBuilder;
use super::times::to_time;

impl RunBuilder<'_, '_> {
    pub(super) fn add_experiments(&mut self) {
        let shape = self.shape;
        let log_records = shape.spans.iter().flat_map(|span| &span.sdk_events);
        for record in log_records {
            if record.event != payload::EXPERIMENT_EVENT {
                continue;
            }
            let findings = record.attributes.get(payload::OUTPUT).json(shape.arena);
            for &raw_finding in findings.items() {
                if let Some(finding) = self.read_finding(raw_finding, record.time) {
                    self.run.experiments.push(finding);
                }
            }
        }
    }

    /// Returns `None` if a required field is missing or cannot be read.
    fn read_finding(&self, finding: Raw<'_>, measured_at: u64) -> Option<Finding> {
        let part_kind = finding.get("part_kind").member_of();
        let part_name = match part_kind {
            Some(PartKind::Document) => self.summariser.document_name(finding.get("part_name")),
            _ => self.summariser.name(finding.get("part_name")),
        };
        Some(Finding {
            measured_at: to_time(measured_at),
            bad: self
                .summariser
                .line(finding.get("bad"))
                .map(|line| line.text),
            measure: finding.get("measure").member_of()?,
            subject: self.summariser.name(finding.get("subject"))?,
            span_id: finding.get("span_id").span_id(),
            value: finding.get("value").float()?,
            low: finding.get("low").float()?,
            high: finding.get("high").float()?,
            risk_before: finding.get("risk_before").float(),
            is_cause: finding.get("is_cause").boolean().unwrap_or(false),
            rollouts: finding.get("rollouts").integer()?,
            evidence: Evidence::Measured,
            part_kind,
            part_name,
            part_message: finding.get("part_message").integer(),
            part_block: finding.get("part_block").integer(),
            part_start: finding.get("part_start").integer(),
            part_end: finding.get("part_end").integer(),
            part_group: finding.get("part_group").integer(),
        })
    }
}
