//! What `replay` and `blame` measured. It arrives as a log record of the run, so it is kept and erased with the run.

use untaken_model::{Evidence, Finding, Time};
use untaken_vocabulary::payload;

use super::Builder;

impl Builder<'_, '_> {
    pub(super) fn experiments(&mut self) {
        let (shape, summariser) = (self.shape, self.summariser);
        for note in shape
            .steps
            .iter()
            .flat_map(|step| &step.notes)
            .filter(|it| it.event == payload::EXPERIMENT_EVENT)
        {
            let findings = note
                .attributes
                .get(payload::OUTPUT)
                .json(shape.arena)
                .items()
                .iter()
                .filter_map(|it| {
                    Some(Finding {
                        measured_at: note.time.try_into().ok().map(Time),
                        bad: summariser.line(it.get("bad")).map(|line| line.text),
                        measure: it.get("measure").member_of()?,
                        subject: summariser.name(it.get("subject"))?,
                        span_id: it.get("span_id").span_id(),
                        value: it.get("value").float()?,
                        low: it.get("low").float()?,
                        high: it.get("high").float()?,
                        risk_before: it.get("risk_before").float(),
                        is_cause: it.get("is_cause").boolean().unwrap_or(false),
                        rollouts: it.get("rollouts").integer()?,
                        evidence: Evidence::Measured,
                    })
                });
            self.run.experiments.extend(findings);
        }
    }
}
