//! What `replay` and `blame` have measured on the run.

use std::io;

use untaken_model::{Finding, Measure};

use super::Teller;
use crate::terminal::{self, BOLD, DIM, count};

impl Teller<'_> {
    pub(super) fn measured(&mut self) -> io::Result<()> {
        for findings in self
            .run
            .experiments
            .chunk_by(|a, b| a.measured_at == b.measured_at)
        {
            let when = findings[0]
                .measured_at
                .map(|at| format!(" {} UTC", terminal::time(at)))
                .unwrap_or_default();
            let bad = findings[0].bad.as_deref().unwrap_or("not recorded");
            self.line(&[])?;
            self.line(&[
                (BOLD, "Measured by replay"),
                (DIM, &format!("{when}; bad means: {bad}")),
            ])?;
            // The table has the steps that made no difference.
            let is_news = |it: &&Finding| {
                it.measure != Measure::Leverage || it.is_cause || it.low > 0.0 || it.high < 0.0
            };
            findings.iter().filter(is_news).try_for_each(|finding| {
                let (label, words) = untaken_wording::finding(finding);
                self.labelled(
                    (2, 11),
                    label,
                    [format!(
                        "{words}, on {}",
                        count(finding.rollouts, "rollout")
                    )],
                )
            })?;
        }
        Ok(())
    }
}
