//! Builds the `experiments` table, which holds what `replay` and `blame` measured about the run.
//!
//! The measurements arrive as a log record of the run, so they are kept and erased with the run.

use untaken_model::{Evidence, Measurement, PartKind};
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
            let measurements = record.attributes.get(payload::OUTPUT).json(shape.arena);
            for &raw_measurement in measurements.items() {
                if let Some(measurement) = self.read_measurement(raw_measurement, record.time) {
                    self.run.experiments.push(measurement);
                }
            }
        }
    }

    /// Returns `None` if a required field is missing or cannot be read.
    fn read_measurement(&self, measurement: Raw<'_>, measured_at: u64) -> Option<Measurement> {
        let part_kind = measurement.get("part_kind").member_of();
        let part_name = match part_kind {
            Some(PartKind::Document) => self.summariser.document_name(measurement.get("part_name")),
            _ => self.summariser.name(measurement.get("part_name")),
        };
        Some(Measurement {
            measured_at: to_time(measured_at),
            bad: self
                .summariser
                .line(measurement.get("bad"))
                .map(|line| line.text),
            measure: measurement.get("measure").member_of()?,
            subject: self.summariser.name(measurement.get("subject"))?,
            span_id: measurement.get("span_id").span_id(),
            value: measurement.get("value").float()?,
            low: measurement.get("low").float()?,
            high: measurement.get("high").float()?,
            risk_before: measurement.get("risk_before").float(),
            is_cause: measurement.get("is_cause").boolean().unwrap_or(false),
            rollouts: measurement.get("rollouts").integer()?,
            evidence: Evidence::Measured,
            part_kind,
            part_name,
            part_message: measurement.get("part_message").integer(),
            part_block: measurement.get("part_block").integer(),
            part_start: measurement.get("part_start").integer(),
            part_end: measurement.get("part_end").integer(),
            part_group: measurement.get("part_group").integer(),
        })
    }
}
