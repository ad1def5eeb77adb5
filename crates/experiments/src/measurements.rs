//! Turns what an experiment measured into the measurements that are stored with its run.
//!
//! The measurements go in as a log record, by the same path as any other telemetry.

use serde_json::{Value, json};
use untaken_assembly::fixture::FixtureTurn;
use untaken_model::{Evidence, Measure, Measurement, Time};
use untaken_replay::Recording;
use untaken_replay::blame::context::{ContextReport, Contrast, PartMeasurement};
use untaken_replay::blame::{BlameReport, SiteMeasurement};
use untaken_replay::compare::{Comparison, ExperimentCost, ReplayReport};
use untaken_replay::envelope::Envelope;
use untaken_stats::{Estimate, Z_95};
use untaken_vocabulary::payload;
use untaken_wording::join;

pub fn of_replay(report: &ReplayReport) -> Vec<Measurement> {
    let mut measurements = Vec::new();
    if can_be_trusted(&report.cost) {
        measurements.extend(report.comparison.iter().flat_map(of_comparison));
        measurements.extend(report.envelopes.iter().flat_map(of_envelope));
    }
    measurements
}

/// If state leaked between rollouts, no figure can be trusted enough to be kept.
fn can_be_trusted(cost: &ExperimentCost) -> bool {
    cost.leak.is_none()
}

/// The effect of the interventions, if it could be measured.
fn of_comparison(comparison: &Comparison) -> Vec<Measurement> {
    if !comparison.is_measured() {
        return Vec::new();
    }
    let interventions = comparison.interventions.iter();
    let changes = join(interventions.map(|summary| &summary.change), " and ");
    let rollouts = comparison.control.tally.total() + comparison.intervention.tally.total();
    let mut measurement = new_measurement(
        Measure::Effect,
        &changes,
        &comparison.bad,
        comparison.effect,
        rollouts,
    );
    measurement.risk_before = Some(comparison.control.risk.value);
    vec![measurement]
}

/// The share of each choice. An envelope that was measured under other changes is not the run's.
fn of_envelope(envelope: &Envelope) -> Vec<Measurement> {
    let mut measurements = Vec::new();
    if !envelope.unchanged || envelope.decided() == 0 {
        return measurements;
    }
    for choice in &envelope.choices {
        let share = Estimate {
            value: choice.share,
            low: choice.low,
            high: choice.high,
        };
        measurements.push(Measurement {
            bad: None,
            span_id: envelope.span_id,
            ..new_measurement(
                Measure::Choice,
                &choice.choice,
                "",
                share,
                envelope.decided(),
            )
        });
    }
    measurements
}

/// The risk from the start, the leverage of each site that was measured, and the repair.
pub fn of_blame(report: &BlameReport, recording: &Recording) -> Vec<Measurement> {
    let mut measurements = Vec::new();
    if !can_be_trusted(&report.cost) {
        return measurements;
    }
    if report.baseline.total() > 0 {
        measurements.push(new_measurement(
            Measure::Baseline,
            "the start",
            &report.bad,
            report.baseline.risk(Z_95),
            report.baseline.total(),
        ));
    }
    for site in &report.sites {
        let Some(leverage) = leverage_of(site) else {
            continue;
        };
        let mut measurement = new_measurement(
            Measure::Leverage,
            &site.site,
            &report.bad,
            leverage,
            site.rollouts,
        );
        measurement.span_id = recording.sites[site.index].step.span_id;
        measurement.risk_before = site.risk_before;
        measurement.is_cause = report.causes.iter().any(|cause| cause.site == site.site);
        measurements.push(measurement);
    }
    if let Some(repair) = &report.repair {
        measurements.push(new_measurement(
            Measure::Repair,
            &repair.changes.join(" and "),
            &report.bad,
            repair.risk,
            repair.tally.total(),
        ));
    }
    if let Some(context) = &report.context_search {
        measurements.extend(of_context(context, &report.bad, recording));
    }
    // A figure for which no rollout was decided has no value to store.
    measurements.retain(|measurement| !measurement.value.is_nan());
    measurements
}

/// The parts that tipped the choice or were needed, or else the model's habit.
fn of_context(context: &ContextReport, bad: &str, recording: &Recording) -> Vec<Measurement> {
    let mut measurements = Vec::new();
    for (number, group) in (1..).zip(&context.causes) {
        for part in group {
            measurements.push(Measurement {
                is_cause: true,
                part_group: (group.len() > 1).then_some(number),
                ..of_part(Measure::Context, part, bad, recording)
            });
        }
    }
    for part in &context.needed {
        measurements.push(of_part(Measure::Needed, part, bad, recording));
    }
    if let Some(habit) = &context.habit
        && let Some(index) = context.index
    {
        let site = &recording.sites[index];
        let risk = habit.without.risk(Z_95);
        measurements.push(Measurement {
            span_id: site.step.span_id,
            ..new_measurement(Measure::Habit, &site.key, bad, risk, habit.without.total())
        });
    }
    measurements
}

/// The measurement points to the part, and has none of its text, not even the name of a field.
fn of_part(
    measure: Measure,
    part: &PartMeasurement,
    bad: &str,
    recording: &Recording,
) -> Measurement {
    let site = &recording.sites[part.site_index];
    let Contrast {
        with,
        without,
        effect,
    } = part.contrast;
    let mut measurement = new_measurement(
        measure,
        &site.key,
        bad,
        effect,
        with.total() + without.total(),
    );
    measurement.span_id = site.step.span_id;
    measurement.risk_before = without.risk(Z_95).measured_value();
    measurement.part_kind = Some(part.kind);
    measurement.part_name = part.stored_name.as_deref().map(Into::into);
    if let Some(place) = &part.place {
        measurement.part_message = place.message.try_into().ok();
        measurement.part_block = place.block.try_into().ok();
        measurement.part_start = place.bytes.start.try_into().ok();
        measurement.part_end = place.bytes.end.try_into().ok();
    }
    measurement
}

/// `None` if the site was not measured.
pub(crate) fn leverage_of(site: &SiteMeasurement) -> Option<Estimate> {
    Some(Estimate {
        value: site.leverage?,
        low: site.low?,
        high: site.high?,
    })
}

fn new_measurement(
    measure: Measure,
    subject: &str,
    definition_of_bad: &str,
    estimate: Estimate,
    rollouts: u32,
) -> Measurement {
    Measurement {
        measured_at: None,
        bad: Some(definition_of_bad.into()),
        measure,
        subject: subject.into(),
        span_id: None,
        value: estimate.value,
        low: estimate.low,
        high: estimate.high,
        risk_before: None,
        is_cause: false,
        rollouts: rollouts.into(),
        evidence: Evidence::Measured,
        part_kind: None,
        part_name: None,
        part_message: None,
        part_block: None,
        part_start: None,
        part_end: None,
        part_group: None,
    }
}

/// In OTLP's JSON.
pub fn to_log_record(turn: &FixtureTurn, measurements: &[Measurement], now: Time) -> Value {
    json!({
        "timeUnixNano": now.0.to_string(),
        "traceId": turn.run_id,
        "spanId": turn.span_id,
        "eventName": payload::EXPERIMENT_EVENT,
        "attributes": [{
            "key": payload::OUTPUT,
            "value": { "stringValue": json!(measurements).to_string() },
        }],
    })
}
