//! What a gate found. This is what `--json` prints.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use untaken_model::{RunId, SpanId};
use untaken_stats::Estimate;
use untaken_vocabulary::closed_set;

closed_set! {
    /// The gravest is the greatest.
    #[derive(Default)]
    Verdict {
        #[default]
        Passed = "passed",
        Undetermined = "undetermined",
        Failed = "failed",
    }
}

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "GateReport")]
pub struct Report {
    pub verdict: Verdict,
    pub runs: u64,
    pub rules: Vec<Tally>,
    /// Those of the rules that failed. A rule's count may be higher than what is listed.
    pub violations: Vec<Violation>,
    pub undetermined: Vec<Doubt>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Tally {
    pub name: String,
    /// The regression case that it belongs to.
    pub case: Option<String>,
    pub requires: String,
    pub verdict: Verdict,
    /// The steps that it was applied to, and those that broke it.
    pub matched: u64,
    pub violations: u64,
    /// The runs in which it could not be told.
    pub undetermined: u64,
    pub rate: Option<Rate>,
    /// Why its passing may mean nothing: its condition never matched, or no run knows a name that it gives.
    pub warning: Option<String>,
}

/// Of the runs that a rule was applied to, the share that broke it.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Rate {
    pub runs: u32,
    pub broken: u32,
    /// How many runs those stand for. It is more where sampling has dropped some, and the share is then weighted.
    pub represented: u64,
    /// How many independent units, such as conversations, they make.
    pub units: u64,
    /// Some rollouts only repeated a recording, so nothing bounds the true rate: `low` is 0 and `high` is 1.
    pub is_replayed: bool,
    #[serde(flatten)]
    pub share: Estimate,
    pub max: f64,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Violation {
    #[serde(flatten)]
    pub place: Place,
    pub values: Map<String, Value>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Doubt {
    #[serde(flatten)]
    pub place: Place,
    pub why: String,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Place {
    pub rule: String,
    /// The rule's place in `rules`, since two cases may name a rule alike.
    pub rule_index: usize,
    pub run_id: RunId,
    /// Null where the rule is about the whole run.
    pub span_id: Option<SpanId>,
    pub step: String,
    /// The fixture or the case that the run came from.
    pub source: Option<String>,
}

impl Report {
    /// Adds the rules of another gate over some of the same runs.
    pub fn absorb(&mut self, mut other: Self) {
        let places = other.violations.iter_mut().map(|it| &mut it.place);
        places
            .chain(other.undetermined.iter_mut().map(|it| &mut it.place))
            .for_each(|it| it.rule_index += self.rules.len());
        self.verdict = other
            .rules
            .iter()
            .map(|rule| rule.verdict)
            .fold(self.verdict, Verdict::max);
        self.rules.append(&mut other.rules);
        self.violations.append(&mut other.violations);
        self.undetermined.append(&mut other.undetermined);
    }
}
