//! Watched rules: gate rules that are checked as runs settle. A violation is a signal.
//!
//! Most rules need only the run. A rule that looks back may need the earlier turns of its session,
//! which can arrive later, so [`WatchedRules::check_run`] leaves it to [`SessionCheck`].

mod checker;

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use untaken_gate::{Gate, ParseError, Rule, correct_tool_name};
use untaken_model::{Run, Text};
use untaken_privacy::Keys;

pub use self::checker::{CheckOutcome, RuleCheck, RunChecks, SessionCheck};
use crate::caveats::MisspeltTool;

/// The rules of all the watched files. Any thread can use them.
#[derive(Default)]
pub struct WatchedRules {
    file_texts: Vec<String>,
    rules: Vec<WatchedRule>,
    /// A gate has state, so each thread needs its own. They are kept because parsing is slow.
    idle_gates: Mutex<Vec<Gate>>,
}

pub struct WatchedRule {
    pub name: Text,
    /// A rule that has this gives no signal, since no one run can break it.
    pub max_rate: Option<f64>,
    /// True if the rule can depend on the earlier turns of a session.
    pub looks_back: bool,
    has_expression: bool,
    tool_names: BTreeSet<Text>,
}

#[derive(Debug, thiserror::Error)]
#[error("{fault}")]
pub struct WatchError {
    /// Which of the files has the fault, counting from 0.
    pub file_index: usize,
    pub fault: WatchFault,
}

#[derive(Debug, thiserror::Error)]
pub enum WatchFault {
    #[error(transparent)]
    Parse(ParseError),
    #[error(
        "the rule `{0}` cannot be watched: `flips` is about a change that a replay tries, and a \
         recorded run cannot show that. Move it to a file that [watch] does not name"
    )]
    NeedsReplay(Text),
    #[error("an earlier file has a rule named `{0}` too, and a finding is named after its rule")]
    DuplicateName(Text),
}

impl WatchedRules {
    pub fn parse(file_texts: Vec<String>) -> Result<Self, WatchError> {
        let mut watched: Vec<WatchedRule> = Vec::new();
        let mut all_rules = Vec::new();
        for (file_index, text) in file_texts.iter().enumerate() {
            let error = |fault| WatchError { file_index, fault };
            let rules = Rule::parse_all(text).map_err(|cause| error(WatchFault::Parse(cause)))?;
            for rule in &rules {
                let name = Text::from(rule.name());
                if rule.needs_replay() {
                    return Err(error(WatchFault::NeedsReplay(name)));
                }
                if watched.iter().any(|earlier| earlier.name == name) {
                    return Err(error(WatchFault::DuplicateName(name)));
                }
                watched.push(WatchedRule {
                    name,
                    max_rate: rule.max_rate(),
                    looks_back: rule.looks_back(),
                    has_expression: rule.has_expression(),
                    tool_names: rule.all_tool_names().map(Text::from).collect(),
                });
            }
            all_rules.extend(rules);
        }
        Ok(Self {
            file_texts,
            rules: watched,
            idle_gates: Mutex::new(vec![new_gate(all_rules)]),
        })
    }

    pub fn rules(&self) -> &[WatchedRule] {
        &self.rules
    }

    /// The `[[rule]]` table of the watched rule that has this name, in TOML.
    pub fn table_of(&self, name: &str) -> Option<String> {
        let index = self.rules.iter().position(|rule| rule.name == name)?;
        let mut tables = Vec::new();
        for text in &self.file_texts {
            let file: toml::Table = text.parse().ok()?;
            tables.extend_from_slice(file.get("rule")?.as_array()?);
        }

        let mut text = "[[rule]]\n".to_owned();
        for (key, value) in tables.get(index)?.as_table()? {
            text += &format!("{key} = {value}\n");
        }
        Some(text)
    }

    /// True if a rule of this name is watched, and looks back.
    pub fn looks_back(&self, name: &str) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.looks_back && rule.name == name)
    }

    pub fn any_looks_back(&self) -> bool {
        self.rules.iter().any(|rule| rule.looks_back)
    }

    pub fn misspelt_tools(&self, known_tools: &BTreeSet<Text>) -> Vec<MisspeltTool> {
        let mut misspelt = Vec::new();
        for rule in &self.rules {
            for name in &rule.tool_names {
                if let Some(meant) = correct_tool_name(name, known_tools) {
                    misspelt.push(MisspeltTool {
                        rule: rule.name.clone(),
                        name: name.clone(),
                        suggestion: meant.clone(),
                    });
                }
            }
        }
        misspelt
    }

    /// Checks all that can be checked without the run's earlier turns.
    pub fn check_run(&self, run: &Run, keys: &Keys) -> RunChecks {
        if self.rules.is_empty() || !crate::can_have_signals(run) {
            return RunChecks::default();
        }
        self.begin_session(keys).check_alone(run)
    }

    pub fn begin_session<'a>(&'a self, keys: &'a Keys) -> SessionCheck<'a> {
        SessionCheck::new(self, keys)
    }

    fn take_gate(&self) -> Gate {
        let idle = self.idle_gates.lock();
        if let Some(gate) = idle.unwrap_or_else(PoisonError::into_inner).pop() {
            return gate;
        }
        // These texts have been parsed before.
        let files = self
            .file_texts
            .iter()
            .flat_map(|text| Rule::parse_all(text));
        new_gate(files.flatten().collect())
    }

    fn return_gate(&self, gate: Gate) {
        let idle = self.idle_gates.lock();
        idle.unwrap_or_else(PoisonError::into_inner).push(gate);
    }
}

fn new_gate(rules: Vec<Rule>) -> Gate {
    let mut gate = Gate::new(rules);
    gate.note_resolved_pseudonyms();
    gate
}
