//! A condition on a run's findings, such as `finding=3fa9c2d41b07`.

use std::collections::HashSet;

use untaken_model::RunId;

use crate::parse_error::Mistake;

const ID_HEX_DIGITS: usize = 12;

/// A run does not say which findings it is in, so whoever has the store must fill in `runs`.
pub struct FindingCondition {
    /// The finding's id, or the start of it.
    pub id: String,
    pub runs: HashSet<RunId>,
    is_negated: bool,
}

impl FindingCondition {
    pub(super) fn parse(id: &str, is_negated: bool) -> Result<Self, Mistake> {
        let is_id = (1..=ID_HEX_DIGITS).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_id {
            return Err(Mistake::NotAFindingId);
        }
        Ok(Self {
            id: id.to_ascii_lowercase(),
            runs: HashSet::new(),
            is_negated,
        })
    }

    pub(super) fn is_met(&self, run_id: RunId) -> bool {
        self.runs.contains(&run_id) != self.is_negated
    }
}
