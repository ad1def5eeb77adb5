//! Writes what `replay` and `blame` have measured on the run.

use std::io;

use untaken_model::{Finding, Measure};
use untaken_wording::{describe_finding, format_time, pluralize};

use super::{LabelLayout, StoryWriter};
use crate::terminal::{BOLD, DIM};

const FINDING_LAYOUT: LabelLayout = LabelLayout {
    indent: 2,
    width: 11,
};

impl StoryWriter<'_> {
    pub(super) fn write_measurements(&mut self) -> io::Result<()> {
        // The findings of one experiment are adjacent, and have the same time.
        let findings = &self.run.experiments;
        for experiment in findings.chunk_by(|left, right| left.measured_at == right.measured_at) {
            self.write_experiment(experiment)?;
        }
        Ok(())
    }

    fn write_experiment(&mut self, findings: &[Finding]) -> io::Result<()> {
        let first = &findings[0];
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
        for finding in findings.iter().filter(|finding| is_worth_showing(finding)) {
            let (label, description) = describe_finding(finding);
            let rollouts = pluralize(finding.rollouts, "rollout");
            let line = format!("{description}, on {rollouts}");
            self.write_labelled(FINDING_LAYOUT, label, [line])?;
        }
        Ok(())
    }
}

/// False for a step that made no difference. The `experiments` table still lists it.
fn is_worth_showing(finding: &Finding) -> bool {
    let excludes_zero = finding.low > 0.0 || finding.high < 0.0;
    finding.measure != Measure::Leverage || finding.is_cause || excludes_zero
}
