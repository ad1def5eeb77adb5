//! Drafts the gate rule that would keep a finding from coming back.

mod bad_run;
mod by_kind;
mod size_limit;
mod table;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_gate::{Gate, ParseError, Rule, Verdict};
use untaken_model::{Completeness, Run, RunId};

pub use self::bad_run::{draft_rule_against, shows_what_was_bad};
pub use self::by_kind::draft_rule;

/// A gate rule for the user to review.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuleDraft {
    /// A `[[rule]]` table in TOML. Null if no rule can be drafted.
    pub rule: Option<String>,
    /// What the user has to decide about the rule, or why there is none.
    pub judgment: Option<String>,
}

/// Regression cases that have been made from some runs, and not yet saved.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GateDraft {
    /// The finding's title, or the selector.
    pub title: String,
    /// The relative path of a folder for the cases.
    pub folder: String,
    /// The rule of every case, if it holds for any run of the workflow. Otherwise each case has
    /// a rule that is about its own run.
    pub general_rule: Option<RuleDraft>,
    pub cases: Vec<DraftedCase>,
    pub skipped: Vec<SkippedRun>,
}

/// A regression case. Its folder is named for its run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DraftedCase {
    pub run_id: RunId,
    #[serde(flatten)]
    pub draft: RuleDraft,
    /// What the rule says of the run as it was recorded. It should be `failed`. Null if there is
    /// no rule.
    pub recorded_verdict: Option<Verdict>,
    /// How many runs the fixture has. It has the whole session if the rule needs an earlier turn.
    pub turns: usize,
    /// The values that were never sent, or were cut. A replay stops at them.
    pub lacking: Vec<String>,
    /// The text of `case.toml`.
    pub settings: String,
    /// The text of `fixture.json`, in which sensitive values are disguised.
    pub fixture: String,
}

/// A run of which no case could be made.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SkippedRun {
    pub run_id: RunId,
    pub why: String,
}

impl RuleDraft {
    pub fn new(rule: impl ToString) -> Self {
        Self {
            rule: Some(rule.to_string()),
            judgment: None,
        }
    }

    fn without_rule(why: impl Into<String>) -> Self {
        Self {
            rule: None,
            judgment: Some(why.into()),
        }
    }

    fn needing(mut self, judgment: impl Into<String>) -> Self {
        self.judgment = Some(judgment.into());
        self
    }

    fn add_judgment_of(&mut self, other: &Self) {
        let Some(added) = &other.judgment else {
            return;
        };
        match &mut self.judgment {
            Some(judgment) if judgment.contains(added) => {}
            Some(judgment) => *judgment += &format!(" For another case: {added}"),
            None => self.judgment = Some(added.clone()),
        }
    }

    /// The end of a `case.toml`: the rule, below a comment with what is left to judge.
    pub fn to_toml(&self) -> String {
        let mut text = "\n".to_owned();
        if let Some(judgment) = &self.judgment {
            // A name from telemetry must not end the comment.
            text += &format!("# {}\n", judgment.replace(char::is_control, " "));
        }
        text + self.rule.as_deref().unwrap_or_default()
    }

    /// What the rule says of these runs, taken as the turns of one session.
    pub fn check(&self, turns: &[Run]) -> Result<Option<Verdict>, ParseError> {
        let Some(rule) = &self.rule else {
            return Ok(None);
        };
        let mut gate = Gate::new(Rule::parse_all(rule)?);
        gate.begin_session();
        for run in turns {
            gate.check(run, &Completeness::of(run), None);
        }
        Ok(Some(gate.finish(None).verdict))
    }
}

impl GateDraft {
    /// A draft with no cases yet, whose folder has this name in `cases`.
    pub fn new(title: String, folder_name: &str, general_rule: Option<RuleDraft>) -> Self {
        Self {
            title,
            folder: format!("cases/{folder_name}"),
            general_rule,
            cases: Vec::new(),
            skipped: Vec::new(),
        }
    }

    /// Each different rule of the cases, or the general rule even if there are no cases. A rule that
    /// several cases share comes once, with all of their different judgments.
    pub fn distinct_rules(&self) -> Vec<RuleDraft> {
        let of_cases = self.cases.iter().map(|case| &case.draft);
        let mut distinct: Vec<RuleDraft> = Vec::new();
        for draft in self.general_rule.iter().chain(of_cases) {
            match distinct.iter_mut().find(|known| known.rule == draft.rule) {
                Some(known) => known.add_judgment_of(draft),
                None => distinct.push(draft.clone()),
            }
        }
        distinct
    }
}

impl DraftedCase {
    /// Says whether the case would catch the mistake, in words that follow its name.
    pub fn describe_verdict(&self) -> &'static str {
        match self.recorded_verdict {
            Some(Verdict::Failed) => "breaks its rule as recorded, as it should",
            Some(Verdict::Passed) => "keeps its rule as recorded, so it catches nothing yet",
            Some(Verdict::Undetermined) => "lacks what its rule reads, so it is undetermined",
            None => "has no rule, so it catches nothing until you write one",
        }
    }
}
