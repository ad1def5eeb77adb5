//! What the rules that need several runs read from each of them.

use untaken_model::{Completeness, GapKind, Run, Time};

use super::first_write::{FirstCall, first_calls};
use super::outlier::Sizes;
use super::shift::Conduct;
use crate::day::began_at;
use crate::rules::can_have_signals;

pub struct RunProfile {
    pub began_at: Time,
    /// `None` unless the run has finished, and its record has every step and times of its own.
    pub(super) ended_whole_at: Option<Time>,
    pub first_calls: Vec<FirstCall>,
    pub sizes: Sizes,
    /// `None` unless the run is whole and names a version.
    pub conduct: Option<Conduct>,
}

impl RunProfile {
    /// `None` for a run that is not counted. What remains of a removed run is not, since it was
    /// counted while it had its steps.
    pub fn of(run: &Run, arrived_at: Time) -> Option<Self> {
        let is_remnant = run.gaps.iter().any(|gap| {
            matches!(
                gap.kind,
                GapKind::SampledOut | GapKind::Expired | GapKind::Erased
            )
        });
        if !can_have_signals(run) || is_remnant {
            return None;
        }

        let began_at = began_at(run, arrived_at);
        let mut profile = Self {
            began_at,
            ended_whole_at: None,
            first_calls: first_calls(run, began_at),
            sizes: Sizes::default(),
            conduct: None,
        };
        if run.has_finished() && Completeness::of(run) == Completeness::Whole {
            // The order in which transcripts were imported does not say which of them ran first.
            if run.overview.started_at.is_some() {
                let nanoseconds = run.overview.duration_ms.unwrap_or(0.0) * 1e6;
                profile.ended_whole_at = Some(Time(began_at.0.saturating_add(nanoseconds as i64)));
            }
            profile.sizes = Sizes::of(run);
            profile.conduct = Conduct::of(run);
        }
        Some(profile)
    }
}
