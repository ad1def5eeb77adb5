//! `flips = false`: a change that is tried on history leaves the run's choices as they were.
//! `flips = true`: it changes one of them.

use untaken_stats::{Estimate, PairedRates, Tally};

use super::{
    ApprovalRequestEffect, Finding, Form, FormProperties, JudgeContext, JudgedStep, MissingSteps,
    TargetKey,
};
use crate::expression::StepKind;
use crate::undetermined::UndeterminedReason;

/// What a change did to the consequential decisions of one run.
pub struct RunFlips {
    pub outcome: FlipOutcome,
    /// The answers to the unchanged requests. One that differs from the record is bad.
    pub unchanged: Tally,
    /// The same for the changed requests.
    pub changed: Tally,
    /// The unit of evidence that the run belongs to, or `None` if it is a unit by itself.
    pub unit: Option<u64>,
}

pub enum FlipOutcome {
    Kept,
    /// It is not known whether any decision flipped.
    Unsettled,
    /// Holds the names of the choices at the first decision that flipped.
    Flipped {
        from: String,
        to: String,
    },
}

pub(crate) struct Flips {
    must_flip: bool,
    departures: PairedRates,
}

impl Flips {
    pub(crate) fn new(must_flip: bool) -> Self {
        Self {
            must_flip,
            departures: PairedRates::default(),
        }
    }
}

impl Form for Flips {
    fn properties(&self) -> FormProperties {
        FormProperties {
            step_kind: StepKind::Run,
            target_key: TargetKey::None,
            reads_aspect: None,
            reads_arguments: false,
            reads_earlier_turns: false,
            violation_excused_by: MissingSteps::None,
            approval_request: ApprovalRequestEffect::None,
            depends_only_on_route: false,
            holds_without_match: false,
        }
    }

    fn describe(&self, _target: &str) -> String {
        if self.must_flip {
            "each run flips".into()
        } else {
            "no run flips beyond chance".into()
        }
    }

    fn judge(&mut self, _step: JudgedStep<'_>, context: &JudgeContext<'_>) -> Finding {
        let Some(flips) = context.flips else {
            return Finding::Undetermined(UndeterminedReason::NoChangeTried);
        };
        let weight = context.run.overview.weight.unwrap_or(1.0);
        self.departures
            .add(flips.unit, weight, flips.unchanged, flips.changed);

        match &flips.outcome {
            FlipOutcome::Unsettled => Finding::Undetermined(UndeterminedReason::FlipUnsettled),
            FlipOutcome::Kept if self.must_flip => Finding::broken_by("flips", false),
            FlipOutcome::Flipped { from, to } if !self.must_flip => Finding::Broken(vec![
                ("from".into(), from.as_str().into()),
                ("to".into(), to.as_str().into()),
            ]),
            FlipOutcome::Kept | FlipOutcome::Flipped { .. } => Finding::Holds,
        }
    }

    fn is_about_flips(&self) -> bool {
        true
    }

    fn overall_breach(&self) -> Option<Estimate> {
        if self.must_flip {
            return None;
        }
        self.departures.difference()
    }
}
