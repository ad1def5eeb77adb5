use std::collections::BTreeSet;

use crate::protocol::Told;

/// What one rollout holds as recorded, and what it changes.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The sites before this one are held.
    pub(crate) hold: usize,
    /// Values for single sites. `None` draws the site afresh.
    pub(crate) changes: Vec<(usize, Option<Told>)>,
    pub(crate) policy: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) instructions: Option<String>,
    /// Whether a simulator comes before the record at every site, and a rollout ends as soon as it is bad.
    pub(crate) is_for_blame: bool,
    /// The choosers that run though they are held. The steps inside them come from the record.
    pub(crate) rerun: BTreeSet<usize>,
    /// Whether the SDK is to send what it records.
    pub(crate) exports: bool,
    /// The sites that a rollout must reach to say anything.
    pub(crate) required: Vec<usize>,
    /// Rollouts that share this get the same random numbers at the same sites.
    pub(crate) replicate: u64,
}

impl Plan {
    pub(crate) fn holding(hold: usize) -> Self {
        let (changes, policy, model, instructions, rerun, required) = Default::default();
        Self {
            hold,
            changes,
            policy,
            model,
            instructions,
            is_for_blame: false,
            rerun,
            exports: false,
            required,
            replicate: 0,
        }
    }

    pub(crate) fn unchanged() -> Self {
        Self::holding(usize::MAX)
    }
}
