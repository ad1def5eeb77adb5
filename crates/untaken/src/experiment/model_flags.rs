//! The flags with which `replay`, `blame` and `gate` call a model themselves, in place of a command.

use std::path::{Path, PathBuf};

use arrow::json::writer::JsonArray;
use serde::Deserialize;
use untaken_assembly::Rules;
use untaken_assembly::fixture::Fixture;
use untaken_cases::read_text;
use untaken_conversation::ToolDefinition;
use untaken_providers::Api;
use untaken_replay::model_agent::{ModelSetup, SeenCall, parse_tools};
use untaken_store::OpenMode;

use crate::error::{CliError, Result};
use crate::location::StoreLocation;

/// How many of a tool's latest calls its definition is inferred from.
const MAX_CALLS_PER_TOOL: usize = 50;

#[derive(clap::Args)]
pub(crate) struct ModelFlags {
    /// Send the recorded prompts to this API, such as https://api.openai.com/v1, and run no command. The key comes from OPENAI_API_KEY or ANTHROPIC_API_KEY
    #[arg(long, value_name = "URL", conflicts_with = "live_reads")]
    pub(crate) model_url: Option<String>,
    /// The API that the URL speaks: chat, responses or anthropic [default: chat]
    #[arg(long, value_name = "API", requires = "model_url")]
    pub(crate) model_api: Option<Api>,
    /// The name by which that API knows the recorded model [default: the recorded name]
    #[arg(long, value_name = "NAME", requires = "model_url")]
    model_name: Option<String>,
    /// A JSON file with the tools' definitions, for a run that did not record them [default: infer them from the workflow's calls]
    #[arg(long, value_name = "FILE", requires = "model_url")]
    tools: Option<PathBuf>,
}

impl ModelFlags {
    /// What the flags add to a fixture. If it came from the store and lacks its tools, the calls of
    /// the whole workflow are added too.
    pub(crate) fn setup(
        &self,
        fixture: &Fixture,
        is_stored: bool,
        location: &StoreLocation,
    ) -> Result<ModelSetup> {
        let mut setup = ModelSetup {
            model_name: self.model_name.clone(),
            actions: location.rule_sections()?.apply_to(Rules::default()).actions,
            ..ModelSetup::default()
        };
        if let Some(path) = &self.tools {
            setup.tools = Some(read_tools(path)?);
        }
        if is_stored
            && !fixture.prompts.has_schemas()
            && let Some(turn) = fixture.turns.first()
        {
            setup.seen_calls = calls_of_workflow(location, &turn.workflow)?;
        }
        Ok(setup)
    }
}

fn read_tools(path: &Path) -> Result<Vec<ToolDefinition>> {
    parse_tools(&read_text(path)?).map_err(|error| CliError::in_file(path, error))
}

/// The stored calls of the workflow's tools that a model chose.
fn calls_of_workflow(location: &StoreLocation, workflow: &str) -> Result<Vec<SeenCall>> {
    #[derive(Deserialize)]
    struct Row {
        name: String,
        args: Option<String>,
    }

    let workflow = workflow.replace('\'', "''");
    let statement = format!(
        "SELECT name, args FROM (
           SELECT a.name, a.args,
             row_number() OVER (PARTITION BY a.name ORDER BY r.started_at DESC, a.run_id, a.position) AS n
           FROM actions a JOIN runs r ON a.run_id = r.run_id
           WHERE r.workflow = '{workflow}' AND (a.call_id IS NOT NULL OR a.decision_id IS NOT NULL)
         ) WHERE n <= {MAX_CALLS_PER_TOOL}"
    );
    let mut json = Vec::new();
    let backend = location.open(OpenMode::Read)?;
    backend
        .sql(&statement)?
        .write_json::<JsonArray>(&mut json)?;

    let rows: Vec<Row> = serde_json::from_slice(&json).map_err(CliError::undetermined)?;
    let mut calls = Vec::new();
    for row in rows {
        calls.push(SeenCall {
            name: row.name,
            arguments: row.args.unwrap_or_default().parse().unwrap_or_default(),
        });
    }
    Ok(calls)
}
