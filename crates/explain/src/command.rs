//! Chooses the experiment that tests a factor, and writes it as a shell command.

use foldhash::HashMap;
use untaken_reports::explanation::{FactorKind, FactorTest, TestPlayer};
use untaken_wording::shell_quote;

use crate::columns::{Claim, Scope};
use crate::factor::{Fact, Factor, Versioned};
use crate::question::Standing;
use crate::sample::{Record, Sample};
use crate::search::Line;
use crate::table::{Row, Table};

/// A replay of the whole selection must be able to change this share of the rows with the factor.
const MIN_REACHABLE_SHARE: f64 = 0.9;

/// What the configuration says about the model's endpoint. The default knows nothing.
#[derive(Default)]
pub struct Endpoint {
    /// A word for the shell, so it is quoted already, or is a variable.
    pub url: Option<String>,
    pub api: Option<String>,
    pub model: Option<String>,
}

/// `store_flags` name the store, and begin with a space if there are any. A word in capitals stands
/// for each thing that is not known.
pub fn shell_command(test: &FactorTest, store_flags: &str, endpoint: &Endpoint) -> String {
    let mut command = String::from("untaken");
    for argument in &test.arguments {
        command += &format!(" {}", shell_quote(argument));
    }
    command += store_flags;
    if test.player == TestPlayer::Agent {
        return command + " -- AGENT_COMMAND";
    }

    let url = endpoint.url.as_deref().unwrap_or("MODEL_URL");
    command += &format!(" --model-url {url}");
    if let Some(api) = &endpoint.api {
        command += &format!(" --model-api {}", shell_quote(api));
    }
    match &endpoint.model {
        Some(model) => command + &format!(" --model-name {}", shell_quote(model)),
        None if test.player == TestPlayer::UnnamedModel => command + " --model-name MODEL_NAME",
        None => command,
    }
}

pub(crate) struct TestChooser<'a> {
    pub(crate) sample: &'a Sample<'a>,
    pub(crate) table: &'a Table,
}

impl TestChooser<'_> {
    /// `rows` are some selected rows that have the line's factor, the latest first.
    pub(crate) fn choose(&self, line: &Line<'_>, rows: &[&Row]) -> Option<FactorTest> {
        let claims = line.lead.claims.as_slice();
        // Only `blame` can choose between rival documents, since it tries every part of the prompt.
        if let [claim] = claims
            && !(line.has_rival && claim.factor.kind() == FactorKind::Document)
            && let Some(test) = self.replay_of_selection(claim, rows)
        {
            return Some(test);
        }
        self.blame(claims.first()?, rows)
    }

    /// Some factors can be taken out of all the selected runs at once.
    fn replay_of_selection(&self, claim: &Claim<'_>, rows: &[&Row]) -> Option<FactorTest> {
        let change = match claim.factor {
            _ if claim.is_missed => return None,
            Factor::Document { name } | Factor::Edition { name, .. }
                if self.is_document(name.clone()) =>
            {
                option("--drop", name)
            }
            Factor::Version {
                of: Versioned::Model,
                ..
            } => option("--model", self.commonest_other_model(claim.fact)?),
            _ => return None,
        };

        // The replay sees only the selected runs, and not the turns before them. And it would count
        // a paused run's continuation, which decides nothing, as a run that the change leaves alone.
        let mut reachable = Vec::new();
        for row in rows {
            let record = &self.table.records[self.table.find(row, claim.fact)?.record];
            let is_one_run = row.records.len() == 1;
            if is_one_run && record.standing == Standing::Selected && record.has_model_calls {
                reachable.push(record);
            }
        }
        if (reachable.len() as f64) < MIN_REACHABLE_SHARE * rows.len() as f64 {
            return None;
        }

        let question = self.sample.plan.question;
        let mut arguments = vec!["replay".to_owned()];
        arguments.extend(option("--where", question.text));
        for selector in question.limited_to {
            arguments.extend(option("--where", selector));
        }
        arguments.extend(change);
        let player = model_player(reachable.first()?);
        Some(FactorTest { arguments, player })
    }

    fn is_document(&self, name: untaken_model::Text) -> bool {
        let fact = Fact::Factor(Factor::Document { name });
        self.sample.facts.find(&fact).is_some()
    }

    fn commonest_other_model(&self, own_fact: u32) -> Option<&str> {
        let facts = &self.sample.facts.values;
        let mut counts: HashMap<&str, usize> = HashMap::default();
        let records = self.table.records.iter();
        for record in records.filter(|record| record.standing == Standing::Other) {
            for occurrence in &record.occurrences {
                if let Fact::Factor(Factor::Version { of, value }) =
                    &facts[occurrence.fact as usize]
                    && *of == Versioned::Model
                    && occurrence.fact != own_fact
                {
                    *counts.entry(value).or_default() += 1;
                }
            }
        }
        let (model, _) = counts
            .into_iter()
            .max_by_key(|&(name, count)| (count, name))?;
        Some(model)
    }

    /// Blames one run: if possible, one that has both the factor and the outcome.
    fn blame(&self, claim: &Claim<'_>, rows: &[&Row]) -> Option<FactorTest> {
        let runs = rows
            .iter()
            .filter_map(|row| self.run_with_outcome(row, claim.scope));
        let run = runs.min_by_key(|run| {
            let lacks_factor = !claim.is_missed && run.timing_of(claim.fact).is_none();
            (lacks_factor, !run.has_point_of_commitment)
        })?;

        let mut arguments = vec!["blame".to_owned(), run.run_id.to_string()];
        if !run.has_failed && !run.has_point_of_commitment {
            let tool = run.commitment.or(run.last_tool)?;
            arguments.extend(option(
                "--repeats",
                &self.sample.names.values[tool as usize],
            ));
        }
        let is_decided_by_code = claim.factor.kind() == FactorKind::Constraint
            || matches!(claim.factor, Factor::Choice { .. });
        let player = if run.has_model_calls && !is_decided_by_code {
            model_player(run)
        } else {
            TestPlayer::Agent
        };
        Some(FactorTest { arguments, player })
    }

    /// A label on a session's last turn is often about what an earlier turn committed.
    fn run_with_outcome(&self, row: &Row, scope: Scope) -> Option<&Record> {
        let records = &self.table.records;
        if let Some(committing) = row.committing_record {
            return Some(&records[committing]);
        }
        let own = records[row.records.clone()].iter();
        let own = own.max_by_key(|record| (record.standing, record.has_failed, record.steps))?;
        if own.has_failed || scope == Scope::OwnTurn {
            return Some(own);
        }
        let mut earlier = records[row.session_start..row.records.start].iter();
        earlier
            .rfind(|record| record.commitment.is_some())
            .or(Some(own))
    }
}

/// A value that begins with a hyphen would be taken for a flag, unless it is joined to its own.
fn option(flag: &str, value: &str) -> Vec<String> {
    if value.starts_with('-') {
        vec![format!("{flag}={value}")]
    } else {
        vec![flag.into(), value.into()]
    }
}

fn model_player(record: &Record) -> TestPlayer {
    if record.names_its_model {
        TestPlayer::Model
    } else {
        TestPlayer::UnnamedModel
    }
}
