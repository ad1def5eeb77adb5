//! The result of a gate, as `--json` prints it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use untaken_model::{RunId, SpanId};
use untaken_stats::Estimate;
use untaken_vocabulary::closed_set;

closed_set! {
    /// In order from best to worst.
    #[derive(Default)]
    Verdict {
        #[default]
        Passed = "passed",
        Undetermined = "undetermined",
        Failed = "failed",
    }
}

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct GateReport {
    pub verdict: Verdict,
    pub runs: u64,
    pub rules: Vec<RuleResult>,
    /// The violations of the rules that failed. A rule may have more violations than are listed.
    pub violations: Vec<Violation>,
    pub undetermined: Vec<UndeterminedCheck>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Tally")]
pub struct RuleResult {
    pub name: String,
    /// The regression case that the rule belongs to.
    pub case: Option<String>,
    /// What the rule demands, in words.
    pub requires: String,
    pub verdict: Verdict,
    /// The number of steps that kept or broke the rule.
    pub matched: u64,
    /// The number of steps that broke the rule.
    pub violations: u64,
    /// The number of runs in which the gate could not tell whether the rule held.
    pub undetermined: u64,
    pub rate: Option<ViolationRate>,
    /// Why a pass may mean nothing, for example because the rule's condition never matched, or
    /// because no run has a tool that the rule names.
    pub warning: Option<String>,
    /// The rule's action, as the rule names it, if the rule passed and no run attempted that action.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub never_called: Option<String>,
}

/// The share of runs that broke a rule, among the runs that the rule applied to.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Rate")]
pub struct ViolationRate {
    pub runs: u32,
    /// How many of `runs` broke the rule.
    pub broken: u32,
    /// How many runs the checked runs stand for. This is more than `runs` if sampling has dropped
    /// some, and the share is then weighted.
    pub represented: u64,
    /// How many independent units, such as conversations, the runs belong to.
    pub units: u64,
    /// True if some runs only repeated a recording. They are not samples of the agent's behaviour,
    /// so the share's interval is as wide as it can be: `low` is 0 and `high` is 1.
    pub is_replayed: bool,
    #[serde(flatten)]
    pub share: Estimate,
    /// The highest share that the rule allows.
    pub max: f64,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Violation {
    #[serde(flatten)]
    pub location: StepLocation,
    /// The values that broke the rule.
    pub values: Map<String, Value>,
}

/// A place where the gate could not tell whether a rule held: a step, or a whole run.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Doubt")]
pub struct UndeterminedCheck {
    #[serde(flatten)]
    pub location: StepLocation,
    pub why: String,
    /// Why the replay stopped, if that is the reason. Replays are checked in the process that
    /// prints the report, so this need not be in the JSON.
    #[serde(skip)]
    pub replay_stop: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct StepLocation {
    pub rule: String,
    /// The rule's index in `rules`. The name is not enough, because two cases may use the same one.
    pub rule_index: usize,
    pub run_id: RunId,
    /// Null if the rule is about the whole run.
    pub span_id: Option<SpanId>,
    /// The step in words, such as `issue_refund (step 2)` or `the run`.
    pub step: String,
    /// The fixture or the case that the run came from.
    pub source: Option<String>,
}

impl GateReport {
    /// Appends the results of another gate, which checked some of the same runs against other
    /// rules. The count of runs stays as it is.
    pub fn append_rules(&mut self, other: Self) {
        let index_offset = self.rules.len();
        for mut violation in other.violations {
            violation.location.rule_index += index_offset;
            self.violations.push(violation);
        }
        for mut check in other.undetermined {
            check.location.rule_index += index_offset;
            self.undetermined.push(check);
        }
        for rule in other.rules {
            self.verdict = self.verdict.max(rule.verdict);
            self.rules.push(rule);
        }
    }
}
