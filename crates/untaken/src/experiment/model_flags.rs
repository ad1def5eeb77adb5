//! The flags with which `replay`, `blame` and `gate` call a model themselves, in place of a command.

use std::path::{Path, PathBuf};

use arrow::json::writer::JsonArray;
use serde::Deserialize;
use untaken_assembly::Rules;
use untaken_assembly::fixture::Fixture;
use untaken_cases::read_text;
use untaken_conversation::ToolDefinition;
use untaken_experiments::setup::{seen_call, seen_calls_statement, workflow_to_infer_tools_from};
use untaken_providers::Api;
use untaken_replay::model_agent::{ModelSetup, SeenCall, parse_tools};
use untaken_store::OpenMode;

use crate::error::{CliError, Result};
use crate::location::StoreLocation;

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
        if is_stored && let Some(workflow) = workflow_to_infer_tools_from(fixture) {
            setup.seen_calls = calls_of_workflow(location, workflow)?;
        }
        Ok(setup)
    }
}

fn read_tools(path: &Path) -> Result<Vec<ToolDefinition>> {
    parse_tools(&read_text(path)?).map_err(|error| CliError::in_file(path, error))
}

fn calls_of_workflow(location: &StoreLocation, workflow: &str) -> Result<Vec<SeenCall>> {
    #[derive(Deserialize)]
    struct Row {
        name: String,
        args: Option<String>,
    }

    let mut json = Vec::new();
    let backend = location.open(OpenMode::Read)?;
    backend
        .sql(&seen_calls_statement(workflow))?
        .write_json::<JsonArray>(&mut json)?;

    let rows: Vec<Row> = serde_json::from_slice(&json).map_err(CliError::undetermined)?;
    let mut calls = Vec::new();
    for row in rows {
        calls.push(seen_call(&row.name, row.args.as_deref()));
    }
    Ok(calls)
}
