//! Keeps what was measured with the run that it was measured on. It goes in as a log record, by the ordinary path.

use serde_json::json;
use untaken_ingest::otlp;
use untaken_model::{Evidence, Finding, Measure, Run};
use untaken_replay::fixture::Turn;
use untaken_replay::{Record, blame, compare};
use untaken_stats::{Estimate, Z_95};
use untaken_store::Access;
use untaken_vocabulary::payload;

use super::Experiment;
use crate::error::{Error, Result};
use crate::terminal::note;

fn finding(
    measure: Measure,
    subject: &str,
    bad: &str,
    Estimate { value, low, high }: Estimate,
    rollouts: u32,
) -> Finding {
    Finding {
        measured_at: None,
        bad: Some(bad.into()),
        measure,
        subject: subject.into(),
        span_id: None,
        value,
        low,
        high,
        risk_before: None,
        is_cause: false,
        rollouts: rollouts.into(),
        evidence: Evidence::Measured,
    }
}

pub(crate) fn of_comparison(it: &compare::Comparison) -> Vec<Finding> {
    let subject: Vec<_> = it
        .interventions
        .iter()
        .map(|it| it.change.as_str())
        .collect();
    let rollouts = it.control.tally.total() + it.intervention.tally.total();
    let effect = finding(
        Measure::Effect,
        &subject.join(" and "),
        &it.bad,
        it.effect,
        rollouts,
    );
    Vec::from_iter(it.is_measured().then_some(Finding {
        risk_before: Some(it.control.risk.value),
        ..effect
    }))
}

pub(crate) fn of_blame(report: &blame::Report, record: &Record) -> Vec<Finding> {
    let leverages = report.sites.iter().filter_map(|site| {
        let estimate = Estimate {
            value: site.leverage?,
            low: site.low?,
            high: site.high?,
        };
        Some(Finding {
            span_id: record.sites[site.index].step.span_id,
            risk_before: site.risk_before,
            is_cause: report.causes.iter().any(|cause| cause.site == site.site),
            ..finding(
                Measure::Leverage,
                &site.site,
                &report.bad,
                estimate,
                site.rollouts,
            )
        })
    });
    let start = Some(report.baseline).filter(|tally| tally.total() > 0);
    let start = start.map(|it| {
        finding(
            Measure::Baseline,
            "the start",
            &report.bad,
            it.risk(Z_95),
            it.total(),
        )
    });
    let repair = report.repair.iter().map(|it| {
        finding(
            Measure::Repair,
            &it.changes.join(" and "),
            &report.bad,
            it.risk,
            it.tally.total(),
        )
    });
    start.into_iter().chain(leverages).chain(repair).collect()
}

impl Experiment {
    /// Returns the run, with them. A fixture needs no store, so it is no fault if the run is not at hand.
    pub(crate) fn keep(&self, record: &Record, findings: &[Finding]) -> Option<Run> {
        let stored = self.store(
            record.turns.last().filter(|_| !findings.is_empty())?,
            findings,
        );
        if let Err(Error::Failure(failure)) = &stored {
            note(&format!("the figures are not kept with the run: {failure}"));
        }
        stored.ok()
    }

    fn store(&self, turn: &Turn, findings: &[Finding]) -> Result<Run> {
        self.location.open(Access::Read)?.run(turn.run_id.into())?;
        let record = json!({
            "timeUnixNano": jiff::Timestamp::now().as_nanosecond().to_string(),
            "traceId": turn.run_id,
            "spanId": turn.span_id,
            "eventName": payload::EXPERIMENT_EVENT,
            "attributes": [{ "key": payload::OUTPUT, "value": { "stringValue": json!(findings).to_string() } }],
        });
        let backend = self.location.open(Access::Write)?;
        backend.import(otlp::batch_of(&record, backend.limits()).map_err(Error::undetermined)?)?;
        backend.run(turn.run_id.into())
    }
}
