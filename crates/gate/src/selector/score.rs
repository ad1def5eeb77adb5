//! A condition on a run's scores, such as `score<0.5` or `score.tone>=3`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use untaken_model::{Note, Run};

use crate::parse_error::Mistake;

/// Each operator, with the ways in which a score may stand to the limit. The longer ones come first.
const OPERATORS: [(&str, &[Ordering]); 7] = [
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("!=", &[Less, Greater]),
    ("==", &[Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
    ("=", &[Equal]),
];

pub(super) struct ScoreCondition {
    /// Without a name, a score of any name will do.
    name: Option<String>,
    accepted: &'static [Ordering],
    limit: f64,
}

impl ScoreCondition {
    /// Returns `None` unless the text starts like such a condition.
    pub(super) fn parse(text: &str) -> Option<Result<Self, Mistake>> {
        let after_score = text.trim_start().strip_prefix("score")?;
        let (suffix, comparison) = after_score.split_at(after_score.find(['<', '>', '=', '!'])?);
        let name = match suffix.trim_end() {
            "" => None,
            suffix => Some(suffix.strip_prefix('.')?.to_owned()),
        };
        let (operator, accepted) = OPERATORS
            .into_iter()
            .find(|(operator, _)| comparison.starts_with(operator))?;

        Some(match comparison[operator.len()..].trim().parse::<f64>() {
            Ok(limit) if limit.is_finite() => Ok(Self {
                name,
                accepted,
                limit,
            }),
            _ => Err(Mistake::ScoreWithoutNumber),
        })
    }

    /// A run with no such score meets no condition.
    pub(super) fn is_met(&self, run: &Run) -> bool {
        run.notes.iter().any(|note| self.is_met_by(note))
    }

    pub(super) fn is_met_by(&self, note: &Note) -> bool {
        let has_name = self.name.as_ref().is_none_or(|name| *name == note.name);
        let ordering = note.score.and_then(|score| score.partial_cmp(&self.limit));
        note.is_current
            && has_name
            && ordering.is_some_and(|ordering| self.accepted.contains(&ordering))
    }
}
