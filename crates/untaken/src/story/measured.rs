//! Writes what `replay` and `blame` have measured on the run.

use std::io;

use untaken_model::{Measure, Measurement};
use untaken_wording::{describe_measurement, format_time, pluralize};

use super::{LabelLayout, StoryWriter};
use crate::terminal::{BOLD, DIM};

const MEASUREMENT_LAYOUT: LabelLayout = LabelLayout {
    indent: 2,
    width: 11,
};

impl StoryWriter<'_> {
    pub(super) fn write_measurements(&mut self) -> io::Result<()> {
        // The measurements of one experiment are adjacent, and have the same time.
        let measurements = &self.run.experiments;
        for experiment in measurements.chunk_by(|left, right| left.measured_at == right.measured_at)
        {
            self.write_experiment(experiment)?;
        }
        Ok(())
    }

    fn write_experiment(&mut self, measurements: &[Measurement]) -> io::Result<()> {
        let first = &measurements[0];
        let when = match first.measured_at {
            Some(time) => format!(" {} UTC", format_time(time)),
            None => String::new(),
        };
        let about = match (first.measure, first.bad.as_deref()) {
            (Measure::Choice, _) => "a decision, made again".into(),
            (_, bad) => format!("bad means: {}", bad.unwrap_or("not recorded")),
        };
        writeln!(self.out)?;
        self.write_line(&[
            (BOLD, "Measured by replay"),
            (DIM, &format!("{when}; {about}")),
        ])?;
        for measurement in measurements
            .iter()
            .filter(|measurement| is_worth_showing(measurement))
        {
            let (label, description) = describe_measurement(measurement);
            let rollouts = pluralize(measurement.rollouts, "rollout");
            let line = format!("{description}, on {rollouts}");
            self.write_labelled(MEASUREMENT_LAYOUT, label, [line])?;
        }
        Ok(())
    }
}

/// False for a step that made no difference. The `experiments` table still lists it.
fn is_worth_showing(measurement: &Measurement) -> bool {
    let excludes_zero = measurement.low > 0.0 || measurement.high < 0.0;
    measurement.measure != Measure::Leverage || measurement.is_cause || excludes_zero
}
