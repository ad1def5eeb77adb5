//! Describes a choice that the app made without the SDK.

use std::time::Duration;

use untaken_vocabulary::Candidate;
use untaken_vocabulary::policy::Rejection;

use super::candidates::RankedCandidate;

/// What the app's own router decided. Add the candidates in the order that the router ranked them,
/// and pass the envelope to [`Decision::record`](crate::Decision::record).
#[derive(Default)]
#[must_use]
pub struct Envelope {
    pub(super) candidates: Vec<RankedCandidate>,
    pub(super) policy_version: Option<String>,
    pub(super) duration: Duration,
}

impl Envelope {
    /// Adds a candidate that the router chose.
    pub fn selected(mut self, candidate: Candidate) -> Self {
        self.candidates.push(RankedCandidate {
            candidate,
            is_selected: true,
            rejection: None,
        });
        self
    }

    /// Adds a candidate that the router did not choose.
    pub fn rejected(mut self, candidate: Candidate, why: impl Into<Rejection>) -> Self {
        self.candidates.push(RankedCandidate {
            candidate,
            is_selected: false,
            rejection: Some(why.into()),
        });
        self
    }

    /// Sets the version of the router's policy.
    pub fn policy_version(self, version: impl Into<String>) -> Self {
        Self {
            policy_version: Some(version.into()),
            ..self
        }
    }

    /// Sets how long the router took.
    pub fn took(self, took: Duration) -> Self {
        Self {
            duration: took,
            ..self
        }
    }
}
